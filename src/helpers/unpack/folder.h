/* Copying an image that is a plain folder. */
#pragma once

#include "helpers/unpack/tree.h"
#include "lib/base/hash.h"

/* `digest` covers names, modes, links and content, and so is the same for any faithful copy. */
int folder_copy(int folder, struct tree *tree, struct hash *digest);
