#pragma once

#include "boundary/container/container.h"

/* The child of container_start: isolates itself, and executes the box's init or reports why not. */
__attribute__((noreturn)) void isolate(const struct container_spec *spec, int channel);
