/* Rewriting a commit with another tree, other parents or a signature, and moving a tag to it. */
#pragma once

#include "workspace/git/program.h"

struct commit {
    char *tree;
    struct strv parents;
    char *author, *committer; /* "NAME <ADDRESS> SECONDS ZONE" */
    char *encoding;           /* or NULL */
    char *message;
    bool is_signed;
};

#define AUTO_COMMIT SCOPED(commit_free)

int commit_parse(const char *text, struct commit *commit);
int commit_read(const struct git *git, const char *id, struct commit *commit);
void commit_free(struct commit *commit);

/* With no signature. The same commit always gets the same id. */
int commit_write(const struct git *git, const struct commit *commit, char **id);

/*
 * Signs as the user's settings in `git` say. This git is not confined, since it must start their
 * signing program, which may need a socket or the terminal. It reads only objects that were
 * checked.
 */
int commit_write_signed(const struct git *git, const struct commit *commit, char **id);

/* Makes the annotated tag `id` again, around another commit. */
int tag_write_moved(const struct git *git, const char *id, const char *commit, char **made);
