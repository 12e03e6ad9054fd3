/*
 * What sets each boundary apart. `motte explain` tells it, and `motte selftest` excuses a boundary
 * no more than is admitted here.
 */
#pragma once

#include "policy/policy.h"

enum strength {
    HOST_KERNEL, /* the workload's own system calls go to the host's kernel, or as good as */
    OWN_KERNEL,  /* a runtime that is meant to hold hostile code stands between */
    HARDWARE,
};

struct traits {
    const char *layer;   /* what enforces it */
    const char *unit;    /* what one boundary stands around */
    const char *escape;  /* what a way out takes */
    const char *way_out; /* where to look for one */
    const char *gaps;    /* what else is weak in it, or NULL */
    const char *limits;  /* which limits it holds itself, as a sentence; or NULL */
    enum strength strength;
    bool needs_namespaces;
    bool shows_names;   /* it cannot hide that a host's file exists */
    bool has_resolver;  /* names are looked up in the box; else clients use proxy variables */
    bool meets_sockets; /* before Landlock refuses them, those beneath a grant can be reached */
    bool takes_sockets; /* a socket of the host can be granted, and an ssh agent lent */
};

const struct traits *traits_of(enum boundary_kind boundary);

/* Whether --emulate changes it, and its traits then. */
bool boundary_emulates(enum boundary_kind boundary);
const struct traits *emulated_traits_of(enum boundary_kind boundary);
