/* A client's connection, and the one request that it has under way. */
#pragma once

#include "frontends/route/wire.h"
#include "lib/http/message.h"
#include "lib/net/address.h"

struct caller {
    struct task task;
    struct wire wire;
    struct address_text address;
    enum caller_phase {
        CALLER_IDLE,
        CALLER_HEAD,
        CALLER_WORK,
        CALLER_RESPONDING,
        CALLER_LINGER
    } phase;
    struct http request;
    struct routing *routing; /* in CALLER_WORK */
    int64_t last_sent;       /* or when it last had nothing to send */
    bool is_last;            /* this request, on this connection */
    TAILQ_ENTRY(caller) in_all;
};

void caller_open(int fd, const union socket_address *address);
size_t callers_count(void);

/* Whether the connection ends with the answer whose head is written next. */
bool caller_closes(struct caller *caller);
