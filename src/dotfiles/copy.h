/* Copying one of the user's files or folders for a box, without its credentials. */
#pragma once

#include "dotfiles/dotfiles.h"
#include "workspace/hide.h"

struct dotfile_copier {
    const struct dotfiles_request *request;
    struct hide hide, show;
    size_t files, bytes;
    json_t *left_out; /* lists of paths, by the words that tell the user why */
};

int dotfile_copier_open(struct dotfile_copier *copier, const struct dotfiles_request *request);
void dotfile_copier_close(struct dotfile_copier *copier); /* and tells what was left out */

/* `why` completes the sentence "left out PATH, ". */
void dotfile_leave_out(struct dotfile_copier *copier, const char *path, const char *why);

/* The real path of the user's absolute `path`, or NULL if it is absent or may not enter. */
char *dotfile_resolve(struct dotfile_copier *copier, const char *path);

/* The text of such a file as it is, or NULL. */
char *dotfile_read(struct dotfile_copier *copier, const char *path, const char *real);

bool dotfile_is_shown(const struct dotfile_copier *copier, const char *path, const char *real);

/*
 * Makes `name` in `dir` from such a path, or leaves it out. It fails only if it cannot write.
 * `is_child` says that it is one of all that a folder holds, such as a single skill.
 */
int dotfile_copy(struct dotfile_copier *copier, const char *path, const char *real, bool is_child,
                 int dir, const char *name);

/* Adds to a file of the copy, which is made if need be. */
int dotfile_write(int dir, const char *name, const char *bytes, size_t length, bool is_program);
