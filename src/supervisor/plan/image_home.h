/* What an image has in its user's home, such as a toolchain, and the folder where it starts. */
#pragma once

#include "supervisor/plan/plan.h"

/* In a settled plan: the image's WorkingDir as a new string, if the box will have it; or NULL. */
char *image_directory(const struct box_plan *plan);

/* Once all else that goes in the home has been planned. The mounts are and stay settled. */
int image_home_plan(struct box_plan *plan);
