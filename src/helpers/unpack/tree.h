/* The unpacker's only way to write: entries go beneath one root, whatever their names say. */
#pragma once

#include "lib/base/json.h"

#include <stdint.h>
#include <sys/stat.h>

struct tree {
    int root;
    json_t *fresh;   /* while a layer is added: the paths that it has made, as keys; else NULL */
    bool is_overlay; /* the root is one layer alone, so whiteouts are kept, in overlayfs's form */
    uint64_t bytes, entries;
    /* For a COPY: */
    bool merges;        /* a folder that is there stays as it is, also behind a link */
    const char *folder; /* in which each name starts; or NULL for the root */
    const char *mode;   /* as chmod takes it; or NULL to leave each entry its own */
};

static inline bool tree_is_layer(const struct tree *tree)
{
    return tree->fresh || tree->is_overlay;
}

struct tree_entry {
    const char *name;
    mode_t mode;
    const char *target;    /* of a symbolic link */
    const char *hard_link; /* the entry that this is a hard link to */
    uint64_t size;
    struct timespec modified;
};

/* For a regular file, *file is open for its content and goes to tree_close; else it is -1. */
int tree_add(struct tree *tree, const struct tree_entry *entry, int *file);
int tree_close(const struct tree_entry *entry, int *file);

/* The mode that a file or folder gets. Its owner must be able to read it, and later to remove it.
 */
mode_t tree_mode(mode_t given);

/* The first path of a file that has several, or NULL. `seen` is an object in which to note them. */
const char *tree_hard_link(json_t *seen, const char *path, const struct stat *status);

/* These add to a count, and fail past the limit. */
int count_entry(struct tree *tree);
extern uint64_t unpacked_bytes_max;
int count_bytes(uint64_t *total, uint64_t more);

#define SAVE_AGAIN "; save the image again"
