/* The place in a tree where one change is being written. These give -1 and errno. */
#pragma once

#include "workspace/merge.h"

struct writer {
    const struct merge *merge;
    size_t tree;
    int root;
    enum { FLUSH_NOTHING, FLUSH_EACH, FLUSH_ALL } flush; /* nothing, in a box's copy */
};

struct site {
    const struct writer *writer;
    const struct change *change;
    int dir; /* the folder that it happens in */
    struct stat folder;
    struct step *step;
    const char *name;
    char draft[48]; /* the same name on every try, so that the next one can clear it away */
    bool is_unlocked;
};

#define AUTO_SITE SCOPED(site_leave)

/* Opens the folder, makes it if it is missing, and keeps it writable until site_leave. */
int site_enter(struct site *site);
void site_leave(struct site *site);

/* Looks once more, just before the old file goes. `status` is all zero if nothing is there. */
bool site_is_as_judged(const struct site *site, struct stat *status);

/* What root makes belongs to whoever owns its place. Others can at most keep a file's group. */
int own_like(int dir, const char *name, const struct stat *like);
int own_like_folder(int dir, const char *name, const struct stat *folder);
