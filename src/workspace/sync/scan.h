/*
 * Bringing a side's snapshot up to date. Each scan runs in a child, which stores the new contents
 * and sends back only the items that differ. A file with a known signature costs one stat.
 */
#pragma once

#include "workspace/sync/sides.h"

enum {
    SCAN_STEADY, /* two passes agreed, so the files had that state at one moment */
    SCAN_CHANGING,
};

/* Returns one of those, or -1. The child is confined, since all that it reads is the box's. */
int scan_box(struct sides *sides);

/*
 * The user's folder, as a new box would get it. Whatever the box must not get is left out. It also
 * adds to the plan the secrets and the sensitive links that have appeared.
 */
int scan_host(struct sides *sides);

/* For those two: `scan` fills the new snapshot, and may add fields to `report`. */
typedef int scan_function(struct sides *sides, struct changes *fresh, json_t *report);

/* Gives the items that differed, and the report. */
int scan_in_child(struct sides *sides, struct side_state *side, scan_function *scan,
                  struct changes *updates, json_t **report);
