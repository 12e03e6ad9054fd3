/* Hidden files that git tracks. To the box's git they look deleted, and it can commit that. */
#pragma once

#include "workspace/hide.h"

/* Warns of them, once the workspace has been scanned. Starts git only if there may be any. */
void tracked_warn(const struct hide *hide, const char *workspace, const char *git_folder);
