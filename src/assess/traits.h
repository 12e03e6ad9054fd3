/*
 * What sets each boundary apart. `motte explain` tells it, and `motte selftest` excuses a boundary
 * no more than is admitted here.
 */
#pragma once

#include "policy/policy.h"

struct traits {
    const char *layer;   /* what enforces it */
    const char *unit;    /* what one wall stands around */
    const char *escape;  /* what a way out takes */
    const char *way_out; /* where to look for one */
    bool meets_kernel;   /* the workload's own system calls go to the host's kernel */
    bool needs_namespaces;
    bool shows_names;   /* it cannot hide that a host's file exists */
    bool has_resolver;  /* names are looked up in the box; else clients use proxy variables */
    bool meets_sockets; /* before Landlock refuses them, those beneath a grant can be reached */
};

const struct traits *traits_of(enum boundary boundary);
