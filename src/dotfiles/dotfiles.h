/*
 * `filesystem.dotfiles`: the user's own instructions, skills and settings, for an agent in a box.
 * Nothing here knows any agent. The presets say which files each one reads.
 *
 * The box never gets the user's files themselves. Before it starts, each is copied into the run's
 * folder without its credentials (copy.c, settings.c, redaction.c) and without the MCP servers that
 * could not run (servers.c). The copy is mounted read-only in the box's home. A file in which the
 * agent also keeps its state stays the box's own, and a few keys are merged into it.
 */
#pragma once

#include "box/mount_plan.h"
#include "dotfiles/template.h"
#include "state/run.h"
#include "workspace/secrets/mask.h"

struct dotfiles_request {
    const struct policy *policy;
    const struct state *state;
    const struct run *run;
    const struct known_secrets *brokered;
    struct mount_plan *mounts; /* settled, before and after */
    const struct strv *env;    /* the box's */
    const char *users_home, *home;
    const char *kept_home; /* its folder, or NULL */
    bool can_mount;
    struct template_values values;
};

/*
 * Adds the mounts, and fills in the templates of `etc`. Tells the user what it leaves out. What is
 * to be merged into a kept home goes to `merges`, a new object by path.
 */
int dotfiles_plan(const struct dotfiles_request *request, json_t **merges);

/* Changes the box's own file by one of those. */
void dotfiles_merge(json_t *own, const json_t *merge);

/* Adds the paths among the user's dotfiles that a `hide` pattern names. */
void dotfiles_list_hidden(const struct policy *policy, const char *users_home, struct strv *paths);
