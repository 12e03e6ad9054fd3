#include "supervisor/conclude.h"

#include "box/beside.h"
#include "lib/base/error.h"
#include "state/space.h"
#include "supervisor/approvals/screenshot.h"
#include "supervisor/copy_up.h"
#include "supervisor/file_events.h"
#include "workspace/workspace.h"

int conclude_mark(struct run *run, const struct record *record, const json_t *end)
{
    json_auto_t *mark = json_pack("{sO? sO? sO*}", "status", json_object_get(end, "status"),
                                  "limit", json_object_get(end, "limit"), "interrupted",
                                  json_object_get(end, "interrupted"));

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
    screenshots_withdraw_all(run);
    beside_tell_left_out(run);
    copy_up_roll_back(run);
    if (workspace_finalize(state, run, changes) < 0)
        return fail_context("run %s has ended, but its changes are not collected yet (the next "
                            "motte command tries again)",
                            run->id);
    if (record && (file_events_record(run, record, *changes) < 0 ||
                   record_add(record, SOURCE_SUPERVISOR, "run.end", json_incref(fields)) < 0))
        return -1;
    return conclude_mark(run, record, fields);
}
