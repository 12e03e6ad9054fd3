/* Three ways to wait for a call (client/call.h) that has begun, and has no task. */
#pragma once

#include "client/call.h"
#include "lib/mux/client.h"

struct call_io {
    int cancel;        /* readable when the call is no longer wanted; or -1 */
    int input_fd;      /* its stdin, after `input`; or -1 */
    const char *input; /* its stdin */
    size_t input_length;
    double timeout_s; /* or 0 */
    /* Gets each CALL_OUTPUT. Returns 1 if it has had enough, else 0; or fails. */
    int (*on_output)(void *context, const struct call_event *output);
    void *context;
};

struct call_result {
    enum { ENDED_EXIT, ENDED_NO_PROGRAM, ENDED_TIMEOUT, ENDED_CANCEL, ENDED_ENOUGH } ending;
    int status; /* as a shell reports it; or with ENDED_NO_PROGRAM, the errno */
};

/* Fails only if the box or `on_output` does. It leaves the call to be finished. */
int call_run(struct call *call, const struct call_io *io, struct call_result *result);

/* A file operation between two descriptors, which may be -1. It fails with the box's message. */
int call_run_file_op(struct call *call, int from, int to);

/*
 * Gives the command this process's streams, terminal and signals for good, and returns its exit
 * status as a shell reports it, having printed any error. `timeout_s` may be 0. Without a
 * terminal, this process is confined from then on.
 */
int call_run_stdio(struct call *call, struct client *client, const struct exec_spec *spec,
                   double timeout_s);
