#pragma once

#include "boundary/container/container.h"

/* The child of container_start: shuts itself in, and becomes the guest or reports why not. */
__attribute__((noreturn)) void isolate(const struct container_spec *spec, int channel);
