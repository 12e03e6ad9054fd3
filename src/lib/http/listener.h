/* The socket that an HTTP server listens on. */
#pragma once

#include <stdbool.h>

#define DEFAULT_LISTEN "127.0.0.1:7380"

struct http_listener {
    int fd;
    char *url;  /* or NULL for a Unix socket */
    char *path; /* of the Unix socket */
    unsigned port;
    bool is_on_loopback;
};

/* `address_spec` is PORT, ADDRESS:PORT or unix:PATH. Port 0 is any that is free. */
int listener_open(const char *address_spec, struct http_listener *listener);
