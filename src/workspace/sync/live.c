/* The outward half of a live run: applying the box's changes while nobody is there to ask. */
#include "lib/base/alloc.h"
#include "workspace/checkpoint/base.h"
#include "workspace/checkpoint/derived.h"
#include "workspace/review/review.h"
#include "workspace/sync/sides.h"

int sides_apply_live(struct sides *sides)
{
    struct history *history = &sides->history;
    const struct changes *base = &history->now.of[SNAPSHOT_BOX_BASE], *box = &sides->box.snapshot;
    AUTO_CHANGES struct changes pending = {0};
    AUTO_RUN struct run derived = RUN_CLOSED;
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;

    strv_free(&sides->waiting);
    snapshot_compare(base, box, ONLY_DIFFERENCES, &pending);
    if (!pending.count)
        return 0;

    struct capture_request request = {
        .plan = &sides->plan, .from = base, .to = box, .purpose = FOR_LIVE, .hide = &sides->hide};
    if (derived_make(history, "live", request, &derived) < 0 ||
        changeset_open(&derived, &set) < 0 ||
        (set.fd >= 0 && review_apply_live(history->state, &derived, &set, &sides->waiting) < 0) ||
        base_advance(history,
                     &(struct crossing){TO_HOST, base, box, &set.changes, CHANGE_APPLIED}) < 0)
        return -1;
    sides_note_written(sides, &sides->host, &set.changes);
    return derived_remove(history, "live");
}
