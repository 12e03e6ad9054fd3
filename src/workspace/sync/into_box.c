/*
 * Changing the files of a running box: a sync, and a rewind. The writes go through a mount of the
 * box's own overlay, by descriptor and through no link, as an apply's do in the user's folder. Git
 * only ever sees copies. The box is paused while its git folders are replaced, and is otherwise
 * left running.
 */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/freeze.h"
#include "workspace/apply/steps.h"
#include "workspace/apply/write.h"
#include "workspace/apply/write_copy.h"
#include "workspace/changeset/git_copy.h"
#include "workspace/checkpoint/base.h"
#include "workspace/checkpoint/derived.h"
#include "workspace/checkpoint/rewind.h"
#include "workspace/review/describe.h"
#include "workspace/sync/scan.h"

#include <sys/fsuid.h>

enum {
    PAUSE_TRIES = 60,
    PAUSE_RETRY_US = 50 * 1000,
    HOST_SCANS_MAX = 8,
    HOST_RESCAN_US = 40 * 1000
};

/* Writing */

static int write_as_box(const struct step_writer *writer, struct changes *steps)
{
    struct step_writer back = *writer;

    if (files_write(writer) == 0)
        return files_finish(writer);

    AUTO_FREE char *error = xstrdup(error_text());
    back.mode = WRITE_BACK;
    if (writer->mode == WRITE_EXACTLY) {
        steps_reverse(steps);
        files_write(&back);
    }
    files_finish(&back);
    return fail("%s", error);
}

static int write_steps(const struct sides *sides, const struct changeset *set,
                       struct changes *steps, enum write_mode mode)
{
    const struct workspace_server *server = sides->server;
    struct step_writer writer = {set,
                                 steps,
                                 mode,
                                 {server->roots[0], server->roots[1], -1},
                                 .ignores_writers = server->keeps_files_open,
                                 .is_into_box = true};
    int gid = setfsgid(server->gid), uid = setfsuid(server->uid);
    int result = write_as_box(&writer, steps);

    setfsuid((uid_t)uid);
    setfsgid((gid_t)gid);
    return result;
}

static bool is_git_lock(const struct change *item)
{
    return item->after.kind == KIND_FILE && snapshot_name_in_git_folder(item) &&
           text_is(strrchr(item->path, '.') ?: "", ".lock") && !item->before.kind;
}

static const struct change *find_git_lock(const struct changes *snapshot)
{
    CHANGES_FOREACH (item, snapshot)
        if (is_git_lock(item))
            return item;
    return NULL;
}

/* Pauses the box and scans it. With `spares_git`, only at a moment when git is changing nothing. */
static int pause_box(struct sides *sides, bool spares_git, pid_t *freezer)
{
    for (int tries = 0; tries < PAUSE_TRIES; tries++) {
        if ((*freezer = freeze_descendants(sides->server->init)) < 0)
            return -1;

        int result = scan_box(sides, SCAN_WHOLE);
        if (result < 0 ||
            (result == SCAN_STEADY && !(spares_git && find_git_lock(&sides->box.snapshot))))
            return result;
        thaw(freezer);
        usleep(PAUSE_RETRY_US);
    }

    const struct change *lock = find_git_lock(&sides->box.snapshot);
    return lock && spares_git
               ? fail("git is at work in the box; try again, or remove %s there if git has crashed",
                      lock->path)
               : fail("the box's files kept changing while it was paused; try again");
}

static int check_running(const struct sides *sides)
{
    return sides->server->roots[0] < 0 ? fail("run %s is not running", sides->history.run->id) : 0;
}

/* Sync */

static char *copy_root(const struct changeset *set, size_t tree)
{
    return xformat("%s/box-%zu", set->path, tree);
}

/* The store must also read the box's objects, in its copy and in the mirror. They go nowhere else.
 */
static int lend_objects(const struct sides *sides, const struct changeset *set, size_t number)
{
    const struct checkout *checkout = changes_checkout(&set->changes, number);
    AUTO_OBJECT_STORE struct object_store store = {0};
    AUTO_FREE char *root = copy_root(set, checkout->tree);
    AUTO_FREE char *own = path_join(root, checkout->folder);
    AUTO_FREE char *mirrored = path_join(sides->plan.trees[checkout->tree].lower, checkout->folder);
    AUTO_FREE char *text = xformat("%s/objects\n%s/objects\n", own, mirrored);

    if (object_store_make(set, number, &store) < 0)
        return -1;

    AUTO_FD int base = open_folder(-1, store.base), info = make_beneath(base, "info", S_IRWXU);
    if (strchr(own, '\n') || replace_file(info, "alternates", text, strlen(text)) < 0)
        return fail("cannot let git read the box's objects in %s", checkout->folder);
    return 0;
}

