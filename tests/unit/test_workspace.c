#include "lib/base/alloc.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "unit.h"
#include "workspace/changeset/change.h"
#include "workspace/git/listing.h"
#include "workspace/git/refs.h"
#include "workspace/mirror/mirror.h"
#include "workspace/review/hunks.h"

TEST(wildcards_match_within_one_name)
{
    static const struct {
        const char *pattern, *name;
        bool matches;
    } cases[] = {
        {"*.pem", "key.pem", true},
        {"*.pem", ".pem", true},
        {"*.pem", "key.pem.old", false},
        {"a*b*c", "abcbc", true},
        {"a*c", "a/c", false},
        {"a?c",
         "a\xc3\xa9"
         "c",
         true},
        {"a?c",
         "a\xff"
         "c",
         true},
        {"a?c", "ac", false},
        {"[a-c]x", "bx", true},
        {"[!a-c]x", "bx", false},
        {"[]a]", "]", true},
        {"[a-]", "-", true},
        {"[ab", "[ab", true},
        {"\\*", "*", true},
        {"\\*", "x", false},
        {"a\\", "a\\", true},
        {"A", "a", false},
        {"a/b", "a/c", true},
    };

    for (size_t i = 0; i < COUNT(cases); i++)
        if (glob_matches(cases[i].pattern, cases[i].name) != cases[i].matches)
            fail_msg("'%s' and '%s'", cases[i].pattern, cases[i].name);
}

static bool hides(const char *pattern, const char *path, bool is_dir)
{
    AUTO_HIDE struct hide hide = {0};

    assert_int_equal(hide_add(&hide, pattern, "/w[1]"), 0);
    return hide_matches(&hide, path, is_dir);
}

TEST(hide_patterns_read_like_gitignore)
{
    assert_true(hides(".env", "/w[1]/a/b/.env", false));
    assert_true(hides(".env", "/w[1]/.env/inner", false));
    assert_false(hides(".env", "/elsewhere/.env", false));
    assert_true(hides("./.env", "/w[1]/.env", false));
    assert_false(hides("./.env", "/w[1]/a/.env", false));
    assert_false(hides("a/b", "/w[1]/x/a/b", false));
    assert_true(hides("a/**/b", "/w[1]/a/b", false));
    assert_true(hides("a/**/**/b", "/w[1]/a/x/y/b", false));
    assert_true(hides("a/**", "/w[1]/a/x/y", false));
    assert_false(hides("a/**", "/w[1]/a", true));
    assert_true(hides("cache/", "/w[1]/a/cache", true));
    assert_true(hides("cache/", "/w[1]/cache/file", false));
    assert_false(hides("cache/", "/w[1]/cache", false));
    assert_true(hides("/no-such/*/key", "/no-such/a/key", false));
    assert_false(hides("/no-such/*/key", "/no-such/a/b/key", false));
}

TEST(a_search_goes_only_where_a_pattern_could_match)
{
    AUTO_HIDE struct hide hide = {0};

    assert_int_equal(hide_add(&hide, "/no-such/*/keys/**", "/w"), 0);
    assert_int_equal(hide_add(&hide, ".env", "/home/w"), 0);
    assert_true(hide_may_match_beneath(&hide, "/no-such/a"));
    assert_false(hide_may_match_beneath(&hide, "/no-such/a/other"));
    assert_true(hide_may_match_beneath(&hide, "/home"));
    assert_false(hide_may_match_beneath(&hide, "/home/other"));
}

TEST(patterns_that_would_mislead_are_refused)
{
    static const char *const patterns[] = {"!keep", "../up", "/", ""};
    AUTO_HIDE struct hide hide = {0};

    for (size_t i = 0; i < COUNT(patterns); i++) {
        assert_int_equal(hide_add(&hide, patterns[i], "/w"), -1);
        assert_error_has("cannot hide");
    }
}

