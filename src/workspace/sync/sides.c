#include "workspace/sync/sides.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/freeze.h"
#include "workspace/checkpoint/summary.h"
#include "workspace/checkpoint/thin.h"
#include "workspace/sync/scan.h"

enum { SCAN_TRIES = 40, SCAN_RETRY_US = 25 * 1000, THIN_AFTER_BYTES = 64 << 20 };

int sides_scan_box(struct sides *sides, enum scan_extent extent)
{
    int result = extent == SCAN_CHANGED ? scan_box(sides, SCAN_CHANGED) : SCAN_CHANGING;

    if (result == SCAN_CHANGING)
        result = scan_box(sides, SCAN_WHOLE);
    for (int tries = 1; result > SCAN_STEADY && tries < SCAN_TRIES; tries++) {
        if (tries > 1)
            usleep(SCAN_RETRY_US);

        /* Without a pause, a later pass may still find it steady. */
        AUTO_THAW pid_t freezer = freeze_descendants(sides->server->init);
        result = scan_box(sides, SCAN_WHOLE);
    }
    if (result > SCAN_STEADY)
        return fail("the box's files kept changing while it was paused; a tool may be at work, so "
                    "try again");
    return result;
}

static int check_name(const struct history *history, const char *name)
{
    const json_t *entry;
    size_t i, named = 0;

    json_array_foreach (history_entries(history), i, entry)
        named += json_object_get(entry, "name") != NULL;
    if (history_find(history, name))
        return fail("run %s already has a checkpoint called '%s'", history->run->id, name);
    if (text_is(name, CHECKPOINT_END))
        return fail("the name '" CHECKPOINT_END "' is kept for the run's last checkpoint");
    if (named >= CHECKPOINTS_NAMED_MAX)
        return fail("run %s has %d named checkpoints, which is the maximum; leave out the name",
                    history->run->id, CHECKPOINTS_NAMED_MAX);
    return 0;
}

int sides_thin(struct sides *sides)
{
    if (thin_by_count(&sides->history) < 0)
        return -1;
    if (sides->stored < THIN_AFTER_BYTES)
        return 0;
    sides->stored = 0;
    return thin_by_size(&sides->history, (const struct changes *const[]){&sides->box.snapshot,
                                                                         &sides->host.snapshot});
}

json_int_t sides_checkpoint(struct sides *sides, const char *reason, const char *name)
{
    struct history *history = &sides->history;
    const json_t *entries = history_entries(history);
    json_int_t last = checkpoint_number(json_array_get(entries, json_array_size(entries) - 1));
    AUTO_SNAPSHOTS struct snapshots changes = {0};
    struct changes *box = &changes.of[SNAPSHOT_BOX];

    if (name && !text_is(reason, CHECKPOINT_END) && check_name(history, name) < 0)
        return -1;
    snapshot_compare(&history->now.of[SNAPSHOT_BOX], &sides->box.snapshot, ONLY_DIFFERENCES, box);
    if (last && !name && !box->count)
        return last;

    json_auto_t *entry = json_pack("{ss sI ss ss* so}", "time", clock_stamp().text, "time_ns",
                                   (json_int_t)file_time_now(), "reason", reason, "name", name,
                                   "summary", summary_of_changes(box));
    if (history_append(history, &changes, json_incref(entry)) < 0)
        return -1;
    return checkpoint_number(entry);
}

void sides_note_written(const struct sides *sides, struct side_state *side,
                        const struct changes *changes)
{
    CHANGES_FOREACH (change, changes) {
        AUTO_FREE char *path = path_join(sides->plan.trees[change->tree].path, change->path);
        AUTO_FREE char *folder = path_parent(path);

        if (!change_is_noop(change) && change->state == CHANGE_APPLIED)
            watch_note_change(&side->watch, folder);
    }
}
