/* All that the gateway is told of a run, secrets included. */
#pragma once

#include "supervisor/session.h"

/* Fails if the user's proxy settings cannot be followed. */
int gateway_config_check_proxies(void);

/* A file in memory, as helpers/gateway/config.c reads it; or -1 with errno. */
int gateway_config_write(const struct session *session);
