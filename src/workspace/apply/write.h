/* Carrying out steps (steps.h): write_files.c writes the files, and write_git.c git's values. */
#pragma once

#include "workspace/changeset/changeset.h"

enum write_mode {
    WRITE_EXACTLY,   /* fails, with ESTALE, at whatever is not as the step found it */
    WRITE_AGAIN,     /* the same after an interruption, where some steps are done */
    WRITE_BACK,      /* reversed steps. It skips what was not done, or was changed since */
    WRITE_INTO_COPY, /* a box's, where nothing is checked, kept or flushed */
};

struct step_writer {
    const struct changeset *set;
    const struct changes *steps;
    enum write_mode mode;
    int roots[CHANGE_TREES_MAX]; /* the steps in a tree with -1 are skipped */
    char *const *root_paths;     /* the same trees, for git */
    const char *reason;          /* for the reflog */
    int lock;                    /* for git to hold, or 0 */
    bool is_sync;         /* the box has the objects of the store's base, and not the user's */
    bool ignores_writers; /* as in struct merge_options */
    /* What a killed sync leaves in a box is applied, so those temporary names must differ. */
    bool is_into_box;
};

/* What they replace is set aside until files_finish, which also gives folders their modes. */
int files_write(const struct step_writer *writer);
int files_finish(const struct step_writer *writer);

/* Objects, indexes, refs and stashes. It comes after files_write, which makes new git folders. */
int git_values_write(const struct step_writer *writer);

/* Adds to the store what the old values name, so that they can be written back after a prune. */
int git_values_keep_old(const struct step_writer *writer);
