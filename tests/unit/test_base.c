#include "lib/base/alloc.h"
#include "lib/base/hash.h"
#include "lib/base/json.h"
#include "lib/base/path.h"
#include "lib/base/pool.h"
#include "lib/base/text.h"
#include "lib/base/walk.h"
#include "unit.h"

TEST(escapes_what_a_terminal_would_obey)
{
    assert_made(text_escape("na\xc3\xafve \xe6\x97\xa5"), "na\xc3\xafve \xe6\x97\xa5");
    assert_made(text_escape("a\x1b[2J\r\n\x7f"), "a\\x1b[2J\\r\\n\\x7f");
    assert_made(text_escape("\xc2\x9b|\x9b|\xc0\x9b"), "\\u009b|\\x9b|\\xc0\\x9b");
    // NOLINTNEXTLINE(misc-misleading-bidirectional): that is what is tested
    assert_made(text_escape("\xe2\x80\xae|\xed\xa0\x80|\xe2"), "\\u202e|\\xed\\xa0\\x80|\\xe2");
}

TEST(quotes_words_that_need_it)
{
    AUTO_STRV struct strv argv = {0};

    strv_split(&argv, "sh|-c|echo it's", "|");
    strv_add(&argv, "");
    assert_made(text_command(argv.items), "sh -c 'echo it'\\''s' ''");
}

TEST(any_bytes_survive_json)
{
    static const char *const names[] = {"plain", "\xff\xfe", "caf\xe9", "\xee\xbe\x80", "\xc3"};

    for (size_t i = 0; i < COUNT(names); i++) {
        json_auto_t *value = json_bytes(names[i]);
        AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY);
        json_auto_t *parsed = json_loads(text, JSON_DECODE_ANY, NULL);

        assert_made(json_to_bytes(parsed), names[i]);
    }
}

TEST(stored_files_from_a_newer_motte_are_refused)
{
    AUTO_SCRATCH struct scratch dir = scratch_make();
    json_auto_t *newer = json_pack("{si}", "version", 2), *read = NULL;

    assert_int_equal(json_write_at(dir.fd, "a.json", newer), 0);
    assert_int_equal(json_read_at(dir.fd, "a.json", 1, &read), -1);
    assert_error_has("newer motte");
    assert_int_equal(json_read_at(dir.fd, "a.json", 2, &read), 0);
}

TEST(paths)
{
    assert_made(path_absolute("/w", "a//b/./../c/"), "/w/a/c");
    assert_made(path_absolute("/w", "/../.."), "/");
    assert_made(path_parent("/a"), "/");
    assert_string_equal(path_within("/a/b", "/a"), "b");
    assert_string_equal(path_within("/a", "/"), "a");
    assert_string_equal(path_within("/a", "/a"), "");
    assert_null(path_within("/ab", "/a"));
    assert_true(path_compare("a/z", "a.b") < 0);
    assert_true(path_compare("a", "a/b") < 0);
}

TEST(open_beneath_follows_no_link)
{
    AUTO_SCRATCH struct scratch dir = scratch_make();
    AUTO_FD int made = make_beneath(dir.fd, "a/b", 0700);

    assert_true(made >= 0);
    assert_int_equal(symlinkat("a", dir.fd, "link"), 0);
    assert_int_equal(open_beneath(dir.fd, "link/b", O_PATH, 0), -1);
    assert_int_equal(open_beneath(dir.fd, "..", O_PATH, 0), -1);
    assert_int_equal(make_beneath(dir.fd, "link/c", 0700), -1);
}

TEST(removes_a_tree_of_any_depth_and_mode)
{
    AUTO_SCRATCH struct scratch dir = scratch_make();
    AUTO_FD int at = make_beneath(dir.fd, "deep", 0700),
                kept = make_beneath(dir.fd, "kept/x", 0700);

    assert_true(kept >= 0);
    for (int i = 0; i < 3000; i++) {
        AUTO_FD int above = at;

        at = make_beneath(above, "d", 0700);
        assert_int_equal(fchmod(above, 0), 0);
    }
    AUTO_FREE char *target = path_join(dir.path, "kept");
    assert_int_equal(symlinkat(target, at, "link"), 0);
    assert_int_equal(remove_tree(dir.fd, "deep"), 0);
    assert_int_equal(faccessat(dir.fd, "deep", F_OK, 0), -1);
    assert_int_equal(faccessat(dir.fd, "kept/x", F_OK, 0), 0);
}

