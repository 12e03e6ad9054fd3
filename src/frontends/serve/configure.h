/* The server's configuration, from its flags and the files that they name. */
#pragma once

#include "frontends/serve/config.h"

const char *server_flag(const char *name); /* its last value, or NULL */

/* Reads the keys too, and checks each template. */
int configure(struct server_config *config);
