/* Finding the checkouts that a capture touches: which git folder goes with which work tree. */
#pragma once

#include "workspace/changeset/capture.h"

/*
 * The number of the checkout with that git folder, which is added if need be. A new folder is one
 * only where git itself would make it: as .git, for a submodule or for a worktree. Else 0.
 */
size_t checkout_of_folder(struct capture *capture, size_t tree, const char *folder, bool is_new);

/* Where the `.git` in the folder `work` leads, as a new string and in *git_tree; or NULL. */
char *checkout_follow(const struct capture *capture, size_t tree, const char *work,
                      size_t *git_tree);

/* Whether that is the git folder of a worktree whose files the box was not shown. */
bool checkout_is_unseen(const struct capture *capture, size_t tree, const char *folder);

/*
 * The absolute path of a file that holds the repository's config, as the user or the box made it.
 */
char *checkout_config(const struct capture *capture, size_t tree, const char *folder,
                      bool is_after_box);
