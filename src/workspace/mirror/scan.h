/*
 * Scanning a folder of the host: a walk (lib/base/walk.h) that visits only what a box may see,
 * which is the files, folders and links that are not hidden or kept out for their secrets. Files
 * may come and go while it runs.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/base/walk.h"
#include "workspace/changeset/node.h"
#include "workspace/hide.h"

struct secret_scan;

struct scan_scope {
    const char *root;                 /* absolute, with no link in it */
    struct hide *hide;                /* or NULL */
    const json_t *skipped;            /* an object whose keys are absolute paths to skip; or NULL */
    const struct strv *empty_folders; /* absolute paths of folders to take as empty; or NULL */
    struct stat state;                /* the state folder, which is skipped under any name */
    const int *opened; /* what to take for the root, in place of the host's; or NULL */
    struct secret_scan *secret_scan; /* checks each file for secrets; or NULL */
    bool lists_hidden; /* the box gets the folder itself, so what cannot be searched is hidden */
    struct thread_pool
        *pool; /* reads ahead, so an entry's status may be some seconds old; or NULL */
};

/* What a scan found. */
struct scan_result {
    struct hash hash; /* these three are for the visitor to fill in */
    uint64_t files, bytes;
    uint64_t hidden, unreadable;
    struct strv masked, links; /* absolute */
};

#define AUTO_SCAN_RESULT SCOPED(scan_result_free)

struct scan_entry {
    int dir;
    const char *name;     /* in `dir` */
    const char *path;     /* beneath the root, which is "" */
    const char *absolute; /* the two joined */
    int depth;            /* the root's is 0 */
    struct stat status;
    bool is_git_folder, is_in_git_folder; /* the second: directly in one, not deeper */
    const char *text; /* the text that the box gets in place of the file's bytes; or NULL */
};

/* Both functions return what a walk_callback does. */
struct scan_visitor {
    int (*visit)(void *context, const struct scan_entry *entry);
    int (*leave)(void *context, const struct scan_entry *folder); /* or NULL */
    void *context;
};

int scan_tree(const struct scan_scope *scope, const struct scan_visitor *visitor,
              struct scan_result *scanned);
void scan_result_free(struct scan_result *scanned);

/* For a visitor that could not open an entry: counts it, unless errno says that it is gone. */
void scan_count_unreadable(struct scan_result *scanned);
