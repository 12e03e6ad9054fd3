/*
 * The box's name server. It forwards nothing: every name gets a synthetic address, allowed or not.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/host.h"

enum dns_type { DNS_A = 1, DNS_AAAA = 28, DNS_HTTPS = 65 };

struct dns_question {
    char name[HOST_MAX + 1]; /* with ? for a byte that a host name cannot have */
    size_t type;
    size_t end; /* where it ends in the query */
};

/* False for anything but a query with one question. Pure. */
bool dns_read(struct span query, struct dns_question *question);

/* Answers one query that waits on the socket. False if none does. */
bool dns_serve(int fd);
