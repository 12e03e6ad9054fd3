/*
 * Building a Dockerfile. It may come from an untrusted repository, so it names nothing on the host:
 * its files come from the context, and its images from the store or a registry.
 */
#pragma once

#include "builder/steps.h"

struct build_request {
    const char *dockerfile, *context; /* either may be NULL, and is then found from the other */
    const char *target;               /* or NULL for the last stage */
    const struct strv *args;          /* NAME=VALUE */
};

/* The builder holds `files`. The caller owns `config`. */
int dockerfile_build(struct builder *builder, const struct build_request *request,
                     const struct image **files, json_t **config);
