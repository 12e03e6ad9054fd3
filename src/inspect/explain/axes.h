/* A box on the eight axes. Pure. */
#pragma once

#include "inspect/explain/subject.h"

/* [{id, title, text}] */
json_t *axes_describe(const struct scene *scene);
