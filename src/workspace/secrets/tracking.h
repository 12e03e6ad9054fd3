/* Comparing a file with what git tracks of it. */
#pragma once

#include "workspace/changeset/node.h"
#include "workspace/git/objects.h"

/* Whether `node`, whose content is open as `fd`, is what a listing's entry holds. That may be NULL.
 */
enum blob_match tracking_match(const char *entry, const struct node *node, int fd);