/* A matcher that backtracks would never come back from these. */
TEST(no_pattern_takes_exponential_time)
{
    AUTO_STRV struct strv stars = {0}, levels = {0};

    for (int i = 0; i < 28; i++) {
        strv_add(&stars, "**/a");
        strv_add(&levels, "a/a/a/a");
    }

    AUTO_FREE char *deep = strv_join(&stars, "/"), *pattern = path_join(deep, "b");
    AUTO_FREE char *inside = strv_join(&levels, "/"), *path = path_join("/w[1]", inside);
    AUTO_FREE char *name = memset(xalloc(256), 'a', 255);
    assert_false(hides(pattern, path, false));
    assert_true(hides(deep, path, false));
    assert_false(glob_matches("*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*b", name));
}

TEST(sensitive_names)
{
    static const char *const sensitive[] = {
        ".envrc",
        "a/b/.ENVRC",
        ".vscode/tasks.json",
        "docs/Claude.md",
        ".yarnrc.yml",
        ".cargo/config.toml",
        "ci.motte.yaml",
        ".github/workflows/a.yml",
        ".claude/node_modules/x/hook.js",
        ".claude/worktrees/x/.envrc",
        ".claude/worktrees/x",
    };
    static const char *const ordinary[] = {
        "src/main.c",
        "envrc",
        ".envrcs",
        ".github/README.md",
        ".cargo/registry/x",
        ".github",
        "node_modules/x/.npmrc",
        "lib/site-packages/x/AGENTS.md",
        ".claude/worktrees/x/src/main.c",
    };

    for (size_t i = 0; i < COUNT(sensitive); i++)
        if (!sensitive_reason(sensitive[i], false))
            fail_msg("%s passes", sensitive[i]);
    for (size_t i = 0; i < COUNT(ordinary); i++)
        if (sensitive_reason(ordinary[i], false))
            fail_msg("%s is singled out", ordinary[i]);
    assert_non_null(sensitive_reason(".github", true));
}

TEST(only_a_short_list_is_gits_data)
{
    static const struct {
        const char *path;
        enum git_part part;
    } files[] = {
        {"objects/ab/cdef", GIT_OBJECT},
        {"objects/info/alternates", GIT_CONTROL},
        {"objects/Info/http-alternates", GIT_CONTROL},
        {"objects/info/packs", GIT_BOOKKEEPING},
        {"refs/heads/hooks", GIT_REF},
        {"reftable/tables.list", GIT_REF},
        {"opencode", GIT_OTHER},
        {"refs/heads/main.lock", GIT_BOOKKEEPING},
        {"HEAD", GIT_HEAD},
        {"index", GIT_INDEX},
        {"index/x", GIT_OTHER},
        {"logs/HEAD", GIT_BOOKKEEPING},
        {"COMMIT_EDITMSG", GIT_BOOKKEEPING},
        {"config.worktree", GIT_CONTROL},
        {"commondir", GIT_CONTROL},
        {"info/attributes", GIT_CONTROL},
        {"modules/x/config", GIT_CONTROL},
        {"rebase-merge/git-rebase-todo", GIT_PROGRESS},
    };

    for (size_t i = 0; i < COUNT(files); i++)
        if (git_part_of(files[i].path, false) != files[i].part)
            fail_msg("%s", files[i].path);
    assert_null(git_reason("refs/heads/replace", false));
    assert_non_null(git_reason("refs/Replace/abc", false));
    assert_non_null(git_reason("rebase-merge/git-rebase-todo", false));
    assert_non_null(git_reason("unknown", false));
    assert_int_equal(git_part_of("hooks", true), GIT_CONTROL);
    assert_int_equal(git_part_of("modules/libs", true), GIT_BOOKKEEPING);
}

static void add_hunk_line(void *out, char sign, const char *line, size_t length)
{
    fprintf(out, "%s%.*s\n", (char[]){sign, '\0'}, (int)length, line);
}

static char *hunks_of(const char *before, const char *after)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    hunks_print((struct text){(char *)before, strlen(before)},
                (struct text){(char *)after, strlen(after)}, add_hunk_line, out);
    fclose(out);
    return text;
}

