/* Moving the bases of a history. These need it loaded. */
#pragma once

#include "workspace/checkpoint/crossing.h"

/* Adds an entry for what has crossed. */
int base_advance(struct history *history, const struct crossing *crossing);

/*
 * For a git folder that the user has removed. The box stores the same refs and objects in other
 * files, so both bases take those, and the sync then removes them too. Without `force` it does
 * nothing if the box has moved a ref there.
 */
int base_adopt_git_folder(struct history *history, const struct changes *box, size_t tree,
                          const char *folder, bool force);