static int copy_git_folder(const struct sides *sides, const struct changeset *set, size_t number)
{
    const struct checkout *checkout = changes_checkout(&set->changes, number);
    struct changeset box = *set;
    AUTO_CHANGES struct changes items = {0};
    AUTO_FREE char *root = copy_root(set, checkout->tree),
                   *target = path_join(root, checkout->folder);
    AUTO_FD int folder = open_folder(sides->server->roots[checkout->tree], checkout->folder);

    if (folder < 0)
        return 0;
    changes_copy_layout(&items, &set->changes);
    CHANGES_FOREACH (item, &sides->box.snapshot) {
        const char *name = path_within(item->path, checkout->folder);

        if (item->tree != checkout->tree || !name || !*name || change_is_noop(item))
            continue;

        struct change *copy = snapshot_add(&items, item);
        copy->checkout = number;
        copy->git = git_part_of(name, change_is_folder(item));
        copy->git_offset = (size_t)(name - item->path);
    }
    box.changes = items;
    box.content = sides->history.content;
    if (git_copy_make(&(struct git_copy){&box, number, sides->plan.trees[checkout->tree].lower,
                                         COPY_AFTER, target}) < 0)
        return -1;
    return checkout->main == number ? lend_objects(sides, set, number) : 0;
}

static bool has_git_data(const struct changes *changes)
{
    CHANGES_FOREACH (change, changes)
        if (change_is_git_data(change) && !change_is_noop(change))
            return true;
    return false;
}

static int open_box(const struct sides *sides, struct merge *merge, bool has_git)
{
    for (size_t tree = 0; tree < sides->plan.tree_count; tree++) {
        strv_take(&merge->root_paths, copy_root(merge->set, tree));
        if ((merge->roots[tree] = open_folder(sides->server->roots[tree], "")) < 0)
            return fail_errno("cannot open the box's copy of the workspace");
    }
    for (size_t number = 1; has_git && number <= merge->changes->checkout_count; number++)
        if (copy_git_folder(sides, merge->set, number) < 0)
            return -1;
    return 0;
}

/* The merge words a file's conflict for an apply, where "you" own the trees that it writes. */
static void list_held(const struct merge *merge, struct strv *lines)
{
    CHANGES_FOREACH (change, merge->changes) {
        const struct merge_outcome *outcome = outcome_of(merge, change);
        AUTO_FREE char *label = change_label(merge->changes, change);
        const char *why = outcome->why;

        if (why && !outcome->is_open && !strstr(why, "you and the box") && change->git != GIT_HEAD)
            why = "you and the box both changed it";
        if (outcome->decision == DECISION_SENSITIVE)
            strv_take(lines,
                      xformat("%s: %s, which is hidden or has secrets", label, change->sensitive));
        else if (outcome->decision == DECISION_LEFT_OUT)
            strv_take(lines, xformat("%s: %s", label, change->left_out));
        else if (why && outcome->decision >= DECISION_BLOCKED)
            strv_take(lines, xformat("%s: %s", label, why));
    }
}

static int refuse_held(const struct sides *sides, const struct merge *merge,
                       const struct strv *held)
{
    enum { SHOWN_MAX = 20 };
    const char *id = sides->history.run->id;
    bool has_git = false;

    for (size_t i = 0; i < held->count && i < SHOWN_MAX; i++)
        say_problem("%s", held->items[i]);
    CHANGES_FOREACH (change, merge->changes)
        has_git |= change_is_git_data(change) && decision_of(merge, change) == DECISION_CONFLICT;
    if (merge_count(merge, DECISION_CONFLICT))
        say_problem("resolve that in your folder with `motte apply %s %s`, and sync again; or let "
                    "your version "
                    "win with `motte sync %s --force`",
                    id, has_git ? "--branch NAME` and `git merge NAME" : "--merge", id);
    return fail("nothing was synced");
}

/* Git's copies have modes of their own, and lack the box's other files. The box is paused. */
static int add_git_files(const struct merge *merge, struct changes *steps)
{
    AUTO_CHANGES struct changes files = {0};
    struct stat status;

    if (git_values_as_files(merge, steps, "motte sync", &files) < 0)
        return -1;
    CHANGES_FOREACH (step, steps)
        if (change_is_git_value(step))
            step->state = CHANGE_DROPPED;
    CHANGES_FOREACH (file, &files) {
        AUTO_FD int dir = open_parent(merge->roots[file->tree], file->path);

        file->before = (struct node){0};
        file->signature = (struct signature){0};
        if (dir >= 0 && node_read(dir, path_name(file->path), &file->before, &status) < 0)
            return fail_errno("cannot read %s in the box", file->path);
        if (file->before.kind == KIND_DIR || change_is_noop(file))
            file->state = CHANGE_DROPPED;
    }
    changes_join(steps, &files);
    changes_prune(steps);
    return 0;
}

