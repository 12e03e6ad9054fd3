#include "workspace/pending.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/apply/transaction.h"
#include "workspace/changeset/lineage.h"
#include "workspace/checkpoint/applied.h"
#include "workspace/checkpoint/base.h"
#include "workspace/checkpoint/derived.h"
#include "workspace/checkpoint/summary.h"
#include "workspace/review/describe.h"
#include "workspace/sync/request.h"

#include <sys/file.h>

enum { SERVER_TRIES = 500, SERVER_RETRY_US = 20 * 1000 };

static bool is_live(const struct run *run)
{
    return !run_derived_name(run) &&
           text_is(json_word(run->info, "inputs"), inputs_name(INPUTS_LIVE));
}

static json_int_t index_number(const struct history *history, const char *key)
{
    return json_integer_value(json_object_get(history->index, key));
}

static void replace_run(struct run *run, struct run *by)
{
    run_close(run);
    *run = *by;
    *by = (struct run)RUN_CLOSED;
}

/* Finding the changeset */

/* A run has no server while it starts, or while it is being finalized. Returns 0 if it has ended.
 */
static json_int_t checkpoint_now(struct run *run)
{
    for (int tries = 0; tries < SERVER_TRIES && !run->end; tries++) {
        json_int_t number = request_checkpoint(run, "review", NULL);

        if (number >= 0 || errno != ESRCH)
            return number;
        usleep(SERVER_RETRY_US);
        if (run_read_end(run) < 0)
            return -1;
        if (!run->end && run_lock(run) == 0 && flock(run->fd, LOCK_UN) == 0 && !run->end)
            return fail("run %s has just been killed; try again", run->id);
    }
    return run->end ? 0 : fail("run %s is starting or ending; try again in a moment", run->id);
}

static int open_number(struct history *history, json_int_t number, struct run *derived)
{
    const json_t *checkpoint = history_find_number(history, number);

    return checkpoint ? derived_open_checkpoint(history, checkpoint, derived)
                      : fail("checkpoint %lld of run %s is gone", number, history->run->id);
}

/* Leaves `derived` closed if the run's own changeset is the one. */
static int open_present(const struct state *state, struct run *run, bool shows, struct run *derived)
{
    AUTO_HISTORY struct history history = HISTORY_CLOSED;
    json_int_t number = run->end || !run_has_copy(run) ? 0 : checkpoint_now(run);

    if (number <= 0)
        return (int)number;
    if (history_open(state, run, &history) < 0 || open_number(&history, number, derived) < 0)
        return -1;
    if (shows)
        json_object_set_new(history.index, "shown", json_string(run_derived_name(derived)));
    return shows ? history_write_index(&history) : 0;
}

/* The run's own changeset leads from the base at its last checkpoint to that checkpoint. */
static int follow_own_changes(struct history *history, bool is_undo)
{
    const json_t *end = history_find(history, CHECKPOINT_END);
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    AUTO_SNAPSHOTS struct snapshots then = {0};
    const struct changes *base = &then.of[SNAPSHOT_BOX_BASE], *box = &then.of[SNAPSHOT_BOX];
    json_int_t applies = (json_int_t)applied_count(history->run);

    if (!end || !history->run->end || applies == index_number(history, "followed"))
        return 0;
    if (changeset_open(history->run, &set) < 0 || history_load(history) < 0 ||
        history_read_at(history, end, &then) < 0)
        return -1;
    json_object_set_new(history->index, "followed", json_integer(applies));
    if (base_advance(
            history,
            is_undo ? &(struct crossing){TO_HOST, box, base, &set.changes, CHANGE_PENDING}
                    : &(struct crossing){TO_HOST, base, box, &set.changes, CHANGE_APPLIED}) < 0)
        return -1;
    return history_write_index(history);
}

static int open_checkpoint(const struct state *state, const struct run *run, const char *name,
                           struct run *derived)
{
    AUTO_HISTORY struct history history = HISTORY_CLOSED;
    AUTO_FREE char *own = xstrndup(name, strcspn(name, "+"));

    if (!history_exists(run))
        return fail("run %s has no checkpoints", run->id);
    if (history_open(state, run, &history) < 0 || follow_own_changes(&history, false) < 0)
        return -1;
    if (!history_find(&history, own))
        return history_fail_to_find(&history, own);
    return derived_open_checkpoint(&history, history_find(&history, own), derived);
}

