/*
 * The narrowest rules that would have allowed what a run was denied. The box chose the hosts and
 * the paths, so every string here is printable ASCII, and those in rules have no quote or
 * backslash. All of it together fits in a policy file.
 */
#pragma once

#include "inspect/suggest/denied.h"

struct suggestion {
    json_t *groups;      /* {target, rules, comments} for each destination */
    struct strv remarks; /* lines on what got no rule */
};

#define AUTO_SUGGESTION SCOPED(suggestion_free)

struct suggestion suggestion_make(const struct denied_summary *summary);
void suggestion_free(struct suggestion *suggestion);
