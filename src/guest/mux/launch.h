/*
 * The mux's client as a launcher uses it. A launcher is the container's command, and stands for the
 * real command, which runs behind a boundary.
 */
#pragma once

#include "lib/mux/request.h"

/* For a boundary with a network of its own: obeys GUEST_PUBLISH. */
struct port_forwarder {
    void (*forward)(void *context, unsigned port);
    void *context;
};

/*
 * As mux_client_run, but it also serves reverse connections and LAUNCHER_CHANNEL, and reports the
 * command to the supervisor. `forwarder` may be NULL. It takes over stdin, stdout and the signals,
 * so start the boundary's runtime first, in a session of its own and with none of the three
 * standard streams.
 */
int mux_launch(int from, int to, const struct exec_spec *request, struct port_forwarder *forwarder);

/* Ends this process as that wait status says. The container then kills the runtime. */
__attribute__((noreturn)) void mux_exit_like(int status);
