/* What a box can reach, in words for a model. */
#pragma once

#include "lib/base/json.h"

/* From a run.start event. A new string. */
char *setting_describe(const json_t *start);
