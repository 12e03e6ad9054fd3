#pragma once

#include "helpers/data/source.h"

/* Binds a process for good, before it reads a byte of the box's. */
int confine_visit(const struct sources *sources);