int pending_open_checkpoint(const struct state *state, struct run *run, const char *name)
{
    AUTO_RUN struct run derived = RUN_CLOSED;

    if ((name ? open_checkpoint(state, run, name, &derived)
              : open_present(state, run, false, &derived)) < 0)
        return -1;
    if (derived.fd >= 0)
        replace_run(run, &derived);
    return 0;
}

int pending_list_checkpoints(const struct state *state, const struct run *run, json_t **list)
{
    AUTO_HISTORY struct history history = HISTORY_CLOSED;
    json_t *entry;
    size_t i;

    if (history_exists(run) && history_open(state, run, &history) < 0)
        return -1;
    *list = json_array();
    json_array_foreach (history_entries(&history), i, entry)
        if (checkpoint_number(entry))
            json_array_append(*list, entry);
    return 0;
}

json_int_t pending_latest_change(const struct run *run)
{
    json_auto_t *index = history_peek_index(run);
    const json_t *entries = json_object_get(index, "entries");

    for (size_t i = json_array_size(entries); i-- > 0;) {
        const json_t *entry = json_array_get(entries, i);

        if (checkpoint_number(entry) && !summary_is_empty(json_object_get(entry, "summary")))
            return checkpoint_number(entry);
    }
    return 0;
}

int pending_count(const struct state *state, struct run *run, size_t *count)
{
    AUTO_RUN struct run derived = RUN_CLOSED;

    *count = 0;
    if (!run->end && !history_exists(run) && !workspace_is_touched(run))
        return 0;
    if (open_present(state, run, false, &derived) < 0)
        return -1;
    return review_pending(derived.fd >= 0 ? &derived : run, count);
}

/* Diff */

/* Leaves `applied` closed if nothing of a live run is in the user's folder. */
static int open_applied(const struct state *state, const struct run *run, struct run *applied)
{
    AUTO_HISTORY struct history history = HISTORY_CLOSED;

    if (!is_live(run) || !history_exists(run))
        return 0;
    if (history_open(state, run, &history) < 0)
        return -1;
    if (follow_own_changes(&history, false) < 0)
        return -1;
    return index_number(&history, "applied_ns") ? derived_open_applied(&history, applied) : 0;
}

static int open_direct(const struct state *state, const struct run *run, struct run *derived)
{
    AUTO_HISTORY struct history history = HISTORY_CLOSED;
    AUTO_FREE char *name = xformat("direct-%d", getpid());
    AUTO_PLAN struct plan plan = {0};

    if (!plan_exists(run->fd))
        return 0;
    if (history_open(state, run, &history) < 0)
        return -1;
    if (plan_read(run->fd, &plan) < 0)
        return errno == ENOENT ? 0 : -1;
    return derived_make(&history, name, (struct capture_request){.plan = &plan}, derived);
}

int pending_diff(const struct state *state, struct run *run, const struct diff_options *options,
                 FILE *out)
{
    AUTO_RUN struct run derived = RUN_CLOSED, applied = RUN_CLOSED;
    struct diff_options first = *options, second = *options;
    size_t waiting = 0;

    if ((run->end || run_has_copy(run) ? open_present(state, run, !options->is_unread, &derived)
                                       : open_direct(state, run, &derived)) < 0 ||
        open_applied(state, run, &applied) < 0)
        return -1;

    const struct run *pending = derived.fd >= 0 ? &derived : run;
    second.name = run->id;
    second.is_live = is_live(run);
    if (applied.fd < 0 || !changeset_exists(&applied))
        return review_diff(state, pending, &second, out);
    first.is_last = first.ends_in_digest = false;
    first.heading = "already in your folder";
    second.heading = "waiting for `motte apply`";
    if (review_pending(pending, &waiting) < 0 || review_diff(state, &applied, &first, out) < 0)
        return -1;
    return waiting ? review_diff(state, pending, &second, out) : 0;
}

/* Apply and undo */

