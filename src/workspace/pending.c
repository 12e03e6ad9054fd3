#include "workspace/pending.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/apply/transaction.h"
#include "workspace/changeset/lineage.h"
#include "workspace/checkpoint/base.h"
#include "workspace/checkpoint/derived.h"
#include "workspace/review/describe.h"
#include "workspace/sync/request.h"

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

static int set_index_number(const struct history *history, const char *key, json_int_t number)
{
    json_object_set_new(history->index, key, json_integer(number));
    return history_write_index(history);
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
    }
    return run->end ? 0 : fail("run %s is starting or ending; try again in a moment", run->id);
}

static int open_number(const struct history *history, json_int_t number, struct run *derived)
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
    return shows ? set_index_number(&history, "shown", number) : 0;
}

int pending_open_checkpoint(const struct state *state, struct run *run, const char *name)
{
    AUTO_RUN struct run derived = RUN_CLOSED;

    if (name) {
        AUTO_HISTORY struct history history = HISTORY_CLOSED;

        if (!history_exists(run))
            return fail("run %s has no checkpoints", run->id);
        if (history_open(state, run, &history) < 0)
            return -1;
        if (!history_find(&history, name))
            return history_fail_to_find(&history, name);
        if (derived_open_checkpoint(&history, history_find(&history, name), &derived) < 0)
            return -1;
    } else if (open_present(state, run, false, &derived) < 0)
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
    if (applied.fd < 0 || !changeset_exists(&applied))
        return review_diff(state, pending, &second, out);
    first.is_last = false;
    first.heading = "already in your folder";
    second.heading = "waiting for `motte apply`";
    if (review_pending(pending, &waiting) < 0 || review_diff(state, &applied, &first, out) < 0)
        return -1;
    return waiting ? review_diff(state, pending, &second, out) : 0;
}

/* Apply and undo */

static json_int_t number_of(const struct run *derived)
{
    return strtoll(run_derived_name(derived), NULL, 10);
}

/* The bases follow what an apply, or an undo, has just made of a checkpoint's changes. */
static int follow(struct history *history, const struct run *derived, bool is_undo)
{
    const json_t *checkpoint = history_find_number(history, number_of(derived));
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    AUTO_SNAPSHOTS struct snapshots then = {0};
    const struct changes *base = &then.of[SNAPSHOT_BOX_BASE], *box = &then.of[SNAPSHOT_BOX];

    if (changeset_open(derived, &set) < 0)
        return -1;
    if (plan_exists(history->fd)) /* the run has ended, and its own changeset is fixed */
        return is_undo || set.fd < 0 ? 0 : lineage_write(history->run, &set, &set.changes);
    if (history_load(history) < 0 || history_read_at(history, checkpoint, &then) < 0)
        return -1;
    return base_advance(
        history, is_undo ? &(struct crossing){TO_HOST, box, base, &set.changes, CHANGE_PENDING}
                         : &(struct crossing){TO_HOST, base, box, &set.changes, CHANGE_APPLIED});
}

static int open_whole_run(const struct state *state, const struct run *derived, struct run *run)
{
    AUTO_FREE char *id = xstrndup(derived->id, RUN_ID_LENGTH);

    return run_open(state, id, run);
}

/* For NULL `options` it undoes. An apply that fails may still have applied what was not held back.
 */
static int change_by_checkpoint(const struct state *state, struct run *derived,
                                const struct apply_options *options)
{
    AUTO_RUN struct run run = RUN_CLOSED;
    AUTO_HISTORY struct history history = HISTORY_CLOSED;

    if (open_whole_run(state, derived, &run) < 0 || history_open(state, &run, &history) < 0 ||
        run_lock(derived) < 0)
        return -1;

    size_t applies = applied_count(derived);
    int result = options ? review_apply(state, derived, options) : review_undo(state, derived);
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
    return index_number(&history, "shown")
               ? open_number(&history, index_number(&history, "shown"), shown)
               : 0;
}

static bool has_more(const struct state *state, struct run *run, const struct run *shown)
{
    size_t left = 0, pending = 0;

    return review_pending(shown, &left) == 0 && pending_count(state, run, &pending) == 0 &&
           pending > left;
}

static int apply_shown(const struct state *state, struct run *run, struct run *shown,
                       const struct apply_options *options)
{
    size_t count = 0;

    if (review_pending(shown, &count) == 0 && !count && !options->ignored &&
        !options->paths.count && has_more(state, run, shown))
        return fail("all that is pending in run %s is newer than the last `motte diff`; read "
                    "`motte diff %s` again",
                    run->id, run->id);
    if (change_by_checkpoint(state, shown, options) < 0)
        return -1;
    if (has_more(state, run, shown))
        say("the box has made more changes since the last diff; `motte diff %s` shows them",
            run->id);
    return 0;
}

