#include "base/alloc.h"
#include "base/glob.h"
#include "base/path.h"
#include "unit.h"
#include "workspace/change.h"
#include "workspace/mirror.h"
#include "workspace/refs.h"

#define ID "0123456789012345678901234567890123456789"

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
    assert_true(hide_reaches(&hide, "/no-such/a"));
    assert_false(hide_reaches(&hide, "/no-such/a/other"));
    assert_true(hide_reaches(&hide, "/home"));
    assert_false(hide_reaches(&hide, "/home/other"));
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
        {"objects/info/packs", GIT_NOTE},
        {"refs/heads/hooks", GIT_REF},
        {"refs/Replace/abc", GIT_CONTROL},
        {"refs/heads/main.lock", GIT_LOCK},
        {"HEAD", GIT_HEAD},
        {"index", GIT_INDEX},
        {"index/x", GIT_CONTROL},
        {"logs/HEAD", GIT_NOTE},
        {"COMMIT_EDITMSG", GIT_NOTE},
        {"config.worktree", GIT_CONTROL},
        {"commondir", GIT_CONTROL},
        {"info/attributes", GIT_CONTROL},
        {"modules/x/config", GIT_CONTROL},
        {"rebase-merge/git-rebase-todo", GIT_CONTROL},
    };

    for (size_t i = 0; i < COUNT(files); i++)
        if (git_part_of(files[i].path, false) != files[i].part)
            fail_msg("%s", files[i].path);
    assert_int_equal(git_part_of("hooks", true), GIT_CONTROL);
    assert_int_equal(git_part_of("modules/libs", true), GIT_NOTE);
}

TEST(packed_refs_are_read_by_value_and_stay_in_refs)
{
    static const char packed[] =
        "# pack-refs with: peeled\n" ID " refs/heads/a\n" ID " refs/tags/v\n^" ID "\n" ID
        " refs/../config\n" ID " hooks/x\n" ID " refs//x\nabc refs/heads/short\n" ID;
    json_auto_t *refs = refs_parse_packed(packed);

    assert_int_equal(json_object_size(refs), 2);
    assert_string_equal(json_word(refs, "refs/tags/v"), ID "\n");
    assert_made(refs_remove_packed(ID " refs/a\n^" ID "\n" ID " refs/ab\n^" ID "\n", "refs/a"),
                ID " refs/ab\n^" ID "\n");
    assert_true(ref_text_is_valid("ref: refs/heads/main\n"));
    assert_false(ref_text_is_valid("ref: refs/../../x\n"));
    assert_false(ref_text_is_valid(ID "\n[core]\n"));
    assert_false(ref_text_is_valid("\n"));
}

static void put(int dir, const char *name, const char *text)
{
    assert_int_equal(replace_file(dir, name, text, strlen(text)), 0);
}

TEST(a_mirror_in_use_is_only_compared)
{
    AUTO_SCRATCH struct scratch host = scratch_make(), slot = scratch_make();
    AUTO_SURVEY struct survey survey = {0};
    struct mirror mirror = {slot.fd, slot.path, geteuid(), getegid()};
    struct scope scope = {host.path};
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
        "{\"path\": \"a\", \"after\": {\"kind\": \"symlink\"}}",
        "{\"path\": \"a\", \"after\": {\"kind\": \"file\", \"hash\": \"../x\"}}",
        "{\"path\": \"a\", \"after\": {\"kind\": \"dir\"}}", /* the only sound one */
    };
    AUTO_SCRATCH struct scratch folder = scratch_make();

    for (size_t i = 0; i < COUNT(items); i++) {
        AUTO_CHANGES struct changes changes = {0};
        AUTO_FREE char *text =
            xformat("{\"version\": 1, \"trees\": [\"/w\"], \"changes\": [%s]}", items[i]);

        put(folder.fd, "changes.json", text);
        assert_int_equal(changes_read(&(struct run){.fd = folder.fd}, &changes),
                         i + 1 < COUNT(items) ? -1 : 0);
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
        cmocka_unit_test(packed_refs_are_read_by_value_and_stay_in_refs),
        cmocka_unit_test(a_mirror_in_use_is_only_compared),
        cmocka_unit_test(stored_changes_are_checked_when_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
