/* Carrying out grants in a running box: hosts and ports by its gateway, and paths by mounts. */
#pragma once

#include "supervisor/grants/grants.h"

/* For a struct box. */
extern const struct grant_enforcer box_enforcer;
