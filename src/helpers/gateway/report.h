/*
 * What the gateway tells the supervisor, for the record. An attempt is reported before it goes on,
 * and the report waits if the supervisor is behind.
 */
#pragma once

#include "lib/net/rules.h"
#include "lib/proto/gateway.h"

struct event {
    enum gateway_event type;
    const char *host;
    unsigned port;
    const char *method, *path; /* with no query */
    struct ruling ruling;
    const char *address; /* that was dialled */
    const char *secret;  /* its name */
    const char *detail;  /* of a denial */
    const char *error;   /* it was allowed, and failed */
    const char
        *tokens; /* what became of those in its reply: "new", "kept", "refreshed" or "shared" */
    bool flagged, published, approved, untrusted;
    bool scrubbed; /* its reply was altered */
};

void report(const struct event *event);

/* Attempts that came faster than the kernel could keep them. */
void report_lost(enum gateway_event type, uint64_t count);

/* Bytes through the gateway. The first is false if these would pass the limit, which is then spent.
 */
bool meter_upload(uint64_t bytes);
uint64_t meter_upload_left(void);
void meter_download(uint64_t bytes);

/* Sends the counts of equal events now, before their second is over. */
void report_flush(void);

/* Sends what was only counted, and the last word. */
void report_finish(void);
