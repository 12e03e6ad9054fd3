/* What the commands must know of `boundary: vm`, which has a screen and runs no command. */
#pragma once

#include "policy/policy.h"

/* Takes the workspace from a vm, which has it only by default. Leaves any other policy alone. */
void vm_settle(struct policy *policy);

/* The error of whatever would run a command in a vm, or reach its files. Returns -1. */
int vm_refuse_commands(void);
