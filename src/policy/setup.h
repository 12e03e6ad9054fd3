/* The `setup` section: what is built on the image before any task, in boxes of its own. */
#pragma once

#include "lib/net/rules.h"

struct setup {
    char *dockerfile, *context, *target; /* each may be NULL */
    struct strv args;                    /* NAME=VALUE */
    struct strv files;                   /* patterns, relative to the workspace */
    struct strv run;                     /* shell commands */
    struct rules allow;
    char *result; /* the digest of an image that stands for the result, or NULL */
    char *built;  /* the digest of the result, once builder/prepare.h has it */
};

static inline bool setup_is_given(const struct setup *setup)
{
    return setup->dockerfile || setup->run.count;
}
