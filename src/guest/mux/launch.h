/*
 * The mux's client as a launcher uses it. A launcher is the container's command, and stands for the
 * real command, which runs behind a boundary.
 */
#pragma once

#include "lib/mux/request.h"

/*
 * As mux_client_run, but it also serves reverse connections and reports the command to the
 * supervisor. It takes over stdin, stdout and the signals, so start the boundary's runtime first,
 * in a session of its own and with none of the three standard streams.
 */
int mux_launch(int from, int to, const struct exec_spec *request);

/* Ends this process as that wait status says. The container then kills the runtime. */
__attribute__((noreturn)) void mux_exit_like(int status);
