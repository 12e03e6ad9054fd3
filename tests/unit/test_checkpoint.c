#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "unit.h"
#include "workspace/changeset/draft.h"
#include "workspace/checkpoint/summary.h"
#include "workspace/checkpoint/thin.h"
#include "workspace/git/program.h"
#include "workspace/sync/watch.h"

/* Lists of changes as text */

/* "-" is nothing, "/" is a folder, and any other word is the text of a file. */
static struct node node_for(const char *word)
{
    return text_is(word, "-")   ? (struct node){0}
           : text_is(word, "/") ? (struct node){KIND_DIR, S_IRWXU}
                                : node_of_text(KIND_FILE, S_IRUSR, word);
}

static struct change *add(struct changes *changes, const char *path, const char *before,
                          const char *after)
{
    struct change *item = changes_add(changes, 0, path);

    item->before = node_for(before);
    item->after = node_for(after);
    return item;
}

/* Words such as "path:12", where a "!" at the end marks an item as left out. */
static struct changes parse(const char *text)
{
    AUTO_STRV struct strv words = {0};
    struct changes changes = {0};

    strv_split(&words, text, " ");
    STRV_FOREACH (word, &words) {
        const char *states = strchr(word, ':') + 1;
        AUTO_FREE char *path = xstrndup(word, (size_t)(states - 1 - word));

        add(&changes, path, (char[]){states[0], 0}, (char[]){states[1], 0})->left_out =
            states[2] ? xstrdup("why") : NULL;
    }
    changes_sort(&changes);
    return changes;
}

static void assert_same(const struct changes *got, const struct changes *expected)
{
    assert_int_equal(got->count, expected->count);
    for (size_t i = 0; i < got->count; i++) {
        const struct change *left = &got->items[i], *right = &expected->items[i];

        assert_string_equal(left->path, right->path);
        assert_int_equal(left->tree, right->tree);
        if (!node_equal(&left->before, &right->before) ||
            !node_equal(&left->after, &right->after) || !left->left_out != !right->left_out)
            fail_msg("%s differs", left->path);
    }
}

static void assert_lists(const struct changes *got, const char *expected)
{
    AUTO_CHANGES struct changes parsed = parse(expected);

    assert_same(got, &parsed);
}

/* Snapshots */

