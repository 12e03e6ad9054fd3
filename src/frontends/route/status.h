/* The router's own routes: /health, /ready and /metrics. */
#pragma once

#include "frontends/route/caller.h"

void status_answer(struct caller *caller);
