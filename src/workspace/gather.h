/* Finding the changes in all of a run's trees, to seal them or for a glimpse. */
#pragma once

#include "workspace/change.h"
#include "workspace/content.h"
#include "workspace/plan.h"

/* If `content` is closed and there is something to keep, it opens the run's own. */
int gather(const struct state *state, const struct run *run, const struct plan *plan,
           struct content *content, struct changes *changes);
