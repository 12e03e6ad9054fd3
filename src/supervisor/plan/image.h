/* `filesystem.image`: a root that is not made of the host's system folders. */
#pragma once

#include "supervisor/plan/plan.h"

#define LOGIN_PATH_VARIABLE "MOTTE_PATH"

/* Before the agent starts, for its box and for each tool's. Does nothing without an image. */
int image_plan(const struct policy *policy, const struct state *state, const struct run *run,
               struct mount_plan *mounts);

/* The result of the policy's `setup` if it has been built, and otherwise the image that it names.
 */
int image_open_given(const struct policy *policy, const struct state *state, const char *workspace,
                     const struct image_store *store, struct image **image);

/* The store of the user that boxes run as. */
int images_open_store(const struct state *state, struct image_store *store);

/* Adds `image` and `tool_images` to the layers that the record gives, where there are any. */
void images_describe(const struct run_context *context, json_t *layers);
