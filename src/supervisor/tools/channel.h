/* A tool runner's two connections: to the supervisor, and to the shim that made the call. */
#pragma once

#include "supervisor/box.h"

struct tool_channel {
    int supervisor, shim;
    bool is_abandoned; /* by either of those */
    struct box *box;   /* the tool's, once it has one */

    /* For advice: the hosts that it sent requests to, and whether one answered with a 4xx. */
    struct strv hosts;
    bool was_turned_away;

    /* The call */
    const char *caller;
    const json_t *callers_argv; /* of the tool that calls, or NULL for the agent */
    char *name;
    char *directory;
    struct strv argv; /* with the tool's name first */
    char *detail;     /* of a denial of the call, or NULL */
};

/* From now on the supervisor writes this process's events. */
void tool_channel_divert(struct tool_channel *channel, struct record *record);

/* What the tool's box is to ask of this process. */
struct box_host tool_channel_host(struct tool_channel *channel);

/* Asks for approval of the call itself, and waits. */
enum reason tool_channel_confirm(struct tool_channel *channel, const char *cause);

/* Waits for the shim's next message, which must be of this type. */
int tool_channel_expect(struct tool_channel *channel, int type, struct message *message, int *fds);

void tool_channel_watch(struct tool_channel *channel, struct poller *poller);
