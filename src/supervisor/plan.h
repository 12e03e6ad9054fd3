#pragma once

#include "supervisor/session.h"

/* Where a tool starts that lacks its caller's directory. Nothing can be written there, or lost. */
#define NOWHERE_PATH "/.motte/nowhere"

/* Decides all about the box before any of it exists: its user, files and environment. */
int plan_box(struct session *session);

/* The same for a call, from its tool plan and from what the agent's box has now. */
int plan_tool(struct session *session);

/* The part of either that depends on the host's links. `policy` is the session's, or a tool's. */
int plan_grants(const struct session *session, const struct policy *policy,
                struct mount_plan *mount_plan, struct workspace **workspace);

/* Whether `path` lies in what a tool can be given of the agent's box. */
bool plan_shares(const struct session *agent, const char *path);