TEST(two_snapshots_give_the_changes_between_them)
{
    static const struct {
        const char *from, *to, *changes;
        enum snapshot_listing listing;
    } cases[] = {
        {"", "", ""},
        {"", "a:12 b:-1 c:1-", "a:12 b:-1 c:1-"},
        {"a:12 b:-1 c:1-", "", "a:21 b:1- c:-1"},
        {"a:12 b:12", "a:13 b:12", "a:23"},
        {"a:12 b:12", "a:13 b:12", "a:23 b:22", WITH_SHARED},
        {"a:11", "a:11 b:11", "", WITH_SHARED},
        {"d:-/ d/f:-1", "d:-1", "d:/1 d/f:1-"},
        /* What lies beneath a folder that was left out has not been deleted. */
        {"d:-/ d/e:-/ d/e/f:-1 d-x:-1 dd:-1", "d:-/!", "d://! d-x:1- dd:1-"},
        {"d:-/ d/f:-1", "d:-/! d/f:-2 d/g:-2", "d://!"},
        {"d:-/! d/f:-1", "d:-/! d/f:-1", ""},
        {"d:-/! d/f:-1", "d:-/", "d:// d/f:1-"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_CHANGES struct changes from = parse(cases[i].from), to = parse(cases[i].to), got = {0};

        snapshot_compare(&from, &to, cases[i].listing, &got);
        assert_lists(&got, cases[i].changes);
    }
}

TEST(a_folder_is_left_out_only_in_its_own_tree)
{
    AUTO_CHANGES struct changes from = parse("d/f:-1"), to = parse("d:-/!"), got = {0};

    from.items->tree = 1;
    snapshot_compare(&from, &to, ONLY_DIFFERENCES, &got);
    assert_int_equal(changes_find(&got, 1, "d/f")->after.kind, KIND_NONE);
}

TEST(an_update_keeps_the_mirrors_nodes_and_drops_what_equals_them)
{
    AUTO_CHANGES struct changes snapshot = parse("b:12 c:12 d:-1 e:12"),
                                changes = parse("a:1- b:23 c:21 d:1- e:21");

    changes_find(&changes, 0, "e")->signature.inode = 1;
    snapshot_update(&snapshot, &changes);
    assert_lists(&snapshot, "a:1- b:13 e:11");
}

static struct changes random_snapshot(void)
{
    static const char *const paths[] = {"a", "a/b", "a/b/c", "a-b", "a.b", "ab", "b", "\xff"};
    static const char *const words[] = {"-", "/", "1", "2"};
    struct changes snapshot = {0};

    for (size_t tree = 0; tree < WORKSPACE_TREES_MAX; tree++)
        for (size_t i = 0; i < COUNT(paths); i++) {
            const char *mirrored = words[(tree + i) % COUNT(words)], *word = ONE_OF(words);

            if (word != mirrored && below(2))
                add(&snapshot, paths[i], mirrored, word)->tree = tree;
        }
    changes_sort(&snapshot);
    return snapshot;
}

TEST(the_changes_between_any_two_snapshots_lead_from_one_to_the_other)
{
    AUTO_CHANGES struct changes followed = {0};

    seed_randomness();
    for (int turn = 0; turn < 2000; turn++) {
        AUTO_CHANGES struct changes next = random_snapshot(), changes = {0}, stored = {0};

        snapshot_compare(&followed, &next, below(2) ? WITH_SHARED : ONLY_DIFFERENCES, &changes);

        json_auto_t *items = changes_encode_items(&changes);
        assert_true(changes_decode_items(items, WORKSPACE_TREES_MAX, &stored));
        snapshot_update(&followed, &stored);
        assert_same(&followed, &next);
    }
}

/* Summaries */

static void assert_summary(const char *text, const char *expected, bool is_empty)
{
    AUTO_CHANGES struct changes changes = parse(text);
    json_auto_t *summary = summary_of_changes(&changes);
    AUTO_FREE char *dumped = json_dumps(summary, JSON_COMPACT);

    for (char *quote; (quote = strchr(dumped, '"'));)
        *quote = '\'';
    assert_string_equal(dumped, expected);
    assert_int_equal(summary_is_empty(summary), is_empty);
}

TEST(a_summary_counts_files_and_names_refs)
{
    assert_summary("a:-1 b:12 c:1- d:-/ d/e:-1 f:-1 g:-1",
                   "{'added':4,'modified':1,'deleted':1,'paths':['a','b','c','d/e','f'],'refs':[]}",
                   false);
    assert_summary(".git/HEAD:12 .git/refs/heads/x/y:-1 sub/.git/refs/tags/v:-1",
                   "{'added':0,'modified':0,'deleted':0,'paths':[],"
                   "'refs':['HEAD','x/y','refs/tags/v']}",
                   false);
    assert_summary(".git/config:12",
                   "{'added':0,'modified':1,'deleted':0,'paths':['.git/config'],'refs':[]}", false);
    assert_summary(".git/index:12 .git/logs/HEAD:12",
                   "{'added':0,'modified':0,'deleted':0,'paths':[],'refs':[]}", true);
}

/* Syncing */

TEST(an_editors_drafts_are_known_by_name)
{
    AUTO_STRV struct strv drafts = {0}, others = {0};

    strv_split(&drafts,
               "key~ .key.swp .key.swo #key# .key.un~ key.bak key.orig key.tmp.12 key.save "
               "key___jb_tmp___ .key.kate-swp",
               " ");
    strv_split(&others, "key keys key.c keys~ monkey~ .key ke~ . # ..key.swp", " ");
    STRV_FOREACH (name, &drafts)
        if (!is_draft_of(name, "key"))
            fail_msg("%s is a draft", name);
    STRV_FOREACH (name, &others)
        assert_false(is_draft_of(name, "key"));
    assert_true(is_draft_of(".env.swp", ".env"));
    assert_true(is_draft_of("..env.swp", ".env"));
    assert_false(is_draft_of(".env.example", ".env"));
}

TEST(a_scan_is_due_after_quiet_and_rest_but_not_later_than_the_longest_wait)
{
    static const struct {
        int64_t first, last, scanned, cost; /* in ms */
        bool is_incomplete;
        int64_t due;
    } cases[] = {
        {1000, 1000, 500, 1, false, 1100},  {1000, 1300, 500, 1, false, 1400},
        {1000, 2950, 500, 1, false, 3000},  {1000, 1000, 900, 50, false, 1400},
        {1000, 1000, 900, 900, true, 3000}, {0, 700, 900, 1, false, 30900},
        {0, 700, 900, 60, false, 60900},    {0, 700, 900, 1, true, 1400},
        {0, 700, 900, 60, true, 2100},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct folder_watch watch = {.is_incomplete = cases[i].is_incomplete,
                                     .first_ns = cases[i].first * NS_PER_MS,
                                     .last_ns = cases[i].last * NS_PER_MS,
                                     .scanned_ns = cases[i].scanned * NS_PER_MS,
                                     .cost_ns = cases[i].cost * NS_PER_MS};

        assert_int_equal(watch_due_ns(&watch, (struct pace){100, 2000, 10}) / NS_PER_MS,
                         cases[i].due);
    }
}

#define CONFIG "[remote \"origin\"]\nurl = a\n[core]\npager = less\neditor = vi\n"

TEST(only_upstreams_among_known_remotes_may_differ)
{
    static const struct {
        const char *after;
        bool passes;
    } cases[] = {
        {CONFIG, true},
        {CONFIG "[branch \"a.b\"]\nremote = origin\nmerge = refs/heads/a\n", true},
        {"[branch \"a\"]\nremote = .\n" CONFIG, true},
        {CONFIG "[branch \"a\"]\nremote = ./elsewhere\n", false},
        {CONFIG "[branch \"a\"]\nremote\n", false},
        {CONFIG "[branch \"a\"]\nmerge = --upload-pack=x\n", false},
        {CONFIG "[branch \"a\"]\npushRemote = origin\n", false},
        {CONFIG "[branch \"a.remote\"]\nmergeOptions = origin\n", false},
        {CONFIG "[remote \"new\"]\nurl = b\n[branch \"a\"]\nremote = new\n", false},
        {CONFIG "[include]\npath = other\n", false},
        {"[remote \"origin\"]\nurl = a\n[core]\neditor = vi\npager = less\n", false},
        {"", false},
        {CONFIG "[branch", false},
    };
    AUTO_SCRATCH struct scratch scratch = scratch_make();
    AUTO_FREE char *before = xformat("%s/before", scratch.path);
    AUTO_FREE char *after = xformat("%s/after", scratch.path);

    git_search_path(scratch.path);
    assert_int_equal(replace_file(scratch.fd, "before", CONFIG, strlen(CONFIG)), 0);
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *text = cases[i].after;

        assert_int_equal(replace_file(scratch.fd, "after", text, strlen(text)), 0);
        if (git_configs_differ_in_upstreams(before, after) != cases[i].passes)
            fail_msg("wrong for %s", text);
    }
}

