/*
 * The launcher is the process of the server that runs motte's commands for it. It starts boxes only
 * from templates. Whoever took over the frontend could start any tenant's, past its quotas, but
 * could not widen one.
 */
#pragma once

#include "frontends/serve/config.h"
#include "lib/base/buffer.h"
#include "lib/os/loop.h"

/* A box starts with at most this timeout, until the frontend has given it to a client. */
enum { FIRST_TIMEOUT_S = 6 * 60 };

enum launch_kind {
    LAUNCH_NOTHING,
    LAUNCH_CREATE,
    LAUNCH_RESUME,
    LAUNCH_STOP,
    LAUNCH_SNAPSHOT,
    LAUNCH_REMOVE_SNAPSHOT,
    LAUNCH_MCP,
    LAUNCH_SHARED,
};

struct launch_request {
    enum launch_kind kind;
    const char *name, *snapshot; /* the second may be "" */
    /* The rest is only to start a box. */
    const struct tenant *tenant;
    const struct box_template *template;
    json_t *options;   /* `narrow`, and perhaps `variables` and `built` (builds/catalog.h) */
    int64_t timeout_s; /* from 1 to FIRST_TIMEOUT_S, or 0 for the latter */
};

/* What is printed before the reason, if the client is at fault. */
#define LAUNCH_REFUSED "refused: "

/* Returns when the frontend has gone. */
void launcher_main(int channel);

/* `output` gets what the command prints, and ends with it. errno is EAGAIN if the launcher is busy.
 */
int launcher_request(const struct launch_request *launch, struct watch *output, struct task *task);

/* Returns true, and closes `output`, once the command has ended. */
bool launch_read(struct watch *output, struct buffer *printed);

char *launch_take_printed(struct buffer *printed); /* as a new string, with no final newline */

/* Tells the operator what a command that failed has printed, and fails with what a client may see.
 */
int launch_fail(enum launch_kind kind, const char *id, const char *printed);

/* Starts `motte mcp` for a box that is running. `input` and `output` are its stdin and stdout. */
int launcher_request_mcp(const char *name, int *input, int *output);

/* Starts a job of shared/worker.h. It fails as launcher_request does. */
int launcher_request_shared(const json_t *request, struct watch *output, struct task *task,
                            int *lifetime_fd);

/* The longest that a box of this template may run without a pause, in seconds. */
double launch_lifetime(const struct tenant *tenant, const struct box_template *template);
