/* Objects that a repository borrows from others, as after `git clone --shared` or `--reference`. */
#pragma once

#include "workspace/store.h"

/*
 * If the repository in git->folder borrows from a folder that the box will not have, sets
 * git->alternates and git->borrowed. Warns the user when it cannot, and which flag helps then.
 */
void alternates_prepare(const struct workspace_request *request,
                        const struct workspace_store *store, const struct hide *hide,
                        struct workspace *workspace);
