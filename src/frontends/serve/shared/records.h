/*
 * Copies of the runs that have ended, in the shared store. Each is a run's folder as one archive,
 * for the operator. One that had pending changes is called RUN.TIME.pending.tar.zst.
 */
#pragma once

#include "frontends/serve/config.h"
#include "state/run.h"

/* Copies those of the server's ended runs that have not been copied. */
int shared_records_put_all(void);
int shared_records_put(const struct tenant *tenant, const struct run *run);

bool shared_records_have(int run_folder);
void shared_records_mark(int run_folder);

/* Holds a tenant's copies to its retention. */
int shared_records_trim(const struct tenant *tenant);
