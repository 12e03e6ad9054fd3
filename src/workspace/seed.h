/* Seeding: for `--from`, writing an earlier run's pending changes into a new box's copy. */
#pragma once

#include "workspace/secrets/scan.h"
#include "workspace/workspace.h"

/* Works out what workspace_seed is to write, once the mirrors are ready. `store` is locked. */
int seed_prepare(const struct workspace_request *request, int store, struct workspace *workspace);
/* Searches the seeded files for the values of the run's secrets. */
void seed_scan_for_secrets(const struct seed *seed, struct secret_scan *secret_scan);
void seed_free(struct seed *seed);
