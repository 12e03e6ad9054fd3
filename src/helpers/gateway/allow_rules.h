/* Allow rules that change while the box runs. */
#pragma once

#include "lib/net/rules.h"

/*
 * `update` may have `allow`, a list in which a rule may have `until_ns`, and a NARROWING. Each
 * replaces the last. Every task is woken.
 */
int allow_rules_update(const json_t *update);

unsigned allow_rules_narrowings(void); /* changes whenever what a narrowing leaves may have */

/* Whether a rule that once allowed something is still there. */
bool allow_rules_have(const struct rule *rule);
