/*
 * All about a tool that is settled before the agent starts: whatever can fail, may ask the user,
 * or depends on a link that the agent could later change.
 */
#pragma once

#include "supervisor/secrets/credentials.h"
#include "workspace/workspace.h"

struct session;

struct tool_plan {
    const struct tool *tool;
    struct credentials_held credentials;
    struct mount_plan mount_plan; /* only its grants */
    struct workspace *workspace;  /* only its masks and its home */
    char *search_path;            /* the user's, less what any box could write */
    struct strv places;           /* the host's files that go by its name */
};

/* One for each of the policy's tools, in their order. */
struct tool_plans {
    struct tool_plan *items;
    size_t count;
};

#define TOOL_PLANS_FOREACH(item, list)              \
    for (struct tool_plan * (item) = (list)->items; \
         (item) && (item) < (list)->items + (list)->count; (item)++)

/* Reads the tools' secrets, and every box's databases. Fails if any box would be handed the value
 * of another's. */
int tool_plans_read_secrets(struct session *session);

/* Once the run has its folder and its user. */
int tool_plans_make(struct session *session);

/* Once the agent's mount plan is settled: fails if the agent could change what a tool runs. */
int tool_plans_check(const struct session *session);

/* To a settled mount plan, which must be settled again: a shim for each tool but the box's own. */
void tool_plans_add_shims(struct session *session, const struct mount *guest);

void tool_plans_free(struct tool_plans *tool_plans);
