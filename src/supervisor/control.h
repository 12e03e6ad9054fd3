/* The supervisor's side of state/control.h. */
#pragma once

#include "state/run.h"

struct session;

int control_open(const struct run *run, const char *name);
int control_serve(struct session *session, int listener);
/* For a client that has asked for approval: takes its line. `refusal` is NULL for a yes. */
void control_answer(int line, const char *refusal, bool is_standing);

void control_close(const struct run *run, const char *name, int *control);
