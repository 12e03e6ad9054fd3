/* The files that put motte's sudo (guest/sudo/) in a box, and that let package managers use it. */
#pragma once

#include "box/mount_plan.h"

/* A box without root gets only a sudo that says how to get it. */
void sudo_files_add(struct mount_plan *mounts);
