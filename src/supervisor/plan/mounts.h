/* The files of a box: its mount plan, its home and its working directory. */
#pragma once

#include "supervisor/plan/plan.h"

/* The part that depends on the host's links: granted paths, an image and the workspace's copy. */
int mounts_add_granted(struct box_plan *plan, const struct run *from);

/* Gives a tool's box the workspace as the agent's box has it now. */
int mounts_share_workspace(struct box_plan *plan, const struct container *agent);

/* All the rest, but for the files of the network and the shims. Chooses the home. */
int mounts_add_own(struct box_plan *plan);

/* Adds scratch space, and settles and checks the whole. */
int mounts_finish(struct mount_plan *mounts, const struct policy *policy);

const char *mounts_choose_directory(struct box_plan *plan);

/* Whether `path` lies in what a tool can be given of the agent's workspace. */
bool workspace_is_shared_at(const struct workspace *agents, const char *path);

/* Where Landlock cannot refuse them: the host's sockets that a box can reach beneath its grants. */
void mounts_list_sockets(const struct mount_plan *mounts, struct strv *sockets);

/* Masks the host's sockets beneath the grants, for a box that has no Landlock. */
int mounts_cover_sockets(struct mount_plan *mounts);
