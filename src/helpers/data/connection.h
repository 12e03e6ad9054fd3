/* One connection from the box, in a process of its own: a request, its event, and then its reply.
 */
#pragma once

#include "helpers/data/source.h"

/* `client` does not block. */
void visit(const struct sources *sources, int client);