static int merge_into_box(struct sides *sides, struct changeset *set, struct sync_options options,
                          size_t *count)
{
    AUTO_MERGE struct merge merge = MERGE_CLOSED;
    AUTO_CHANGES struct changes steps = {0};
    AUTO_THAW pid_t freezer = 0;
    bool has_git = has_git_data(&set->changes);

    merge_open(&merge, set, &set->changes,
               (struct merge_options){.force = options.force,
                                      .is_sync = true,
                                      .moves_base = true,
                                      .is_live = options.is_live,
                                      .ignores_writers = sides->server->keeps_files_open});
    if ((has_git && pause_box(sides, true, &freezer) < 0) || open_box(sides, &merge, has_git) < 0 ||
        merge_select(&merge, &(struct selection){.ignored = true}) < 0 || merge_decide(&merge) < 0)
        return -1;
    list_held(&merge, &sides->arriving);
    if (sides->arriving.count && !options.is_live)
        return refuse_held(sides, &merge, &sides->arriving);
    if (steps_plan(&merge, false, &steps) < 0 || (has_git && add_git_files(&merge, &steps) < 0) ||
        write_steps(sides, set, &steps, WRITE_EXACTLY) < 0)
        return fail("%s; nothing was synced", error_text());
    CHANGES_FOREACH (change, &set->changes) {
        *count +=
            decision_of(&merge, change) == DECISION_WRITE && merge_is_reported(&merge, change);
        if (change->git == GIT_REF && outcome_of(&merge, change)->is_merged)
            say("the box's commits on %s were rebased onto yours", change_git_name(change));
    }
    CHANGES_FOREACH (change, &set->changes)
        change->state = merge_state_after(&merge, change);
    sides_note_written(sides, &sides->box, &set->changes);
    return 0;
}

/* Someone who has just saved a new file expects a sync to bring it. */
static int scan_host_settled(struct sides *sides, bool waits)
{
    struct folder_watch *watch = &sides->host.watch;

    for (int scans = 1;; scans++) {
        if (scan_host(sides, waits ? SCAN_WHOLE : SCAN_CHANGED) < 0)
            return -1;
        if (!waits || !watch->first_ns || scans == HOST_SCANS_MAX)
            return 0;
        usleep(HOST_RESCAN_US);
    }
}

/* The user's snapshot, with the base's version of whatever is withheld. Returns whether they
 * differ. */
static bool build_target(const struct sides *sides, struct changes *target)
{
    const struct changes *base = &sides->history.now.of[SNAPSHOT_HOST_BASE];
    AUTO_CHANGES struct changes arriving = {0};
    AUTO_STRV struct strv withheld = {0};

    snapshot_compare(base, &sides->host.snapshot, ONLY_DIFFERENCES, &arriving);
    CHANGES_FOREACH (change, &arriving)
        if (change->left_out) {
            strv_take(&withheld, path_join(change->tree ? sides->plan.trees[change->tree].path : "",
                                           change->path));
            change->state = CHANGE_DROPPED;
        }
    say_names("kept from the box, as hidden, secret, granted or unreadable:", &withheld);
    changes_prune(&arriving);
    if (!arriving.count)
        return false;
    CHANGES_FOREACH (item, base)
        snapshot_add(target, item);
    snapshot_update(target, &arriving);
    return true;
}

static int adopt_removed_git_folders(struct sides *sides, bool force)
{
    AUTO_CHANGES struct changes arriving = {0};

    snapshot_compare(&sides->history.now.of[SNAPSHOT_HOST_BASE], &sides->host.snapshot,
                     ONLY_DIFFERENCES, &arriving);
    CHANGES_FOREACH (change, &arriving)
        if (change->before.kind == KIND_DIR && !change->after.kind && !change->left_out &&
            is_dot_git(path_name(change->path)) &&
            (sides_scan_box(sides, SCAN_WHOLE) < 0 ||
             base_adopt_git_folder(&sides->history, &sides->box.snapshot, change->tree,
                                   change->path, force) < 0))
            return -1;
    return 0;
}

