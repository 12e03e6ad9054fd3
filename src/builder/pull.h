/* Pulling an image from a registry into the store. skopeo does the talking, in a box. */
#pragma once

#include "image/image.h"
#include "policy/policy.h"

struct pull_request {
    const struct state *state;
    const struct image_store *store;
    const char *name;
    const struct policy *policy; /* whose deny rules and `ca` hold for the pull too */
    const char *workspace;       /* no program in it is run */

    /*
     * For a name that the user did not choose, such as a Dockerfile's: the rules that must allow
     * its registry, unless that is the default one. Otherwise NULL.
     */
    const struct rule_set *only_if_allowed;
    /* For `motte image pull`: it asks the registry again, and has the policy's allow rules too. */
    bool is_explicit;
};

/* Opens the image of that name, and first pulls it if the store lacks it. */
int image_pull(const struct pull_request *request, struct image **image);
