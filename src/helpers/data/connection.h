/* One connection from the box, in a process of its own: a request, its event, and its response. */
#pragma once

#include "helpers/data/source.h"

/* `client` does not block. */
void data_connection_serve(const struct sources *sources, int client);
