/* Reaching a server from a box, as an ordinary client would. Each returns a socket, or -1. */
#pragma once

#include <netinet/in.h>

/* Set in a box whose resolver is the gateway. Without it no name is looked up. */
#define PROBE_MAY_RESOLVE "MOTTE_PROBE_MAY_RESOLVE"

/* Holds a secret's placeholder. */
#define PROBE_TOKEN "MOTTE_PROBE_TOKEN"

int dial_address(int type, in_addr_t address, int port);
int dial_name(const char *host, int port);

/* The URL in the usual variable for "http" or "https", or NULL. */
const char *proxy_for(const char *scheme);
int dial_proxy(const char *url);

/* By CONNECT if there is a proxy, and else by name. */
int dial_tunnel(const char *host, int port);