/* The history */

/* Takes the box's snapshot to `to`, in a checkpoint at that time. */
static void take_checkpoint(struct history *history, const struct changes *to, int64_t time_ns,
                            const char *name)
{
    AUTO_SNAPSHOTS struct snapshots changes = {0};
    struct changes *box = &changes.of[SNAPSHOT_BOX];

    snapshot_compare(&history->now.of[SNAPSHOT_BOX], to, ONLY_DIFFERENCES, box);
    assert_int_equal(history_append(history, &changes,
                                    json_pack("{sI ss* so}", "time_ns", (json_int_t)time_ns, "name",
                                              name, "summary", summary_of_changes(box))),
                     0);
}

static void move_base(struct history *history, const char *text)
{
    AUTO_SNAPSHOTS struct snapshots changes = {.of[SNAPSHOT_BOX_BASE] = parse(text)};

    assert_int_equal(history_append(history, &changes, NULL), 0);
}

static size_t count_files(int dir)
{
    AUTO_STRV struct strv names = {0};

    assert_int_equal(list_dir(dir, "", &names), 0);
    return names.count;
}

#define OPEN_HISTORY()                                    \
    AUTO_SCRATCH struct scratch scratch = scratch_make(); \
    struct run run = {"unit", scratch.fd};                \
    AUTO_HISTORY struct history history = HISTORY_CLOSED; \
    assert_int_equal(history_open(NULL, &run, &history), 0)

