/*
 * Planning: all that is decided about a box before any of it exists. A run has a plan for the
 * agent's box and one for each tool. A tool's plan is begun before the agent starts, with whatever
 * can fail, may ask the user, or depends on a link that the agent could later change. The tool
 * runner of each call finishes its own copy of it.
 */
#pragma once

#include "boundary/boundary.h"
#include "box/beside.h"
#include "box/trust.h"
#include "lib/base/error.h"
#include "supervisor/grants/file_copies.h"
#include "supervisor/plan/caches.h"
#include "supervisor/secrets/credentials.h"

/* Where a tool starts that lacks its caller's directory. Nothing can be written there, or lost. */
#define NOWHERE_PATH "/.motte/nowhere"

/* A long-lived box that has its files in its own folder (state/long_lived_box.h). */
struct lasting_box {
    const char *name;
    int fd;              /* that folder, with a shared flock */
    const json_t *saved; /* what this run goes on from (state/saved.h), or NULL */
};

/* What the boxes of one run have in common. */
struct run_context {
    const struct state *state;
    struct run *run;
    struct record *record;
    const struct policy *policy; /* the agent's, which holds those of the tools */
    const char *workspace;       /* a real path */
    bool emulate;
    int (*add_mounts)(void *context, struct mount_plan *mounts); /* as in struct run_request */
    void *mounts_context;
    const struct lasting_box *lasting; /* or NULL */
    struct withheld_values {
        struct box_credentials *items; /* one for each box of struct withheld_secrets' policy */
        size_t count;
    } withheld;
    struct identity identity;
    sigset_t caller_blocked; /* the signals that motte was started with blocked */
    int hold;                /* open until the boxes are cleaned up: see struct watchdog_spec */
    int counters;            /* those that the run's gateways share, or -1 until there is a need */
    struct box_plan *boxes;  /* the agent's, and then the tools' in the policy's order */
};

/* A command as its caller gave it. */
struct invocation {
    char *const *argv;
    const char *directory;
};

/* A tool, as it was found on the host. */
struct tool_plan {
    const struct tool *tool;
    char *search_path;  /* the user's PATH, less what any box could write */
    struct strv places; /* the host's files that go by its name, which other boxes get as shims */
};

struct box_plan {
    struct run_context *context;
    struct policy *policy;
    struct tool_plan *tool; /* NULL for the agent's box */
    struct box_credentials credentials;
    struct workspace *workspace; /* for a tool, only its masks and its home */
    struct mount_plan mounts;

    /* For a tool, the rest is decided at each call. */
    struct invocation invocation;
    char *image_directory; /* if the command starts there */
    struct limit_set limits;
    struct listeners listeners;
    struct trust trust;
    json_t *merges; /* for home_settings_merge, or NULL */
    struct home_stubs stubs;
    struct file_copies copies;     /* none for a tool, whose grants are mounted anew at each call */
    struct caches caches;          /* none for a tool */
    struct beside *beside;         /* or NULL */
    struct strv argv, env;         /* of the command, or of a boundary's runtime */
    struct boundary_plan boundary; /* with the box's home and working directory */
};

#define PLANS_FOREACH(plan, context)                  \
    for (struct box_plan * (plan) = (context)->boxes; \
         (plan) <= (context)->boxes + (context)->policy->tools.count; (plan)++)

/* Names the tool, if there is one, in the pending error. */
static inline int fail_for_tool(const struct tool_plan *tool)
{
    return tool ? fail_context("tool '%s'", tool->tool->name) : -1;
}

/* Makes an empty plan for each box. */
void plans_open(struct run_context *context);
void plans_free(struct run_context *context);

/* Plans the agent's box, and begins the tools' plans. `from` is as in struct workspace_request. */
int plan_run(struct run_context *context, const struct run *from);

/* Finishes a tool's plan for one call, with what the agent's box has now. */
int plan_call(struct box_plan *plan, const struct container *agent);
