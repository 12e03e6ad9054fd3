/* Following the `.git` file of a worktree, a submodule or `--separate-git-dir`. */
#pragma once

#include <stdbool.h>

/*
 * Whether the workspace has such a file, and the git folder that it names points back. Then `own`
 * is that folder and `common` the one with the objects: real paths, and new strings. Warns the user
 * of a pointer that it refuses. `store` is the workspace's, and locked.
 */
bool gitlink_follow(const char *workspace, int store, char **own, char **common);
