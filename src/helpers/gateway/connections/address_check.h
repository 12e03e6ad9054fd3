/* Which of the addresses of an allowed destination may be dialled. */
#pragma once

#include "helpers/gateway/connections/dial.h"

/*
 * Drops the others from `dial->addresses`. Returns 1 if any is left, 0 while a lookup is under way,
 * and else -1, with an error and the reason in `dial->failure`.
 */
int address_check(struct dial *dial);

/* A deny rule that now forbids one of the addresses that passed, or NULL. */
const struct rule *address_check_again(const struct dial *dial);
