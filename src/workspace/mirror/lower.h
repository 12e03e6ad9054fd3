/*
 * The lower layers of a box's overlay, read by the overlay's rules: a mirror alone, or a delta over
 * a mirror (mirror.h). On failure these functions return -1 and set errno, with no message.
 */
#pragma once

#include "lib/base/scope.h"

#include <stdbool.h>

/* One folder in both layers. `base` is -1 if `top` has all of it, and both are if there is none. */
struct lower {
    int top, base;
};

#define AUTO_LOWER SCOPED(lower_close)
#define LOWER_CLOSED ((struct lower){-1, -1})

int lower_open(const char *top, const char *base, struct lower *lower); /* `base` may be NULL */
void lower_close(struct lower *lower);

/* The layer in which to look for `path`, or -1 if the delta has removed it. */
int lower_layer(struct lower lower, const char *path);

/* Whether a file has the name of an object or a pack of git's. A box may see other links to it. */
bool is_object_name(const char *name);

/* Whether nothing of a layer beneath shows through this folder. */
bool is_marked_opaque(int fd);
