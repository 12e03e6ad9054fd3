/*
 * How other processes reach a running box: by sockets in the run's folder, which no box can see.
 * A request is JSON with a verb in `do`, and the reply has `error` or what was asked for. The
 * socket decides the caller's role, and supervisor/control.c has the verbs that each role may use.
 */
#pragma once

#include "state/run.h"

#define RUN_CONTROL "control" /* for the owner: the user's own commands */
#define RUN_CLIENT "client"   /* for client/, which parses the box's output */
#define RUN_CALLS "calls"     /* for client/ too: it leads into the box, and carries no requests */

/*
 * The process id of the run's supervisor, without waiting for it. It is 0 if that cannot be told,
 * and -1 if the run is not running.
 */
pid_t control_find_supervisor(const struct state *state, const char *run_id);

/* As the owner. Takes `request`. NULL with an error; errno is ESRCH if the run is over. */
json_t *control_call(const struct state *state, const char *run_id, json_t *request);

/*
 * The same in two steps, on a connection, which both take and the first returns. If it is -1, errno
 * must say why.
 */
int control_send(int connection, const char *run_id, json_t *request);
json_t *control_await(int connection, const char *run_id);

/* Send and receive one document. The first takes it. */
int control_put(int connection, json_t *document);
json_t *control_receive(int connection, time_t timeout_s);
