/*
 * A project's devcontainer.json as a part of a policy. The project is untrusted, so what would give
 * the box anything of the host becomes only a comment.
 */
#pragma once

#include "cli/init/draft.h"
#include "lib/base/json.h"

struct dev_container {
    const char *workspace;     /* a real path */
    const char *policy_folder; /* the same, of the folder that the policy is written in */
    char *file;                /* in the workspace; NULL if there is none */

    /* The results that are not yet in the draft, since the user's own settings join them. */
    bool has_image, has_setup, has_commands;
    struct strv variables, arguments; /* NAME=VALUE */
};

/* Sets `file` to `named`, or else to the first that the specification lists. */
int dev_container_find(struct dev_container *container, const char *named, struct draft *draft);

void dev_container_convert(struct dev_container *container, json_t *document, struct draft *draft);
void dev_container_free(struct dev_container *container);
