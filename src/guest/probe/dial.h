/* Reaching a server from a box: by Linux's sockets, or in a module by WASIX's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In the order of the network. */
struct ipv4 {
    uint8_t bytes[4];
};

bool dial_resolve(const char *host, struct ipv4 *address);

/* A connected socket, or -1. */
int dial_address(struct ipv4 address, int port);
