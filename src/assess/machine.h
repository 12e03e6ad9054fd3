/* What this machine offers a policy. Finding that out starts no box and changes nothing. */
#pragma once

#include "policy/policy.h"

/* Fails, naming the mend, if a boundary cannot be had here. */
int machine_has(enum boundary boundary, bool emulate);