int pending_apply(const struct state *state, struct run *run, const struct apply_options *options)
{
    AUTO_RUN struct run derived = RUN_CLOSED;

    if (run_derived_name(run))
        return change_by_checkpoint(state, run, options);
    if (!run->end && run_has_copy(run) && open_shown(state, run, &derived) < 0)
        return -1;
    if (derived.fd >= 0)
        return apply_shown(state, run, &derived, options);
    if (open_present(state, run, false, &derived) < 0)
        return -1;
    if (derived.fd >= 0)
        return change_by_checkpoint(state, &derived, options);
    if (!run->end && !run_has_copy(run))
        return fail("run %s has `inputs: %s`, so it has no changes to apply", run->id,
                    json_word(run->info, "inputs"));
    return run_lock(run) < 0 ? -1 : review_apply(state, run, options);
}

/* When a live run last changed the user's folder, or 0 if that has been undone. */
static int64_t live_time(const struct state *state, const struct run *run)
{
    AUTO_HISTORY struct history history = HISTORY_CLOSED;

    return is_live(run) && history_exists(run) && history_open(state, run, &history) == 0
               ? index_number(&history, "applied_ns")
               : 0;
}

/* Returns the time of the run's latest apply, or 0. If that was of a checkpoint, it gives its id.
 */
static int64_t find_latest(const struct state *state, const struct run *run, char **id)
{
    int64_t latest = applied_time(run);
    AUTO_STRV struct strv ids = {0};

    derived_list(run, &ids);
    STRV_FOREACH (each, &ids) {
        AUTO_RUN struct run derived = RUN_CLOSED;
        int64_t time = run_open(state, each, &derived) == 0 ? applied_time(&derived) : 0;

        if (time > latest) {
            latest = time;
            free(*id);
            *id = xstrdup(each);
        }
    }
    return latest;
}

static void warn_of_kept_refs(const struct history *history)
{
    AUTO_STRV struct strv refs = {0};
    const char *name;
    json_t *unused;

    json_object_foreach (json_object_get(history->index, "kept_refs"), name, unused)
        strv_add(&refs, name);

    AUTO_FREE char *names = name_some(&refs);
    if (refs.count)
        say_problem(
            "the box's commits on %s stay, because you have since worked with git there; `git "
            "status` shows what was taken back, which you can commit",
            names);
}

/* What was applied after its end comes off first, since the history does not know of that. */
static int undo_live(const struct state *state, struct run *run)
{
    AUTO_HISTORY struct history history = HISTORY_CLOSED;
    AUTO_RUN struct run undo = RUN_CLOSED;
    struct apply_options options = {.sensitive = true, .ignored = true, .undoes = run->id};

    if (applied_count(run) && run_lock(run) < 0)
        return -1;
    while (applied_count(run))
        if (review_undo(state, run) < 0)
            return -1;
    if (history_open(state, run, &history) < 0 || derived_open_undo(&history, &undo) < 0 ||
        run_lock(&undo) < 0 || review_apply(state, &undo, &options) < 0)
        return -1;
    warn_of_kept_refs(&history);
    json_object_del(history.index, "kept_refs");
    return set_index_number(&history, "applied_ns", 0);
}

int pending_undo(const struct state *state, struct run *run)
{
    AUTO_RUN struct run derived = RUN_CLOSED;
    AUTO_FREE char *id = NULL;

    if (run_derived_name(run))
        return change_by_checkpoint(state, run, NULL);
    if (live_time(state, run))
        return undo_live(state, run);
    if (!is_live(run))
        find_latest(state, run, &id);
    if (id)
        return run_open(state, id, &derived) < 0 ? -1 : change_by_checkpoint(state, &derived, NULL);
    if (!run->end)
        return fail("run %s has no apply to undo", run->id);
    return run_lock(run) < 0 ? -1 : review_undo(state, run);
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
        AUTO_FREE char *unused = NULL;

        if (run_open(state, id, &other) < 0 || !text_is(other.workspace, workspace))
            continue;

        int64_t time = is_live(&other) ? applied_time(&other) ?: live_time(state, &other)
                                       : find_latest(state, &other, &unused);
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
    find_latest(state, run, &applied);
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
