/* Comparing a file with what git tracks of it. */
#pragma once

#include "git/objects.h"
#include "workspace/node.h"

/* Whether `node`, whose content is open as `fd`, is what a listing's entry holds. That may be NULL.
 */
enum blob_match tracking_match(const char *entry, const struct node *node, int fd);