/* The bases follow what an apply, or an undo, has just made of a checkpoint's changes. */
static int follow(struct history *history, const struct run *derived, bool is_undo)
{
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    AUTO_CHANGES struct changes from = {0}, to = {0};

    if (changeset_open(derived, &set) < 0 || history_load(history) < 0 ||
        derived_read_snapshots(history, derived, &from, &to) < 0 ||
        base_advance(
            history,
            is_undo ? &(struct crossing){TO_HOST, &to, &from, &set.changes, CHANGE_PENDING}
                    : &(struct crossing){TO_HOST, &from, &to, &set.changes, CHANGE_APPLIED}) < 0)
        return -1;
    if (!plan_exists(history->fd) || set.fd < 0)
        return 0;
    /* The run has ended, so its own changeset is fixed. */
    if (is_undo && history_find(history, CHECKPOINT_END))
        say_problem("the run has ended, so use `motte apply %s@" CHECKPOINT_END
                    "` to get all of its changes",
                    history->run->id);
    return is_undo ? 0 : lineage_write(history->run, &set, &set.changes);
}

static int open_whole_run(const struct state *state, const struct run *derived, struct run *run)
{
    AUTO_FREE char *id = xstrndup(derived->id, RUN_ID_LENGTH);

    return run_open(state, id, run);
}

static int apply_with(const struct history *history, const struct run *run,
                      struct apply_options options)
{
    options.has_synced = json_is_true(json_object_get(history->index, "synced"));
    return review_apply(history->state, run, &options);
}

int pending_apply_own(const struct state *state, const struct run *run,
                      const struct apply_options *options)
{
    AUTO_HISTORY struct history history = HISTORY_CLOSED;

    if (!history_exists(run))
        return review_apply(state, run, options);
    return history_open(state, run, &history) < 0 ? -1 : apply_with(&history, run, *options);
}

/* For NULL `options` it undoes. A failed apply may still have applied what was not held back. */
static int change_by_checkpoint(const struct state *state, struct run *derived,
                                const struct apply_options *options)
{
    AUTO_RUN struct run run = RUN_CLOSED;
    AUTO_HISTORY struct history history = HISTORY_CLOSED;

    if (open_whole_run(state, derived, &run) < 0 || history_open(state, &run, &history) < 0 ||
        run_lock(derived) < 0)
        return -1;
    if (options && !options->name && is_live(&run) && !run.end && strchr(derived->id, '+'))
        return fail("run %s is live, so its later work would cross again at once; use `motte "
                    "rewind` to go back",
                    run.id);

    size_t applies = applied_count(derived);
    int result = options ? apply_with(&history, derived, *options) : review_undo(state, derived);
    AUTO_FREE char *error = result < 0 ? xstrdup(error_text()) : NULL;
    if (applied_count(derived) != applies && follow(&history, derived, !options) < 0)
        return -1;
    return error ? fail("%s", error) : 0;
}

/* Leaves `shown` closed if no diff was shown. */
static int open_shown(const struct state *state, const struct run *run, struct run *shown)
{
    AUTO_HISTORY struct history history = HISTORY_CLOSED;

    if (history_open(state, run, &history) < 0)
        return -1;

    const char *name = json_word(history.index, "shown");
    return *name ? derived_open_named(&history, name, shown) : 0;
}

static bool has_more(const struct state *state, struct run *run, const struct run *shown)
{
    size_t left = 0, pending = 0;

    return review_pending(shown, &left) == 0 && pending_count(state, run, &pending) == 0 &&
           pending > left;
}

static int refuse_unseen(const struct run *run)
{
    return fail("what is pending in run %s is newer than the last diff; read `motte diff %s` again",
                run->id, run->id);
}

static int apply_shown(const struct state *state, struct run *run, struct run *shown,
                       const struct apply_options *options)
{
    size_t count = 0;

    if (review_pending(shown, &count) == 0 && !count && !options->ignored &&
        !options->paths.count && has_more(state, run, shown))
        return refuse_unseen(run);
    if (change_by_checkpoint(state, shown, options) < 0)
        return -1;
    if (has_more(state, run, shown))
        say("the box has made more changes since the last diff; `motte diff %s` shows them",
            run->id);
    return 0;
}

