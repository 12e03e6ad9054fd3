/* The supervisor's side of state/control.h. */
#pragma once

#include "state/run.h"

struct session;

int control_open(const struct run *run);
int control_serve(struct session *session);
void control_close(const struct run *run, int *control);
