/* What `motte attend` shares with the commands that list and answer requests. */
#pragma once

#include "state/state.h"

#include <jansson.h>

/* Adds those of every running box, or of the run `only`; and fails with ESRCH if that has ended. */
int requests_gather(const struct state *state, const char *only, json_t *all);

void request_print(const json_t *request);
int request_decide(const char *id, bool yes, double for_s, const char *reason); /* or NULL */
