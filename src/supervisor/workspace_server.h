/*
 * The supervisor's side of workspace/sync/server.h. The server starts once the box has written a
 * file or a command asks for it, so a short run pays only for its socket.
 */
#pragma once

#include "supervisor/box.h"

struct workspace_child {
    struct box *box;
    int listener, channel;
    pid_t pid;
    int64_t look_ns; /* when to look again whether it is needed */
};

#define WORKSPACE_CHILD_CLOSED .listener = -1, .channel = -1

/* Does nothing for a box that has no copy of the workspace. */
int workspace_child_open(struct workspace_child *child);
void workspace_child_watch(struct workspace_child *child, struct poller *poller);

/* Before the supervisor is suspended, and could no longer start it. */
void workspace_child_start(struct workspace_child *child);

/* Once all boxes have ended. In a live run, it waits until the last changes have been applied. */
int workspace_child_finish(struct workspace_child *child);
