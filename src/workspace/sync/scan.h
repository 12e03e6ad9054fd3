/*
 * Bringing a side's snapshot up to date. Each scan runs in a child, which stores the new contents
 * and sends back only the items that differ. A file with a known signature costs one stat.
 */
#pragma once

#include "workspace/sync/sides.h"

enum {
    SCAN_STEADY, /* the files had that state at one moment */
    SCAN_CHANGING,
};

/* Returns one of those, or -1. The child is confined, since all that it reads is the box's. */
int scan_box(struct sides *sides, enum scan_extent extent);

/*
 * The user's folder, as a new box would get it. Whatever the box must not get is left out. It also
 * adds to the plan the secrets and the sensitive links that have appeared.
 */
int scan_host(struct sides *sides, enum scan_extent extent);

/* For those two. */
struct scan_pass {
    struct sides *sides;
    const json_t *changed; /* as watch_begin_scan gives it */
    /* These are for the scan to fill in. Both lists are sorted. */
    struct changes fresh;   /* the new snapshot, but for what lies beneath `skipped` */
    struct changes skipped; /* folders */
    json_t *report;
};

/* Updates the side's snapshot. Gives the items that differed, and the report. */
int scan_in_child(struct sides *sides, struct side_state *side, enum scan_extent extent,
                  int (*scan)(struct scan_pass *pass), struct changes *updates, json_t **report);
