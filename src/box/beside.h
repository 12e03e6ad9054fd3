/*
 * Work that a box writes beside its workspace, as `git worktree add ../x` does. The folders above
 * the workspace are often scratch space, which goes with the box. So what it made there is copied
 * into the run's folder, as RUN_BESIDE, before the run is finalized.
 */
#pragma once

#include "state/run.h"

struct mount_plan;

struct beside {
    char *root;   /* in the box: the scratch folder or kept home that holds the workspace */
    char *top;    /* the folder whose content counts: that one, or one in it */
    char *source; /* of `root`: a name in the box's tmpfs, or an absolute path on the host */
    bool skips_dot_names;  /* of `root` itself */
    struct strv placed;    /* paths in the box that motte makes, such as mount points */
    struct strv copies;    /* those of them that stand for a granted file */
    struct strv forbidden; /* paths of the host that no such work may take the place of */
    int64_t since_ns;      /* older files do not count */
    int state, run;        /* their folders; borrowed */
};

struct beside_request {
    const struct mount_plan *mounts; /* settled for the last time */
    const struct state *state;
    const struct run *run;
    const char *home;
};

/* The `top` of a workspace in a settled plan, or NULL if a box can write nothing beside it. */
char *beside_top(const struct mount_plan *mounts, const char *workspace);

/* NULL in that same case. */
struct beside *beside_plan(const struct beside_request *request);
void beside_add_placed(struct beside *beside, const char *path, bool is_copy);
void beside_free(struct beside **beside);

/*
 * Once the box has gone: copies its work out. `scratch` is its tmpfs. What cannot be copied is
 * listed in RUN_BESIDE_LEFT_OUT. May be repeated, and does nothing if `beside` is NULL.
 */
void beside_keep(const struct beside *beside, int scratch);

/* Tells the user what that list holds. */
void beside_report_left_out(const struct run *run);