static bool have_same_changes(const struct run *one, const struct run *other)
{
    AUTO_CHANGESET struct changeset first = CHANGESET_CLOSED, second = CHANGESET_CLOSED;

    if (changeset_open(one, &first) < 0 || changeset_open(other, &second) < 0)
        return false;
    CHANGES_FOREACH (change, &second.changes) {
        const struct change *shown = changes_find(&first.changes, change->tree, change->path);

        if (!change_is_noop(change) && !(shown && node_equal(&shown->after, &change->after)))
            return false;
    }
    return true;
}

static int apply_while_running(const struct state *state, struct run *run,
                               const struct apply_options *given)
{
    AUTO_RUN struct run shown = RUN_CLOSED, present = RUN_CLOSED;
    struct apply_options options = *given;

    options.name = run->id;
    if (!options.digest && open_shown(state, run, &shown) < 0)
        return -1;
    if (shown.fd >= 0 && !is_live(run))
        return apply_shown(state, run, &shown, &options);
    if (open_present(state, run, false, &present) < 0)
        return -1;
    if (present.fd < 0)
        return run_lock(run) < 0 ? -1 : pending_apply_own(state, run, given);
    /* An earlier moment of a live run would undo what has crossed since. */
    if (shown.fd >= 0 && !have_same_changes(&shown, &present))
        return refuse_unseen(run);
    options.is_last &= shown.fd < 0;
    return change_by_checkpoint(state, &present, &options);
}

int pending_apply(const struct state *state, struct run *run, const struct apply_options *options)
{
    if (run_derived_name(run))
        return change_by_checkpoint(state, run, options);
    if (run->end)
        return run_lock(run) < 0 ? -1 : pending_apply_own(state, run, options);
    if (!run_has_copy(run))
        return fail("run %s has `inputs: %s`, so it has no changes to apply", run->id,
                    json_word(run->info, "inputs"));
    return apply_while_running(state, run, options);
}

/* When a live run last changed the user's folder, or 0 if that has been undone. */
static int64_t live_time(const struct state *state, const struct run *run)
{
    AUTO_HISTORY struct history history = HISTORY_CLOSED;

    return is_live(run) && history_exists(run) && history_open(state, run, &history) == 0 &&
                   follow_own_changes(&history, false) == 0
               ? index_number(&history, "applied_ns")
               : 0;
}

/*
 * Returns the time of the run's latest apply, or 0. If that was of a checkpoint, it gives its id.
 * Unless `number` is 0, only the applies of that checkpoint count.
 */
static int64_t find_latest(const struct state *state, const struct run *run, json_int_t number,
                           char **id)
{
    int64_t latest = number ? 0 : applied_time(run);
    AUTO_STRV struct strv ids = {0};

    derived_list(run, &ids);
    STRV_FOREACH (each, &ids) {
        AUTO_RUN struct run derived = RUN_CLOSED;
        int64_t time = run_open(state, each, &derived) == 0 ? applied_time(&derived) : 0;

        if (time > latest && (!number || strtoll(run_derived_name(&derived), NULL, 10) == number)) {
            latest = time;
            free(*id);
            *id = xstrdup(each);
        }
    }
    return latest;
}

/* No sync follows the undo of a run that has ended, so the bases go back here. */
static int follow_undo(struct history *history, const struct run *undo)
{
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    AUTO_CHANGES struct changes after = {0}, before = {0};

    if (changeset_open(undo, &set) < 0 || history_load(history) < 0)
        return -1;
    snapshot_update(&after, &history->now.of[SNAPSHOT_AFTER]);
    snapshot_update(&before, &history->now.of[SNAPSHOT_BEFORE]);
    return base_advance(history,
                        &(struct crossing){TO_HOST, &after, &before, &set.changes, CHANGE_PENDING});
}

/* The undo of a live run includes the applies that were made up to this time. */
static int64_t live_until(const struct state *state, const struct run *run)
{
    AUTO_HISTORY struct history history = HISTORY_CLOSED;
    const json_t *end = run->end && history_open(state, run, &history) == 0
                            ? history_find(&history, CHECKPOINT_END)
                            : NULL;

    return end ? json_integer_value(json_object_get(end, "time_ns")) : INT64_MAX;
}

