/*
 * How other processes reach a running box: by sockets in the run's folder, which no box can see.
 * A request is JSON with a verb in `do`, and the reply has `error` or what was asked for. The
 * socket decides the caller's role, and supervisor/control.c has the verbs that each role may use.
 */
#pragma once

#include "state/run.h"

#define RUN_CONTROL "control" /* for the owner: the user's own commands */
#define RUN_CLIENT "client"   /* for what drives a long-lived box, and so reads what it sends */

/* Takes `order`. NULL with an error; errno is ESRCH if the run is over. */
json_t *control_call(const struct state *state, const char *run_id, json_t *order);

/* The same in two steps. The first returns a line, which the second takes. */
int control_send(int run_dir, const char *socket, const char *run_id, json_t *order);
json_t *control_await(int line, const char *run_id);

/* One document, either way. The first takes it. */
int control_put(int line, json_t *document);
json_t *control_receive(int line, time_t timeout_s);
