/* Allow rules that change while the box runs. */
#pragma once

#include "lib/net/rules.h"

/* Takes `list`, in which a rule may have `until_ns`. Every task is woken. */
int allow_rules_replace(json_t *list);

/* Whether a rule that once allowed something is still there. */
bool allow_rules_have(const struct rule *rule);
