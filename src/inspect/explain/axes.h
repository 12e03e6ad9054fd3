/* A box on the eight axes. Pure. */
#pragma once

#include "inspect/explain/box_info.h"

/* [{id, title, text}] */
json_t *axes_describe(const struct box_info *info);
