/* The unpacker's only way to write: entries go beneath one root, whatever their names say. */
#pragma once

#include "lib/base/json.h"

#include <stdint.h>
#include <sys/stat.h>

struct tree {
    int root;
    json_t *fresh; /* while a layer is added: the paths that it has made, as keys; else NULL */
    uint64_t bytes, entries;
};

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

/* Adds to a count of bytes, and fails past the limit. */
int count_bytes(uint64_t *total, uint64_t more);

#define SAVE_AGAIN "; save the image again"
