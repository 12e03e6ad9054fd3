/* The box's /etc/passwd and /etc/group: its own user, and then the image's accounts if any. */
#pragma once

#include "box/identity.h"
#include "box/mount_plan.h"

int accounts_add(struct mount_plan *mounts, const struct identity *user, const char *home);

/* The home of an image's User, USER[:GROUP] by name or number, as a new string; or NULL. */
char *accounts_home(const struct image *image, const char *user);

/*
 * The line `own`, and then the lines of `others` that have neither its name nor, if `drops_id`, the
 * number in its third field. `others` is untrusted. Returns a new string.
 */
char *accounts_merge(const char *own, const char *others, bool drops_id);
