/* Whether a policy fits a threat, and what would make it. Pure. */
#pragma once

#include "inspect/explain/leak.h"

int threat_parse(const char *name, enum threat *threat);

/*
 * {id, text, fits, changes: [{id, box, subjects, text, edits, needs}]}. With all of the edits made,
 * and all that a change `needs` of the machine, the policy fits.
 */
json_t *threat_judge(const struct machine_facts *machine, const struct policy *policy,
                     enum threat threat);