TEST(hunks_are_those_of_a_unified_diff)
{
    assert_made(hunks_of("a\n", "a\n"), "");
    assert_made(hunks_of("", "a\n"), "@@ -0,0 +1 @@\n+a\n");
    assert_made(hunks_of("a\nb\n", "a\nb"),
                "@@ -1,2 +1,2 @@\n a\n-b\n+b\n\\ No newline at end of file\n");
    assert_made(hunks_of("a\nb\nc\na\n", "b\na\nc\n"), "@@ -1,4 +1,3 @@\n-a\n b\n-c\n a\n+c\n");
    assert_made(hunks_of("a\n1\n2\n3\n4\n5\n6\n7\nb\n", "1\n2\n3\n4\n5\n6\n7\n"),
                "@@ -1,4 +1,3 @@\n-a\n 1\n 2\n 3\n@@ -6,4 +5,3 @@\n 5\n 6\n 7\n-b\n");
}

/* With both sides in one hunk, its lines are the two texts. These need far more than one search. */
TEST(hunks_hold_both_texts_however_many_edits_there_are)
{
    enum { LINES = 6000 };
    char texts[2][2 * LINES + 1] = {0}, read[2][2 * LINES + 1] = {0};
    AUTO_STRV struct strv lines = {0};
    size_t lengths[2] = {0};

    seed_randomness();
    for (size_t i = 0; i < 2 * (size_t)LINES; i++) /* every fourth line differs for sure */
        memcpy(texts[i % 2] + i / 2 * 2,
               (char[]){(char)(i / 2 % 4 ? 'a' + below(5) : 'x' + i % 2), '\n'}, 2);

    AUTO_FREE char *hunks = hunks_of(texts[0], texts[1]);
    strv_split(&lines, hunks, "\n");
    STRV_FOREACH (line, &lines)
        for (size_t side = 0; side < 2; side++)
            if (*line == ' ' || *line == "-+"[side])
                lengths[side] += (size_t)sprintf(read[side] + lengths[side], "%s\n", line + 1);
    assert_string_equal(read[0], texts[0]);
    assert_string_equal(read[1], texts[1]);
}

TEST(a_file_is_matched_with_its_blob_without_git)
{
    static const char one[] = "5626abf0f72e58d7a153368ba57db4c673c0e171"; /* "one\n" */
    AUTO_FD int same = memory_file("one\n", 4), crlf = memory_file("one\r\n", 5);

    assert_int_equal(git_blob_match(one, same, 4, ""), BLOB_SAME);
    assert_int_equal(git_blob_match(one, crlf, 5, ""), BLOB_CONVERTED);
    assert_int_equal(git_blob_match(one, crlf, 4, ""), BLOB_DIFFERS);
}

static void put(int dir, const char *name, const char *text)
{
    assert_int_equal(replace_file(dir, name, text, strlen(text)), 0);
}

TEST(a_mirror_in_use_is_only_compared)
{
    AUTO_SCRATCH struct scratch host = scratch_make(), slot = scratch_make();
    AUTO_SCAN_RESULT struct scan_result survey = {0};
    struct mirror mirror = {slot.fd, slot.path, geteuid(), getegid()};
    struct scan_scope scope = {host.path};
    AUTO_FREE char *kept = NULL;

    assert_int_equal(mkdirat(host.fd, "d", 0755), 0);
    put(host.fd, "d/f", "old");
    assert_false(mirror_is_current(&mirror, &scope, &survey));
    assert_int_equal(mirror_update(&mirror, &scope, &survey), 0);
    assert_true(mirror_is_current(&mirror, &scope, &survey));

    /* A sealed run's link must keep the old text through an update. */
    assert_int_equal(linkat(slot.fd, "tree/d/f", slot.fd, "kept", 0), 0);
    assert_int_equal(write_setting(host.fd, "d/f", "new"), 0);
    assert_false(mirror_is_current(&mirror, &scope, &survey));
    assert_int_equal(mirror_update(&mirror, &scope, &survey), 0);
    assert_int_equal(read_regular(slot.fd, "kept", 10, &kept), 0);
    assert_string_equal(kept, "old");
    assert_int_equal(survey.files, 1);
}

