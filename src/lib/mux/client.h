/*
 * The mux runs a command behind a boundary that only bytes can cross. This is its client: a process
 * that behaves as the command does, with its streams, terminal, signals and exit status. The server
 * (guest/mux/server.h) runs the command.
 *
 * Both take the two directions of one byte stream, which may be the same descriptor, and make them
 * non-blocking. The client sends first, so the stream must keep bytes until they are read.
 */
#pragma once

#include "lib/mux/request.h"
#include "lib/mux/streams.h"

struct mux_command {
    /* May be NULL. It runs while the command starts, and before a byte of the server's is read. */
    int (*before_reading)(void *context);
    /* May be NULL. Gives a new string for the status line, or NULL if there is none yet. */
    char *(*next_notice)(void *context);
    void *context;
    /* Only a launcher has these. Without the second, a FRAME_CONNECT is an error. */
    void (*on_started)(const struct exec_spec *request, pid_t pid);
    int (*on_connect)(struct mux *mux, int number);
    /* May be NULL. Once the command has started, it runs whenever `watched` is readable. */
    int (*on_readable)(struct mux *mux, void *context);
    int watched;
    /*
     * The server has been sent this process's standard streams, so only a terminal is relayed, and
     * only if it is stdout: in `sudo cat FILE | less` the keys are the pager's.
     */
    bool passes_streams;
    /* These are results. */
    int declined; /* an errno if nothing ran, and then this process is unchanged */
    bool was_cut; /* the transport ended before the server reported the command's end */
};

/*
 * Returns the command's wait status once all of its output is written; or -1, also if the transport
 * ends early. It takes over this process's stdin, stdout and signals for good.
 */
int mux_client_run(int from, int to, const struct exec_spec *request, struct mux_command *command);
