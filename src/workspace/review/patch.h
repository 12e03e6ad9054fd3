/*
 * Printing in git's format. The names and the text are the box's, so every line passes through one
 * function that escapes it. What a patch cannot say goes on lines that start with '#', which `git
 * apply` skips.
 */
#pragma once

#include "workspace/changeset/changeset.h"
#include "workspace/git/program.h"
#include "workspace/review/hunks.h"

enum colour { PLAIN, BOLD, RED, GREEN, CYAN, WARNING };

struct printer {
    FILE *out;
    bool is_raw, has_colour;
    bool is_list; /* a line a change, and no patches */
    const struct changeset *set;
};

/* One side of a patch. If it does not exist, it is KIND_NONE. */
struct patch_side {
    const char *path;
    struct node node;
    const char *blob; /* where its content is, if not in the changeset's; or NULL */
};

struct patch {
    struct patch_side before, after;
    const struct git *store; /* which has those blobs */
    bool is_sensitive;
};

/* The version that an entry of a listing describes. `id` must last as long as that. */
struct patch_side patch_side_of_blob(const char *path, unsigned mode, const char *id);

int print_patch(const struct printer *printer, const struct patch *patch);

/* A line of a patch that git made. */
void print_git_line(const struct printer *printer, const char *line, size_t length);

/* A line that is no part of a patch. No character of it can start another. */
void print_comment(const struct printer *printer, enum colour colour, const char *format, ...)
    PRINTF(3, 4);
