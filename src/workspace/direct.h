/* Scanning what a box gets in place: a `direct` or `read_only` workspace, and granted folders. */
#pragma once

#include "workspace/changeset/change.h"
#include "workspace/mirror/scan.h"

/* Scans a tree by stat alone. Unless `listing` is NULL, it writes that file for direct_compare. */
int direct_scan(const struct scan_scope *scope, int dir, const char *listing,
                struct scan_result *scanned);

/* Adds the differences between a tree and its listing. */
int direct_compare(const struct scan_scope *scope, int dir, const char *listing, size_t tree,
                   struct changes *changes);

/* If scope->root is a folder, passes each file beneath it to the scan for secrets. */
int direct_scan_for_secrets(const struct scan_scope *scope);

/* Adds the hidden paths at and beneath scope->root, which may be a file. */
int direct_find_hidden(const struct scan_scope *scope, struct strv *masked);
