/*
 * A tool's call into the box. The worker confines itself before it reads anything from the box, and
 * a failure that comes from the end of the box is explained to the model as that.
 */
#pragma once

#include "client/call_run.h"
#include "lib/mcp/clip.h"
#include "lib/mcp/tool.h"

struct box_call {
    const struct tool_call *tool;
    struct client client;
    struct call call;

    /* The caller sets these. */
    const json_t *prefix; /* words that come before each command, or NULL */
    struct call_spec spec;
    const char *input; /* all of its stdin */
    size_t input_length;
    double timeout_s;
    /* Takes its stdout in place of the clip, and returns false when it has had enough; or NULL. */
    bool (*take)(void *context, const char *bytes, size_t length);
    void *context;
    bool keeps_output;  /* with the record */
    bool stays_on_host; /* it only records an action and reads nothing from the box: not confined */

    struct call_result result;
    struct clip out, err;
};

#define AUTO_BOX_CALL SCOPED(box_call_close)

/* The start of an initializer. */
#define BOX_CALL_FOR(tool_call) .tool = (tool_call), .client = CLIENT_CLOSED

/* Records the action with `fields`, which it takes, and with the file `name` unless it is NULL. */
int box_call_open(struct box_call *box, const char *verb, json_t *fields, const char *name,
                  const char *bytes, size_t length);

/* Fails only if the box does. A command that has not exited is killed, with all that it started. */
int box_call_run(struct box_call *box, const char *const argv[]);

/* Records how the command ended. */
int box_call_finish(struct box_call *box);

/*
 * All three, for a file operation (lib/proto/exec_server.h) on the tool's `path`. `more` is its
 * last argument, or NULL. Fails with the box's message, unless it succeeds or `take` has had
 * enough.
 */
int box_call_file_op(struct box_call *box, const char *verb, const char *more);

/* Returns -1. If the run has ended, the pending error is replaced with the reason. */
int box_call_explain_failure(struct box_call *box);

void box_call_close(struct box_call *box);
