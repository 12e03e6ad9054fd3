/* Confines the process that serves one connection to what its databases need. */
#pragma once

#include "helpers/data/source.h"

/* Call this before the process reads a byte from the box. It cannot be undone. */
int confine_data_connection(const struct sources *sources);
