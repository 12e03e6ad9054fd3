/* The user's settings that are merged into a kept home's own files. See dotfiles/dotfiles.h. */
#pragma once

#include "lib/base/json.h"

/* `path` is the folder of the kept home. A file that a box has damaged is only reported. */
void home_settings_merge(json_t *merges, const char *path);
