/*
 * What a box lacks to run one of the host's programs, as the flags that would grant it.
 *
 * A box or a repository may have chosen the program, and its links, interpreter and libraries. So a
 * flag names a folder only if the user's own settings do, as their PATH does, or if it is plainly
 * an installation. Otherwise it names one compiled program or library, or nothing.
 */
#pragma once

#include "box/mount_plan.h"
#include "policy/policy.h"

/* What the hints need to know of a box. */
struct box_view {
    const struct policy *policy;
    const struct mount_plan *mounts;
    const char *workspace;
    char *const *argv;     /* the run's command, */
    const char *directory; /* and where the user gave it */
};

/* The file that the command would be outside the box, or NULL. */
char *toolchain_find(const struct box_view *box, const char *name);

/* Whether the box has a tool or an `installed` program by this name. */
bool toolchain_is_linked(const struct box_view *box, const char *name);

/* Whether `program` is one of the distribution's, and so needs nothing more. */
bool toolchain_is_systems(const struct box_view *box, const char *program);

/* Adds the flags for `program` and the links that lead to it. It parses no file. */
void toolchain_flags(const struct box_view *box, const char *program, struct strv *flags);

/* Adds those for every folder of the user's PATH. */
void toolchain_flags_for_path(const struct box_view *box, struct strv *flags);

/*
 * For each of `programs`, in order: {flags, interpreter}, where the flags are also for its
 * interpreter and its libraries. A confined child reads the files. NULL if that fails.
 */
json_t *toolchain_examine(const struct box_view *box, const struct strv *programs);

/* "--read PATH", as the user would type it. */
char *read_flag(const char *path);
