/* The hosts and paths of the user's other sandboxes, Claude Code's and srt, as comments. */
#pragma once

#include "cli/init/draft.h"
#include "lib/base/json.h"

struct sandbox_source {
    const char *name;      /* of the file, for the comments */
    const char *workspace; /* a real path */
    const char *base;      /* where its relative paths start */
    bool is_projects;
};

/* `settings` is in the form of either program. */
void sandbox_offer(const struct sandbox_source *source, const json_t *settings,
                   struct draft *draft);

/* For each file of either program that the user or the project has. */
void sandboxes_offer(const char *workspace, struct draft *draft);