static int undo_live(const struct state *state, struct run *run, bool keeps_both)
{
    AUTO_HISTORY struct history history = HISTORY_CLOSED;
    AUTO_RUN struct run undo = RUN_CLOSED;
    AUTO_STRV struct strv entangled = {0}, files = {0};

    if (history_open(state, run, &history) < 0 || follow_own_changes(&history, false) < 0)
        return -1;
    applied_list_entangled(&history, true, &entangled);
    applied_list_entangled(&history, false, &files);

    AUTO_FREE char *names = name_some(&entangled);
    if (entangled.count && !keeps_both)
        return fail("nothing was undone, because you and the box changed %s by turns; `motte undo "
                    "%s --merge` "
                    "leaves that as it is, and takes back the rest",
                    names, run->id);
    if (derived_open_undo(&history, &undo) < 0 || run_lock(&undo) < 0 ||
        review_undo_live(state, &undo, run->id, keeps_both, &files) < 0)
        return -1;
    if (entangled.count)
        say_problem("some of the box's work stays in %s, which you and the box changed by turns",
                    names);
    if (run->end && follow_undo(&history, &undo) < 0)
        return -1;
    return applied_forget(&history);
}

static int undo_own(const struct state *state, struct run *run)
{
    AUTO_HISTORY struct history history = HISTORY_CLOSED;

    if (run_lock(run) < 0 ||
        (history_exists(run) &&
         (history_open(state, run, &history) < 0 || follow_own_changes(&history, false) < 0)) ||
        review_undo(state, run) < 0)
        return -1;
    return history.fd < 0 ? 0 : follow_own_changes(&history, true);
}

int pending_undo(const struct state *state, struct run *named, bool keeps_both)
{
    AUTO_RUN struct run run = RUN_CLOSED, derived = RUN_CLOSED;
    json_int_t number = strtoll(run_derived_name(named) ?: "0", NULL, 10);
    AUTO_FREE char *id = NULL;

    if (open_whole_run(state, named, &run) < 0)
        return -1;

    int64_t latest = find_latest(state, &run, number, &id);
    if (!number && is_live(&run) && latest <= live_until(state, &run))
        free(take(&id));
    if (!number && (!id || keeps_both) && live_time(state, &run))
        return undo_live(state, &run, keeps_both);
    if (keeps_both && !is_live(&run))
        return fail("--merge is for taking back a run with `inputs: live`");
    if (id)
        return run_open(state, id, &derived) < 0 ? -1 : change_by_checkpoint(state, &derived, NULL);
    if (number || !run.end)
        return fail("run %s has no apply to undo", named->id);
    return undo_own(state, &run);
}

int64_t pending_applied_time(const struct state *state, const struct run *run)
{
    AUTO_FREE char *unused = NULL;

    return is_live(run) ? live_time(state, run) ?: applied_time(run)
                        : find_latest(state, run, 0, &unused);
}

int pending_find_applied(const struct state *state, const char *workspace, struct run *run)
{
    AUTO_STRV struct strv ids = {0};
    const char *found = NULL;
    int64_t latest = 0;

    if (workspace_recover(state, workspace) < 0 || run_list(state, &ids) < 0)
        return -1;
    STRV_FOREACH (id, &ids) {
        AUTO_RUN struct run other = RUN_CLOSED;

        if (run_open(state, id, &other) < 0 || !text_is(other.workspace, workspace))
            continue;

        int64_t time = pending_applied_time(state, &other);
        if (time > latest) {
            latest = time;
            found = id;
        }
    }
    return found ? run_open(state, found, run) : fail("there is no apply to undo in %s", workspace);
}

int pending_discard(const struct state *state, const struct run *run)
{
    AUTO_HISTORY struct history history = HISTORY_CLOSED;
    AUTO_FREE char *applied = NULL;

    if (review_discard(state, run) < 0)
        return -1;
    find_latest(state, run, 0, &applied);
    if (applied || (history_exists(run) && history_open(state, run, &history) == 0 &&
                    index_number(&history, "applied_ns")))
        return 0;
    return remove_tree(run->fd, RUN_CHECKPOINTS) < 0
               ? fail_errno("cannot remove the checkpoints of run %s", run->id)
               : 0;
}

int pending_summary(const struct state *state, const struct run *run)
{
    AUTO_RUN struct run applied = RUN_CLOSED;

    if (open_applied(state, run, &applied) < 0 ||
        (applied.fd >= 0 && review_summary_of_live(&applied) < 0))
        return -1;
    return review_summary(run);
}
