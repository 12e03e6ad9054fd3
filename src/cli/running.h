/* Finding a run that is going, for the commands that act on one. */
#pragma once

#include "client/client.h"

/* Whether it is `last`, or could be the start of an id. */
bool may_name_run(const char *name);

/* As open_named_run, but `last` is the latest run that is still going, if there is one. */
int open_running_run(const char *name, struct state *state, struct run *run);

/* Opens the long-lived box or the run that the user calls `name`, to run commands in it. */
int open_for_commands(const char *name, struct client *client);

/* Adds the ids of the runs that are going, in no useful order. */
int list_running(const struct state *state, struct strv *ids);