static int log_enter(void *log, const struct walk_entry *entry)
{
    strv_add(log, entry->path);
    return text_is(entry->name, "skipped") ? WALK_SKIP : text_is(entry->name, "stop") ? -1 : 0;
}

static int log_leave(void *log, const struct walk_entry *entry)
{
    strv_take(log, xformat("left:%s", entry->path));
    return 0;
}

static int log_error(void *log, const struct walk_entry *entry)
{
    strv_take(log, xformat("%s:%s", errno == ENAMETOOLONG ? "deep" : "failed", entry->path));
    return 0;
}

TEST(a_walk_is_in_order_follows_no_link_and_stops_at_its_depth)
{
    AUTO_SCRATCH struct scratch dir = scratch_make();
    AUTO_STRV struct strv log = {0};
    struct walk walk = {log_enter, &log, 2, .leave = log_leave, .error = log_error};

    close(make_beneath(dir.fd, "skipped/x", 0700));
    close(make_beneath(dir.fd, "a/b/c", 0700));
    assert_int_equal(symlinkat("a", dir.fd, "link"), 0);
    assert_int_equal(walk_at(&walk, dir.fd, ".", "/"), 0);
    assert_int_equal(walk_at(&walk, dir.fd, "link", "top"), 0);
    assert_int_equal(walk_at(&walk, dir.fd, "absent", "top"), 0);
    assert_made(strv_join(&log, " "),
                "/ /a /a/b deep:/a/b left:/a /link /skipped left:/ top failed:top");

    strv_free(&log);
    close(make_beneath(dir.fd, "a/stop", 0700));
    assert_int_equal(walk_at(&walk, dir.fd, ".", ""), -1);
    assert_made(strv_join(&log, " "), " a a/b deep:a/b a/stop");
}

static int log_inode(void *log, const struct walk_entry *entry)
{
    strv_take(log, xformat("%s %ju", entry->path, (uintmax_t)entry->status.st_ino));
    return text_is(entry->name, "7") ? WALK_SKIP : text_is(entry->name, "stop") ? -1 : 0;
}

static char *log_walk(int dir, struct thread_pool *pool, int expected)
{
    AUTO_STRV struct strv log = {0};
    struct walk walk = {log_inode, &log, 3, .leave = log_leave, .error = log_error, .pool = pool};

    assert_int_equal(walk_at(&walk, dir, ".", ""), expected);
    return strv_join(&log, "\n");
}

TEST(a_walk_that_reads_ahead_sees_the_same)
{
    AUTO_SCRATCH struct scratch dir = scratch_make();
    struct thread_pool pool = POOL_EMPTY;

    for (int i = 0; i < 200; i++) {
        AUTO_FREE char *path = xformat("%d/%d/deep/deeper", i % 150, i % 11);
        AUTO_FREE char *link = xformat("%d-link", i);

        close(make_beneath(dir.fd, path, 0700));
        assert_int_equal(symlinkat(path, dir.fd, link), 0);
    }
    for (int expected = 0; expected >= -1; expected--) {
        AUTO_FREE char *plain = log_walk(dir.fd, NULL, expected);

        assert_non_null(strstr(plain, "\ndeep:1/1/deep\n"));
        assert_made(log_walk(dir.fd, &pool, expected), plain);
        close(make_beneath(dir.fd, "120/stop", 0700));
    }
    pool_close(&pool);
}

TEST(hashes_as_sha256sum_does)
{
    assert_string_equal(hash_bytes("abc", 3).hex,
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(escapes_what_a_terminal_would_obey),
        cmocka_unit_test(quotes_words_that_need_it),
        cmocka_unit_test(any_bytes_survive_json),
        cmocka_unit_test(stored_files_from_a_newer_motte_are_refused),
        cmocka_unit_test(paths),
        cmocka_unit_test(open_beneath_follows_no_link),
        cmocka_unit_test(removes_a_tree_of_any_depth_and_mode),
        cmocka_unit_test(a_walk_is_in_order_follows_no_link_and_stops_at_its_depth),
        cmocka_unit_test(a_walk_that_reads_ahead_sees_the_same),
        cmocka_unit_test(hashes_as_sha256sum_does),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
