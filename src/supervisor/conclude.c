#include "supervisor/conclude.h"

#include "box/beside.h"
#include "box/limits/cgroup.h"
#include "box/scratch.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "record/kept.h"
#include "state/space.h"
#include "supervisor/approvals/screenshot.h"
#include "supervisor/copy_up.h"
#include "workspace/changeset/changeset.h"
#include "workspace/workspace.h"

#include <sys/file.h>

/* The hash of a file would let a secret in it be guessed, so it stays only if there is none. */
static void check_file(const struct record *record, const struct content *content, json_t *event)
{
    struct node node = {.kind = KIND_FILE,
                        .size = (uint64_t)json_integer_value(json_object_get(event, "size"))};
    AUTO_FREE char *bytes = NULL;
    size_t length = 0;

    snprintf(node.hash.hex, sizeof node.hash.hex, "%s", json_word(event, "hash"));

    bool is_unread = node.size <= CONTENT_SHOWN_MAX &&
                     content_read(content, &node, CONTENT_SHOWN_MAX, &bytes, &length) < 0;
    bool has_secret = secret_set_finds(record_secrets(record), bytes, length) ||
                      record_finds_secret(record, event);
    if (has_secret)
        json_object_set_new(event, "has_secret", json_true());
    if (has_secret || is_unread)
        json_object_del(event, "hash");
}

static void open_content(const struct run *run, const char *name, struct content *content)
{
    AUTO_FD int folder = open_beneath(run->fd, name, O_PATH | O_DIRECTORY, 0);

    if (folder >= 0)
        content_open(folder, content);
}

/* The `file` events, less what would give one of the run's secrets away. */
static int record_files(const struct run *run, struct record *record, const json_t *changes)
{
    SCOPED(content_close) struct content pending = CONTENT_CLOSED, applied = CONTENT_CLOSED;
    bool has_secrets = secret_set_has_any(record_secrets(record));
    size_t count = json_array_size(changes);

    /* The secrets of a killed run went with it, so nothing can tell which names hold one. */
    if (count && !has_secrets && json_object_get(run->info, "has_secrets"))
        return record_add(record, SOURCE_SUPERVISOR, "file",
                          json_pack("{sI}", "omitted", (json_int_t)count));
    if (count && has_secrets) {
        open_content(run, CHANGESET_DIR, &pending);
        open_content(run, RUN_CHECKPOINTS, &applied);
    }
    for (size_t i = 0; i < count; i++) {
        json_t *event = json_copy(json_array_get(changes, i));

        if (has_secrets)
            check_file(record, json_object_get(event, "applied") ? &applied : &pending, event);
        if (record_add(record, SOURCE_SUPERVISOR, "file", event) < 0)
            return -1;
    }
    return 0;
}

/* `record` may be NULL. */
static int mark_ended(struct run *run, const struct record *record, const json_t *end)
{
    json_auto_t *mark = json_pack("{sO? sO? sO*}", "status", json_object_get(end, "status"),
                                  "limit", json_object_get(end, "limit"), "interrupted",
                                  json_object_get(end, "interrupted"));

    /* The watchdogs are removing the scratch space already, unless they were killed. */
    run_wait_for_box(run);
    if (scratch_remove_all(run) < 0)
        say_error();
    if (record) {
        json_object_set_new(mark, "head", json_string(record_head(record).hex));
        json_object_set_new(mark, "events", json_integer((json_int_t)record_count(record)));
    }
    return run_finish(run, mark);
}

int conclude(const struct state *state, struct run *run, struct record *record, json_t *end,
             json_t **changes)
{
    json_auto_t *fields = end;

    reserve_release_if_needed(state->fd);
    screenshots_remove_files(run);
    beside_report_left_out(run);
    copy_up_roll_back(run);
    if (workspace_finalize(state, run, changes) < 0)
        return fail_context("run %s has ended, but its changes are not collected yet (the next "
                            "motte command tries again)",
                            run->id);
    if (record && (record_files(run, record, *changes) < 0 ||
                   record_add(record, SOURCE_SUPERVISOR, "run.end", json_incref(fields)) < 0))
        return -1;
    return mark_ended(run, record, fields);
}

/* Recovery */

/* The watchdog does this, unless it was killed too. */
static void remove_cgroups(const struct run *run)
{
    AUTO_STRV struct strv cgroups = {0};

    json_to_strv(json_object_get(run->info, "cgroups"), &cgroups);
    STRV_FOREACH (path, &cgroups)
        cgroup_remove(&(struct cgroup){.dirs = {path}});
}

static int recover_locked(const struct state *state, struct run *run)
{
    SCOPED(record_close) struct record *record = NULL;
    json_auto_t *end = json_pack("{sn sb}", "status", "interrupted", true), *changes = NULL;

    run_wait_for_box(run);
    remove_cgroups(run);
    (void)scratch_remove_all(run); /* it may be what fills the disk; mark_ended reports a failure */
    reserve_release_if_needed(state->fd);
    /* The changes matter more than a record that was tampered with, which verify will show. */
    if (record_resume(run->fd, &record) < 0)
        say_problem("run %s: %s", run->id, error_text());

    const char *last = record ? json_word(record_last(record), "type") : "?";
    /* Before `inputs` nothing has run, and the copy may be only half set up. */
    if (text_is(last, "") || text_is(last, "run.start"))
        return workspace_abandon(state, run) < 0 ||
                       record_add(record, SOURCE_SUPERVISOR, "run.end", json_incref(end)) < 0
                   ? -1
                   : mark_ended(run, record, end);
    /* This too is interrupted: with no head stored, nothing verifies that last line. */
    if (text_is(last, "run.end"))
        return mark_ended(run, record, end);
    if (record && kept_take_rest(&(struct kept_store){run->fd, record}, true) < 0)
        return -1;
    return conclude(state, run, record, json_incref(end), &changes);
}

int run_recover(const struct state *state, struct run *run)
{
    if (run->end)
        return workspace_recover(state, run->workspace);
    if (run_lock(run) < 0)
        return errno == EWOULDBLOCK ? 0 : -1;

    int result = run->end ? 0 : recover_locked(state, run);
    flock(run->fd, LOCK_UN);
    return result;
}
