#include "run/conclude.h"

#include "audit/kept.h"
#include "base/error.h"
#include "box/beside.h"
#include "run/lifts.h"
#include "state/space.h"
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
    if (record && kept_take_rest(run->fd, record) < 0)
        return -1;
    beside_tell_left_out(run);
    lifts_take_back(run);
    if (workspace_seal(state, run, changes) < 0)
        return fail_context("run %s has ended, but its changes are not collected yet (the next "
                            "motte command tries again)",
                            run->id);
    for (size_t i = 0; record && i < json_array_size(*changes); i++)
        if (record_add(record, SOURCE_SUPERVISOR, "file",
                       json_incref(json_array_get(*changes, i))) < 0)
            return -1;
    if (record && record_add(record, SOURCE_SUPERVISOR, "run.end", json_incref(fields)) < 0)
        return -1;
    return conclude_mark(run, record, fields);
}
