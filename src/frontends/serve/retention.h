/*
 * The process that holds each tenant's records to its retention, oldest first, so that the frontend
 * never waits for a removal. It knows a server's runs by served.json in their folders, and so takes
 * over those of an earlier server, and touches no other. It never removes a run that has pending
 * changes: those are counted apart, and a tenant that has too many gets no new box.
 */
#pragma once

#include "frontends/serve/config.h"

/* Before the retention process is forked. */
int retention_prepare(void);

uint64_t retention_removals(void); /* of runs, so far */
uint64_t retention_pending(void);  /* ended runs that have pending changes */

/* Fails if the tenant's runs with pending changes fill its retention. */
int retention_check_room(const struct tenant *tenant);

/* Returns when the frontend has gone. */
void retention_main(int pipe);

void retention_mark(const char *tenant, int run_folder);
const struct tenant *retention_tenant_of(int run_folder); /* or NULL */

/*
 * Once the run has ended. It does not wait: what this retention process misses, the next one finds.
 */
void retention_hand_over(const char *run);