TEST(stored_changes_are_checked_when_read)
{
    static const char *const items[] = {
        "{\"tree\": 1, \"path\": \"a\"}",
        "{\"path\": \"\"}",
        "{\"path\": \"a\", \"partner\": 1}",
        "{\"path\": \"a\", \"git_offset\": 2}",
        "{\"path\": \"a/../../b\"}",
        "{\"path\": \"a\", \"checkout\": 1}",
        "{\"path\": \"a\", \"after\": {\"kind\": \"file\", \"hash\": \"../x\"}}",
        "{\"path\": \"a\", \"after\": {\"kind\": \"dir\"}}", /* the only sound one */
    };

    for (size_t i = 0; i < COUNT(items); i++) {
        AUTO_CHANGES struct changes changes = {0};
        AUTO_FREE char *text =
            xformat("{\"version\": 1, \"trees\": [\"/w\"], \"changes\": [%s]}", items[i]);
        json_auto_t *document = json_loads(text, 0, NULL);

        assert_int_equal(changes_decode(document, &changes), i + 1 == COUNT(items));
    }
}

static bool has_clash(json_t *model)
{
    const char *above, *path;
    json_t *one, *other;

    json_object_foreach (model, above, one)
        json_object_foreach (model, path, other)
            if (*(path_within(path, above) ?: "") && !entry_is_unmerged(json_string_value(one)) &&
                !entry_is_unmerged(json_string_value(other)))
                return true;
    return false;
}

TEST(a_listing_behaves_as_a_map_in_whatever_order_it_is_written)
{
    static const char *const paths[] = {"a", "a-b", "a.c/d", "a/b", "a/b/c", "ab", "b", "\xff"};
    static const char *const entries[] = {"100644 aa 0", "100644 bb 0", "100644 aa 2", NULL};

    for (int round = 0; round < 2000; round++) {
        json_auto_t *first = json_object();
        char text[256], *end = text;

        for (size_t i = below(8); i > 0; i--) {
            const char *path = ONE_OF(paths), *entry = entries[below(3)];

            end = stpcpy(stpcpy(stpcpy(end, entry), "\t"), path) + 1;
            git_ref_set(first, path, entry);
        }

        AUTO_LISTING struct git_listing *read = listing_parse(text, (size_t)(end - text));
        AUTO_LISTING struct git_listing *changed = listing_copy(read);
        json_auto_t *second = json_copy(first);
        for (size_t i = below(6); i > 0; i--) {
            const char *path = ONE_OF(paths), *entry = ONE_OF(entries);

            listing_set(changed, path, entry);
            git_ref_set(second, path, entry);
            path = ONE_OF(paths);
            assert_true(git_same(listing_entry(changed, path), git_ref(second, path)));
        }

        AUTO_STRV struct strv found = {0}, expected = {0};
        size_t length;
        AUTO_FREE char *bytes = listing_format(changed, &length);
        AUTO_LISTING struct git_listing *again = listing_parse(bytes, length);
        listing_compare(read, again, &found);
        git_refs_compare(first, second, &expected);

        AUTO_FREE char *names = strv_join(&expected, " ");
        assert_made(strv_join(&found, " "), names);
        assert_int_equal(listing_find_clash(changed) != NULL, has_clash(second));
        assert_int_equal(listing_is_empty(changed), !json_object_size(second));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wildcards_match_within_one_name),
        cmocka_unit_test(hide_patterns_read_like_gitignore),
        cmocka_unit_test(a_search_goes_only_where_a_pattern_could_match),
        cmocka_unit_test(patterns_that_would_mislead_are_refused),
        cmocka_unit_test(no_pattern_takes_exponential_time),
        cmocka_unit_test(sensitive_names),
        cmocka_unit_test(only_a_short_list_is_gits_data),
        cmocka_unit_test(hunks_are_those_of_a_unified_diff),
        cmocka_unit_test(hunks_hold_both_texts_however_many_edits_there_are),
        cmocka_unit_test(a_file_is_matched_with_its_blob_without_git),
        cmocka_unit_test(a_mirror_in_use_is_only_compared),
        cmocka_unit_test(a_listing_behaves_as_a_map_in_whatever_order_it_is_written),
        cmocka_unit_test(stored_changes_are_checked_when_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
