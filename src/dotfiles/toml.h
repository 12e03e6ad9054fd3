/* TOML, as JSON values. Pure. A date or a time is read as a string. */
#pragma once

#include "lib/base/json.h"

/* A new object; or NULL, with an error that names the line and quotes nothing. */
json_t *toml_read(const char *text);

/* A new string, with a line for each member of `document`. */
char *toml_write(json_t *document);
