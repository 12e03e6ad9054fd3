/* The rules that cover one host, so that a request does not walk all the others. */
#pragma once

#include "lib/net/rules.h"

/*
 * These decide as config.rules does about any attempt on `host`. The set is valid until the next
 * call, and the rules in it for ever.
 */
const struct rule_set *host_rules(const char *host);

/* For when config.rules has changed. */
void host_rules_forget(void);
