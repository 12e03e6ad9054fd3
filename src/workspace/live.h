/* Scanning what a box gets in place: a `live` or `read_only` workspace, and granted folders. */
#pragma once

#include "workspace/changeset/change.h"
#include "workspace/mirror/scan.h"
#include "workspace/plan.h"

/* Scans a tree by stat alone. Unless `listing` is NULL, it writes that file for live_compare. */
int live_scan(const struct scan_scope *scope, int dir, const char *listing,
              struct scan_result *scanned);

/* Adds the differences between a tree and its listing. */
int live_compare(const struct scan_scope *scope, int dir, const char *listing, size_t tree,
                 struct changes *changes);

/* Adds the topmost sensitive paths that the tree now has. */
int live_find_sensitive(const struct scan_scope *scope, const struct plan *plan, size_t tree,
                        struct strv *paths);

/* If scope->root is a folder, passes each file beneath it to the scan for secrets. */
int live_scan_for_secrets(const struct scan_scope *scope);

/* Adds the hidden paths at and beneath scope->root, which may be a file. */
int live_find_hidden(const struct scan_scope *scope, struct strv *masked);
