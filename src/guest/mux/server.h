/* The mux's server, which runs the command. lib/mux/client.h describes the mux. */
#pragma once

#include "lib/mux/request.h"

#define NO_ROOM_FOR_PROCESS "the box cannot start another process; it may be at max_processes"

struct mux_server_role {
    /*
     * Called in the child, which has its streams. It returns -1 with an error, or calls
     * mux_server_decline, or starts the command by an exec or by mux_server_begin.
     */
    int (*become)(const struct exec_request *request);
    void (*before_report)(void); /* may be NULL */
    bool is_init;        /* it serves connections both ways, and kills all other processes */
    bool leaves_running; /* the command's background processes outlive it */
    int *streams; /* NULL, or the three that a client with `passes_streams` sent; it takes them */
    int *lasting_channel; /* NULL, or that of a lasting call (lasting.h); it takes it */
};

/* Takes this process's signals for good, and makes it the leader of a session. */
int mux_server_run(int from, int to, const struct mux_server_role *role);

/* Starts a child that does the same, and keeps nothing else open. */
int mux_server_start(int connection, const struct mux_server_role *role);

/* For `become`. The client does not touch its own stdin until the command has started. */
void mux_server_begin(void);
__attribute__((noreturn)) void mux_server_decline(int reason); /* an errno */

/*
 * The server as process 1 in its final root, with /proc, /dev/null and /dev/ptmx in place. It
 * starts an exec server on each connection that its client offers. When the command has ended it
 * kills all other processes, calls `before_report` (which may be NULL) to write out what is cached,
 * and reports the exit. Returns 0 when the client has gone; or -1 on an error, which it has sent to
 * the client if it could.
 */
int mux_serve_as_init(int from, int to, void (*before_report)(void));

/* The `become` of such a server: it runs the program with the request's limits, user and folder. */
int mux_server_exec(const struct exec_request *request);
