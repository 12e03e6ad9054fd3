/* The query of a URL. Pure. */
#pragma once

#include "lib/base/json.h"

/* An object of its names and values, as json_bytes has them; or NULL with an error. */
json_t *query_parse(const char *query);