TEST(moves_of_a_base_are_folded_into_the_next_checkpoint)
{
    OPEN_HISTORY();
    AUTO_CHANGES struct changes first = parse("a:12"), second = parse("a:13 b:-1");
    AUTO_SNAPSHOTS struct snapshots then = {0};

    take_checkpoint(&history, &first, 1, "first");
    move_base(&history, "a:12 c:-1");
    move_base(&history, "c:1-");
    assert_int_equal(json_array_size(history_entries(&history)), 3);
    take_checkpoint(&history, &second, 2, NULL);
    history_close(&history);

    history = HISTORY_CLOSED;
    assert_int_equal(history_open(NULL, &run, &history) ?: history_load(&history), 0);
    assert_int_equal(json_array_size(history_entries(&history)), 2);
    assert_int_equal(count_files(history.fd), 2 + 2); /* and the index and content/ */
    assert_same(&history.now.of[SNAPSHOT_BOX], &second);
    assert_lists(&history.now.of[SNAPSHOT_BOX_BASE], "a:12");
    assert_ptr_equal(history_find(&history, "first"), history_find(&history, "1"));
    assert_null(history_find(&history, "3") ?: history_find(&history, ""));
    assert_int_equal(history_read_at(&history, history_find(&history, "first"), &then), 0);
    assert_same(&then.of[SNAPSHOT_BOX], &first);
    assert_lists(&then.of[SNAPSHOT_BOX_BASE], "");
}

TEST(a_damaged_entry_and_a_newer_format_are_refused)
{
    static const char damaged[] = "{\"version\": 1, \"box\": [{\"path\": \"../a\"}]}";
    static const char newer[] = "{\"version\": 2}";
    OPEN_HISTORY();

    move_base(&history, "a:12");
    history.loaded = 0;
    assert_int_equal(replace_file(history.fd, "1.json", damaged, strlen(damaged)), 0);
    assert_int_equal(history_load(&history), -1);
    assert_error_has("1.json is damaged");
    assert_int_equal(replace_file(history.fd, "index.json", newer, strlen(newer)), 0);
    assert_int_equal(history_lock(&history), -1);
}

TEST(thinning_by_count_keeps_the_state_of_each_checkpoint_that_stays)
{
    enum { TAKEN = 250, NAMED = 3, REWOUND = 7 };
    OPEN_HISTORY();
    struct changes states[TAKEN + 1];
    int64_t start_ns = file_time_now() - (int64_t)TAKEN * NS_PER_S;
    size_t older_half = 0;

    seed_randomness();
    json_object_set_new(history.index, "rewound", json_integer(REWOUND));
    for (int64_t number = 1; number <= TAKEN; number++) {
        states[number] = random_snapshot();
        take_checkpoint(&history, &states[number], start_ns + number * NS_PER_S,
                        number == NAMED ? "kept" : NULL);
    }
    assert_int_equal(thin_by_count(&history), TAKEN - CHECKPOINTS_UNNAMED_MAX - 1);
    assert_int_equal(count_files(history.fd), CHECKPOINTS_UNNAMED_MAX + 1 + 2);
    for (int number = 1; number <= TAKEN; number++) {
        const json_t *checkpoint = history_find_number(&history, number);
        AUTO_SNAPSHOTS struct snapshots then = {0};
        AUTO_CHANGES struct changes expected = states[number];

        if (number == NAMED || number == REWOUND || number > TAKEN - CHECKPOINTS_RECENT)
            assert_non_null(checkpoint);
        if (!checkpoint)
            continue;
        older_half += number <= TAKEN / 2;
        assert_int_equal(history_read_at(&history, checkpoint, &then), 0);
        assert_same(&then.of[SNAPSHOT_BOX], &expected);
    }
    assert_in_range(older_half, 10, CHECKPOINTS_UNNAMED_MAX / 3);
}

