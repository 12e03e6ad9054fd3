/*
 * The workspace server: a child of the supervisor that follows the files of one running box. It
 * takes the checkpoints, carries out syncs and rewinds, and in a live run keeps the two sides in
 * step. It goes on while the run is suspended, and serves the user's commands (request.h).
 */
#pragma once

#include "workspace/workspace.h"

/* Messages (lib/os/channel.h) to the supervisor. */
enum workspace_message {
    WORKSPACE_NOTICE = 1, /* text: something that the user should know now */
    WORKSPACE_EVENT,      /* text: the fields of a `workspace` event, as JSON */
};

struct workspace_server {
    const struct state *state;
    const struct run *run;
    const struct policy *policy;
    struct strv grants; /* real paths */
    int listener;
    int channel; /* when the supervisor closes it, the box has ended */
    /* A file with the name, value and placeholder of each secret. Only a scan of the host reads it.
     */
    int secrets;
    pid_t init; /* the box's first process */
    uid_t uid;  /* the box's user, as the host knows it */
    gid_t gid;
    int roots[WORKSPACE_TREES_MAX]; /* the trees as the box has them, with no mount beneath; or -1
                                     */
    bool keeps_files_open;          /* the boundary does, long after the box has closed them */
};

int workspace_serve(const struct workspace_server *server);
