/* Telling the person what to add when a box without root tries to install packages. */
#pragma once

#include "lib/base/json.h"
#include "policy/policy.h"

/* What to say then; or NULL if the box has root, or is a tool's. */
const char *root_advice_for(const struct policy *policy, bool is_tools);

/* Whether this is sudo, or a package manager that is asked to change something. */
bool root_is_needed_by(const char *path, char *const argv[]);

/* Whether `seen` (programs_seen.h) has a package manager. */
bool root_was_sought(const json_t *seen);
