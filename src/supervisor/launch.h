/* The steps that the agent's box and a tool's have in common, in their order. */
#pragma once

#include "supervisor/session.h"

/* Leaves it ready for session_close. */
void session_open(struct session *session, const struct session_request *request, struct run *run,
                  struct outcome *outcome);

/* Starts to build the box that plan_box has planned. The standard streams are this process's. */
int launch_begin(struct session *session);

/* Waits until it is built. */
int launch_await(struct session *session);
int launch_command(struct session *session);

/* Ends the box, if there is one. */
void launch_stop(struct session *session);

void session_close(struct session *session);
