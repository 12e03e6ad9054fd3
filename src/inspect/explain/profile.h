/* What `motte explain` says of a policy, as JSON, and the text that is made from that. */
#pragma once

#include "inspect/explain/leak.h"

/* Pure. `threat` may be THREAT_NONE. docs/reference/explain.md has the members. */
json_t *profile_make(const struct machine_facts *machine, const struct policy *policy,
                     enum threat threat);

void profile_print(FILE *out, const json_t *profile);
