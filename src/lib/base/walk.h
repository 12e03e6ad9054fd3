/*
 * Walking a tree of files that someone else may have written, and may still be changing.
 *
 * The walk goes by descriptor, one name at a time. It follows no link, opens nothing but folders
 * and stops at a fixed depth. The names in a folder come in the order of their bytes, so the whole
 * walk is in the order of path_compare.
 */
#pragma once

#include "lib/base/strv.h"

#include <sys/stat.h>

struct thread_pool;

struct walk_entry {
    int dir;            /* the folder that holds it; below the top, an O_PATH descriptor */
    const char *name;   /* in `dir` */
    const char *path;   /* the path that was given for the top, joined with the names since */
    int depth;          /* 0 for the top */
    struct stat status; /* of the link itself, if it is one; zeroes if it could not be read */
    struct strv names;  /* of a folder's children, from `listed` on */
};

/* A callback returns 0 to go on, WALK_SKIP to stay out of a folder, or -1 to end the walk. */
enum { WALK_SKIP = 1 };

typedef int walk_callback(void *context, const struct walk_entry *entry);

struct walk {
    walk_callback *enter; /* for every entry, and for a folder before it is opened */
    void *context;
    int depth_max; /* a folder at this depth is not opened, and gives the error ENAMETOOLONG */

    /* The rest are optional. */
    walk_callback *listed; /* for a folder, once its names are known */
    walk_callback *leave;  /* for a folder, after its children */
    walk_callback *error;  /* with errno, if a stat, open or listing fails; else that is ignored */
    bool stays_on_mount;   /* a mount point is not opened, and gives the error EXDEV */

    /*
     * With a pool, folders are listed and their children's statuses are read some time before the
     * callbacks get them. The order stays the same, and only the caller's thread runs callbacks.
     */
    struct thread_pool *pool;
    walk_callback *before_reading; /* for a folder, out of order: WALK_SKIP leaves it to `enter` */
};

/* Walks `name` in `dir`, which may be a file. Returns -1 if a callback did, and otherwise 0. */
int walk_at(const struct walk *walk, int dir, const char *name, const char *path);
