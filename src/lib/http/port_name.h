/* The names by which clients reach a sandbox's ports: PORT-ID.DOMAIN. Pure. */
#pragma once

#include "lib/net/host.h"

#define LOCAL_DOMAIN "motte.localhost"

/* These name a sandbox and its port, where the Host does not. */
#define BOX_FIELD "E2b-Sandbox-Id"
#define PORT_FIELD "E2b-Sandbox-Port"

enum { ENVD_PORT = 49983, INTERPRETER_PORT = 49999, SANDBOX_ID_LENGTH = 20 };

struct port_name {
    unsigned port; /* 0 if it is out of range */
    char id[64];
    bool is_in_domain;
};

/*
 * Whether `authority`, a Host header, is such a name. Under `domain`, a host with no port, any id
 * counts. Elsewhere only one that has the form of an id does.
 */
bool port_name_parse(const char *authority, const char *domain, struct port_name *name);

unsigned port_parse(const char *text); /* 0 unless it is only a port's number */

bool name_is_within(const char *host, const char *domain);

/* Whether a page with this Origin is one of the sandbox `id`, or else is served by `localhost`. */
bool origin_is_near(const char *origin, const char *domain, const char *id);

/* A `maskRequestHost` with its ${PORT} filled in, as a new string; or NULL with an error. */
char *port_mask_host(const char *mask, unsigned port);