int sides_sync(struct sides *sides, struct sync_options options, size_t *count)
{
    struct history *history = &sides->history;
    const struct changes *base = &history->now.of[SNAPSHOT_HOST_BASE];
    AUTO_CHANGES struct changes target = {0};
    AUTO_RUN struct run derived = RUN_CLOSED;
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;

    strv_free(&sides->arriving);
    if (check_running(sides) < 0 || scan_host_settled(sides, !options.is_live) < 0 ||
        adopt_removed_git_folders(sides, options.force) < 0)
        return -1;
    if (!build_target(sides, &target))
        return 0;

    json_int_t before = 0;
    if (!options.is_live && (sides_scan_box(sides, SCAN_WHOLE) < 0 ||
                             (before = sides_checkpoint(sides, "before sync", NULL)) < 0))
        return -1;

    struct capture_request request = {.plan = &sides->plan,
                                      .from = base,
                                      .to = &target,
                                      .purpose = FOR_SYNC,
                                      .hide = &sides->hide,
                                      .withheld = sides->withheld};
    if (derived_make(history, "sync", request, &derived) < 0 ||
        changeset_open(&derived, &set) < 0 ||
        (set.fd >= 0 && merge_into_box(sides, &set, options, count) < 0) ||
        base_advance(history,
                     &(struct crossing){TO_BOX, base, &target, &set.changes, CHANGE_APPLIED}) < 0)
        return -1;
    if (!options.is_live &&
        (sides_scan_box(sides, SCAN_WHOLE) < 0 || sides_checkpoint(sides, "sync", NULL) < 0))
        return -1;
    if (options.force && *count)
        say_problem("whatever the box had in their place, commits too, is gone from it; `motte "
                    "rewind %s %lld` brings that back",
                    history->run->id, before);
    return derived_remove(history, "sync");
}

/* Rewind */

/* A step that changes nothing has such a folder made writable for the others. */
static void add_locked_folders(const struct changes *snapshot, struct changes *steps)
{
    AUTO_CHANGES struct changes folders = {0};

    CHANGES_FOREACH (item, snapshot)
        if (item->after.kind == KIND_DIR && (item->after.mode & S_IRWXU) != S_IRWXU &&
            !item->left_out && !changes_find(steps, item->tree, item->path))
            snapshot_add(&folders, item)->before = item->after;
    changes_join(steps, &folders);
}

static int list_rewind_steps(const struct sides *sides, const struct changes *target,
                             struct changes *steps)
{
    snapshot_compare(&sides->box.snapshot, target, ONLY_DIFFERENCES, steps);
    CHANGES_FOREACH (step, steps) {
        const struct change *now = changes_find(&sides->box.snapshot, step->tree, step->path);
        const char *left_out = step->left_out ?: now ? now->left_out : NULL;

        if (left_out)
            return fail("cannot rewind, because a checkpoint had to leave out %s: %s", step->path,
                        left_out);
        if (is_git_lock(step)) /* the git that held it is gone */
            step->state = CHANGE_DROPPED;
    }
    changes_prune(steps);
    add_locked_folders(&sides->box.snapshot, steps);
    steps_set_times_to_now(steps);
    for (size_t tree = 0; tree < sides->plan.tree_count; tree++)
        strv_add(&steps->trees, sides->plan.trees[tree].path);
    return 0;
}

static void report_rewind(const struct sides *sides, const struct rewind *rewind)
{
    say_names("these keep the edits that you have made since:", &rewind->merged);
    if (rewind->has_users_git)
        say("you have worked with git since, so %s",
            sides->plan.is_live
                ? "its branches and index stay as they are, and only the files went back"
                : "the next sync brings all that your branches have, with any commits that you "
                  "applied");
}

int sides_rewind(struct sides *sides, const char *name, json_int_t *before)
{
    struct history *history = &sides->history;
    const json_t *checkpoint = history_find(history, name);
    struct changeset set = {.fd = -1, .content = history->content};
    AUTO_REWIND struct rewind rewind = {0};
    AUTO_CHANGES struct changes steps = {0};
    AUTO_THAW pid_t freezer = 0;

    if (!checkpoint)
        return history_fail_to_find(history, name);
    /* The first scan does most of the work, before the box is paused. */
    if (check_running(sides) < 0 || scan_box(sides, SCAN_WHOLE) < 0 ||
        pause_box(sides, false, &freezer) < 0 ||
        (*before = sides_checkpoint(sides, "before rewind", NULL)) < 0 ||
        rewind_plan(history, checkpoint, sides->plan.is_live, &sides->box.snapshot, &rewind) < 0 ||
        list_rewind_steps(sides, &rewind.target, &steps) < 0)
        return -1;
    memcpy(set.id, history->run->id, sizeof set.id);
    json_object_set_new(history->index, "rewound", json_integer(*before));
    if (write_steps(sides, &set, &steps, WRITE_INTO_COPY) < 0 ||
        history_move_bases(history, &rewind.bases) < 0 || scan_box(sides, SCAN_WHOLE) < 0 ||
        sides_checkpoint(sides, "rewind", NULL) < 0)
        return -1;
    report_rewind(sides, &rewind);
    return 0;
}
