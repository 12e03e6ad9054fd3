/* `when`: the parts of a policy file that depend on the user's environment. */
#pragma once

#include "policy/policy.h"

/* In the place of a value or a rule, this comes before the variable that it was made from. */
#define PLACE_VARIABLE ", from $"

/* One entry, except its `sandbox`. */
struct condition {
    struct strv any, none; /* `if` and `unless` */
    char *refusal;
};

void condition_free(struct condition *condition);

/* Whether an entry applies. For a variable that is already refused, only a further refusal does. */
bool condition_holds(const struct condition *condition, const struct strv *refusals);

/* Adds VARIABLE=MESSAGE for each variable of its `if` that is set. */
void condition_refuse(const struct condition *condition, const char *place, const char *why,
                      struct strv *refusals);

/* Fails for the first whose variable the policy has not taken over, by passing or setting it. */
int refusals_check(const struct strv *refusals, const struct policy *policy);

/* Fills in ${NAME}, and the .host, .name and .path of a URL. A new string, or NULL. */
char *when_expand(const char *text);
