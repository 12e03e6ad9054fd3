/* The value of a secret, from a variable, a file or a command of the user's. */
#pragma once

#include "policy/secrets.h"

/* One line of printable ASCII. No error quotes it; errno is ENODATA if the source has none. */
int source_read(const struct secret_source *source, char **value);

/* Adds the files that the value depends on, as far as they are named. */
void source_paths(const struct secret_source *source, struct strv *paths);
