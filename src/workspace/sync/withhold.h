/*
 * What a sync keeps from the box, besides what a scan never visits. Saving a hidden file puts its
 * text under other names for a while: a backup, a swap file, or a temporary file that then replaces
 * it. And a hidden file or folder may be renamed.
 */
#pragma once

#include "workspace/sync/sides.h"

/* Leaves an item out of the host's snapshot, with all that lies beneath it. */
void withhold(struct change *item);

/*
 * Withholds the new items that may be one of the absolute `hidden` paths under another name. If
 * one is withheld only until it has lasted a moment, its folder is noted for another scan.
 */
void withhold_strays(struct sides *sides, const struct strv *hidden, struct changes *snapshot);
