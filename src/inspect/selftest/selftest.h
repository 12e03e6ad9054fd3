/* One set of probes of motte's promises, run behind each boundary on this machine. */
#pragma once

#include "policy/policy.h"

/* How the detail of a probe starts if what should be denied succeeded. */
#define BREACH "it could"

struct selftest_options {
    bool emulate, as_root, nested;
};

/*
 * {version, boundaries: [{id, unavailable, promises: [{id, promise, status, probes:
 * [{id, action, status, detail}]}]}]}, for the `wanted` boundaries; or NULL with an error. If it is
 * interrupted, it clears up and lets the signal end the process.
 */
json_t *selftest_run(const bool wanted[BOUNDARY_COUNT], struct selftest_options options);

/* How many promises of a result have this status. */
size_t selftest_count(const json_t *result, const char *status);

void selftest_print(FILE *out, const json_t *result);
