/* Shows how far a slow copy has come: as a bar on a terminal, and elsewhere as a line at times. */
#pragma once

#include "workspace/mirror/scan.h"

struct copy_progress {
    const struct scan_scope *scope;
    const struct scan_result *copied;
    uint64_t done, total; /* entries; a total of 0 is counted when the bar first needs it */
    int64_t next_ns;
    bool has_bar, is_drawn;
};

void copy_progress_start(struct copy_progress *progress, const struct scan_scope *scope,
                         const struct scan_result *copied);

/* Call this before copying a file of this size. */
void copy_progress_show(struct copy_progress *progress, uint64_t size);

/* Erases the bar. */
void copy_progress_end(struct copy_progress *progress);
