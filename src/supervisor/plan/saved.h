/* The files of a long-lived box, which may go on from what was saved of one (state/saved.h). */
#pragma once

#include "supervisor/plan/plan.h"

/* In place of scratch_plan. A box with no mounts gets a copy of its saved layers. */
int saved_plan(const struct lasting_box *box, const struct state *state, bool has_mounts,
               struct mount_plan *mounts);

/* Once the mounts are final: fails if the box would lack a place that has saved files. */
int saved_check_places(const struct lasting_box *box, const struct mount_plan *mounts,
                       const char *home);

/* A new array of the paths in the box that are stored in its own folder. */
json_t *saved_describe_places(const struct mount_plan *mounts);
