/* Making a layer of the upper folder that a box has left. */
#pragma once

#include "helpers/unpack/tree.h"
#include "lib/base/hash.h"

/* Removes all that a tar could not have put there, and counts the rest in `tree`. */
int layer_check(struct tree *tree, struct hash *digest);
