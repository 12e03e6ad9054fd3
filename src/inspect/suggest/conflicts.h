/* Valid rules that do not do what their authors probably mean. All of this is pure. */
#pragma once

#include "lib/net/rules.h"

/* Each gives the cause as a new string, or NULL. */

/* For an allow rule: another one lets through what this one was written to refuse. */
char *conflict_with_wider(const struct rule_set *set, const struct rule *rule, time_t now);

/* For an allow rule: a deny rule forbids all that it allows. */
char *conflict_with_deny(const struct rule_set *set, const struct rule *rule);

/* The rule matches much more or much less than it seems to. */
char *rule_surprise(const struct rule *rule, bool is_deny);
