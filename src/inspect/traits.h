/*
 * What `motte explain` says about each boundary, beyond its caps (boundary/boundary.h). `motte
 * selftest` tolerates no weakness that these and the caps do not state.
 */
#pragma once

#include "boundary/boundary.h"

enum strength {
    HOST_KERNEL, /* the workload's own system calls go to the host's kernel, or as good as */
    OWN_KERNEL,  /* a runtime that is meant to hold hostile code stands between */
    HARDWARE,
};

struct traits {
    const char *layer;        /* what enforces it */
    const char *unit;         /* what one boundary encloses */
    const char *escape;       /* what an escape takes */
    const char *escape_route; /* where the faults for an escape would be */
    const char *gaps;         /* what else is weak in it, or NULL */
    const char *limits;       /* which limits it holds itself, as a sentence; or NULL */
    const char *root;         /* what `root: true` gives and weakens, or NULL if it is refused */
    enum strength strength;
    bool reaches_granted_sockets; /* those beneath a granted folder, unless Landlock refuses them */
    bool can_grant_sockets;       /* a socket of the host can be granted, and an ssh agent lent */
};

const struct traits *traits_of(enum boundary_kind boundary);

/* Whether --emulate changes it, and its traits then. */
bool boundary_emulates(enum boundary_kind boundary);
const struct traits *emulated_traits_of(enum boundary_kind boundary);
