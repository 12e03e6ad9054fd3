#include "supervisor/recover.h"

#include "box/limits/cgroup.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "record/kept.h"
#include "state/space.h"
#include "supervisor/conclude.h"
#include "workspace/workspace.h"

#include <sys/file.h>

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

    run_await_box(run);
    remove_cgroups(run);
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
                   : conclude_mark(run, record, end);
    /* This too is interrupted: with no head stored, nothing vouches for that last line. */
    if (text_is(last, "run.end"))
        return conclude_mark(run, record, end);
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
