/*
 * The process that holds each tenant's records to its retention, oldest first, so that the front
 * never waits for a removal. It knows a server's runs by served.json in their folders, and so takes
 * over those of an earlier server, and touches no other.
 */
#pragma once

#include "serve/config.h"

/* Before the janitor is forked. */
int janitor_prepare(void);

uint64_t janitor_removals(void); /* of runs, so far */

/* Returns when the front has gone. */
void janitor_main(int pipe);

void janitor_mark(const struct tenant *tenant, int run_folder);

/* Once the run has ended. It does not wait: what this janitor misses, the next one finds. */
void janitor_hand_over(const char *run);
