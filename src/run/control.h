/*
 * How other motte commands reach a running box: a socket in the run's folder, which no box can see.
 * An order is JSON with `do`: requests, decide, grant or revoke. The answer has `error`, or what
 * was asked for.
 */
#pragma once

#include "state/run.h"

struct session;

int control_open(const struct run *run);
int control_serve(struct session *session);
void control_close(const struct run *run, int *control);

/* Takes `order`. NULL with an error; errno is ESRCH if the run is over. */
json_t *control_call(const struct state *state, const char *run_id, json_t *order);
