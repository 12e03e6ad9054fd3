/*
 * How other motte commands reach a running box: a socket in the run's folder, which no box can see.
 * An order is JSON with `do`: requests, decide, grant, revoke, act or ask. The answer has `error`,
 * or what was asked for.
 */
#pragma once

#include "state/run.h"

#define RUN_CONTROL "control"

/* Takes `order`. NULL with an error; errno is ESRCH if the run is over. */
json_t *control_call(const struct state *state, const char *run_id, json_t *order);

/* The same in two steps. The first returns a line, which the second takes. */
int control_send(int run_dir, const char *run_id, json_t *order);
json_t *control_await(int line, const char *run_id);

/* One document, either way. The first takes it. */
int control_put(int line, json_t *document);
json_t *control_receive(int line, time_t timeout_s);
