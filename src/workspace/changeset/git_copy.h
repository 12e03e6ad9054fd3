/*
 * A copy of a git folder for git to read: its refs, HEAD, index and stash, with a config that motte
 * writes. It holds nothing else of the box's, so nothing that the box wrote can control git.
 */
#pragma once

#include "workspace/changeset/changeset.h"

/* Which state the raw changes to that folder are to have in the copy. */
enum git_copy_side { COPY_UNCHANGED, COPY_BEFORE, COPY_AFTER };

struct git_copy {
    const struct changeset *set;
    size_t checkout;
    const char *lower; /* the tree that holds what did not change; or NULL */
    enum git_copy_side side;
    const char
        *target;       /* absolute, in the changeset. A worktree's belongs at MAIN/worktrees/NAME */
    bool is_refs_only; /* without the index and the objects */
};

/* The only objects in the copy are those among the changes. */
int git_copy_make(const struct git_copy *copy);
