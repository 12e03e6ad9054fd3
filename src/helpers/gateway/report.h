/*
 * The events that the gateway sends to the supervisor for the record. An attempt is reported before
 * it proceeds, and the report blocks if the supervisor is behind.
 */
#pragma once

#include "lib/net/rules.h"
#include "lib/proto/gateway.h"

struct event {
    enum gateway_event type;
    const char *host;
    unsigned port;
    const char *method, *path; /* with no query */
    struct rule_decision decision;
    const char *address; /* that was dialled */
    const char *secret;  /* its name */
    const char *detail;  /* of a denial */
    const char *error;   /* it was allowed, and failed */
    const char *tokens;  /* what became of any in its response: new, kept, refreshed or shared */
    bool flagged, published, approved, untrusted;
    bool scrubbed; /* its response was altered */
};

void report(const struct event *event);

/* Counts attempts that arrived faster than the kernel could queue them. */
void report_lost(enum gateway_event type, uint64_t count);

/* Sends the counts of equal events now, before their second is over. */
void report_flush(void);

/* Sends the totals of omitted events, and then GATEWAY_FINISHED. */
void report_finish(void);
