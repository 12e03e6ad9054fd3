/*
 * Hosts, each with one spelling. A policy, a DNS query, a ClientHello and a Host header all pass
 * through here, so what is compared is what is dialled.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define LOCALHOST "localhost"

/*
 * Covers every name, but no address and not LOCALHOST. No policy can have it. It is for pulls,
 * which need tunnels, and less than `egress: public` opens.
 */
#define ANY_NAME "*"

enum { HOST_MAX = 253, PORT_MAX = 65535, PORT_DNS = 53, PORT_HTTP = 80, PORT_HTTPS = 443 };

struct endpoint {
    /* A name in lower case with no final dot, or an address. 127.0.0.1 and ::1 are LOCALHOST. */
    char host[HOST_MAX + 1];
    unsigned port; /* 0 if none is given */
};

/* A name or an address, with no port. These three fail with an error. */
int host_parse(const char *text, struct endpoint *endpoint);

/* HOST or HOST:PORT, with brackets round an IPv6 address that has a port. */
int endpoint_parse(const char *text, struct endpoint *endpoint);

/* The same as a policy writes it, where the host may start with "*." or be an address range. */
int endpoint_parse_pattern(const char *text, struct endpoint *endpoint);

struct endpoint_text {
    char text[HOST_MAX + sizeof "[]:65535"];
};
struct endpoint_text endpoint_text(const char *host, unsigned port);

bool host_is_address(const char *host);
bool host_is_loopback(const char *host);
bool host_is_wildcard(const char *pattern);
bool host_is_range(const char *pattern);

/*
 * "*.example.com" covers all that lies beneath example.com, at any depth, and not itself. A range
 * covers the addresses and the ranges in it.
 */
bool host_covers(const char *pattern, const char *host);

bool port_is_web(unsigned port);

/* A published port: the one on the host's loopback, and the one in the box that it leads to. */
struct port_map {
    unsigned host; /* 0 for any that is free */
    unsigned box;
};

/* PORT, HOST:BOX or 0:BOX. The text of a map is the shortest of those. */
int port_map_parse(const char *text, struct port_map *map);
struct port_map_text {
    char text[sizeof "65535:65535"];
};
struct port_map_text port_map_text(struct port_map map);