/* A stored text that claims to be a third of the bound. */
static struct changes large_file(const struct history *history, const char *text)
{
    struct changes snapshot = {0};
    struct node *node = &add(&snapshot, "large", "-", text)->after;

    assert_int_equal(content_keep_bytes(&history->content, text, strlen(text), node), 0);
    node->size = CHECKPOINTS_BYTES_MAX / 3;
    return snapshot;
}

TEST(thinning_by_size_drops_the_oldest_and_deletes_only_what_nothing_needs)
{
    enum { TAKEN = 8 };
    OPEN_HISTORY();
    AUTO_CHANGES struct changes scanned = large_file(&history, "scanned"), none = {0};
    AUTO_CHANGES struct changes stray = large_file(&history, "stray");
    struct changes states[TAKEN + 1];
    size_t kept = 0;

    for (int number = 1; number <= TAKEN; number++) {
        states[number] = large_file(&history, (char[]){(char)('0' + number), 0});
        take_checkpoint(&history, &states[number], number, number == 2 ? "kept" : NULL);
    }
    assert_int_equal(thin_by_size(&history, (const struct changes *const[]){&scanned, &none}), 0);
    assert_true(content_has(&history.content, &scanned.items->after));
    assert_false(content_has(&history.content, &stray.items->after));
    for (int number = 1; number <= TAKEN; number++) {
        const json_t *checkpoint = history_find_number(&history, number);
        AUTO_SNAPSHOTS struct snapshots then = {0};
        AUTO_CHANGES struct changes expected = states[number];

        if (number == 2 || number >= TAKEN - 1)
            assert_non_null(checkpoint);
        else if (checkpoint) /* no older one outlasts a newer one */
            assert_non_null(history_find_number(&history, number + 1));
        assert_int_equal(content_has(&history.content, &expected.items->after), !!checkpoint);
        kept += !!checkpoint;
        if (checkpoint && history_read_at(&history, checkpoint, &then) == 0)
            assert_same(&then.of[SNAPSHOT_BOX], &expected);
    }
    assert_in_range(kept, 3, 4); /* the latest does not count */
    assert_int_equal(count_files(history.content.fd), kept + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_snapshots_give_the_changes_between_them),
        cmocka_unit_test(a_folder_is_left_out_only_in_its_own_tree),
        cmocka_unit_test(an_update_keeps_the_mirrors_nodes_and_drops_what_equals_them),
        cmocka_unit_test(the_changes_between_any_two_snapshots_lead_from_one_to_the_other),
        cmocka_unit_test(a_summary_counts_files_and_names_refs),
        cmocka_unit_test(an_editors_drafts_are_known_by_name),
        cmocka_unit_test(a_scan_is_due_after_quiet_and_rest_but_not_later_than_the_longest_wait),
        cmocka_unit_test(only_upstreams_among_known_remotes_may_differ),
        cmocka_unit_test(moves_of_a_base_are_folded_into_the_next_checkpoint),
        cmocka_unit_test(a_damaged_entry_and_a_newer_format_are_refused),
        cmocka_unit_test(thinning_by_count_keeps_the_state_of_each_checkpoint_that_stays),
        cmocka_unit_test(thinning_by_size_drops_the_oldest_and_deletes_only_what_nothing_needs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
