/* Which server a request is for, as far as its head tells. Pure. */
#pragma once

#include "lib/http/message.h"
#include "lib/http/port_name.h"

enum destination_kind {
    TO_ROUTER,
    TO_ANY,          /* every server gives the same answer */
    TO_LEAST_LOADED, /* it makes a sandbox */
    TO_SANDBOX,      /* the server that holds the sandbox `id` */
    TO_HOLDER,       /* of something else, which is found by asking in turn */
    TO_ALL,          /* a listing */
};

struct route_destination {
    enum destination_kind kind;
    char id[SANDBOX_ID_LENGTH + 1]; /* begins with the prefix of the server that made it; or "" */
    uint64_t hash;                  /* orders the servers alike in every router */
    const char *listed_by;          /* the member that identifies an item of a listing */
    bool is_paged;
    bool is_port;      /* a program in the box answers it */
    bool may_create;   /* a named MCP session, which is made if no server has it */
    bool is_read_only; /* and so may be sent twice */
};

struct route_destination destination_of(const struct http *request);

uint64_t destination_hash(const char *text);
