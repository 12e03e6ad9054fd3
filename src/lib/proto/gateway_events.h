/*
 * The network events that the gateway gives the supervisor for the record, and the queue in shared
 * memory that carries them. Many events share one system call, and they outlast a gateway that is
 * killed.
 */
#pragma once

#include "lib/base/buffer.h"

#include <stdatomic.h>

/* The only types of event that the gateway can add to the record. */
enum gateway_event {
    EVENT_DNS,
    EVENT_CONNECT,
    EVENT_HTTP,
    EVENT_BODY,
    EVENT_REPLY,
    GATEWAY_EVENTS
};

enum { EVENT_PATH_MAX = 800, EVENT_BODY_MAX = 25000 };

/*
 * The only members that they can have (docs/reference/events.md). A text is cut off after so many
 * bytes. A row of the first table is also a field of the gateway's `struct event`, and needs no
 * other code. The gateway's report.c works out those of the second.
 */
// clang-format off
#define EVENT_FIELDS(TEXT, NUMBER, FLAG) \
    TEXT(address, 300) /* that was dialled */ \
    TEXT(secret, 300)  /* its name */ \
    TEXT(operation, 1100) /* what the request means: see meaning_text */ \
    TEXT(detail, 600)  /* of a denial */ \
    TEXT(error, 2000)  /* it was allowed, and failed */ \
    TEXT(tokens, 20)   /* what became of any in its response: new, kept, refreshed or shared */ \
    TEXT(tunnel, 20)   /* it failed for being inspected: a tunnel is needed, or impossible */ \
    NUMBER(client_seen_ns) /* with that; the supervisor puts the client's program in its place */ \
    TEXT(record, 4)    /* SRV or TXT */ \
    NUMBER(updates)    /* the `exchange` of a request, whose `_method` came late */ \
    NUMBER(approval)   /* the number of the request for approval that decided it */ \
    FLAG(websocket) \
    FLAG(writes)       /* although its method only reads */ \
    FLAG(only_reads)   /* although its method does not */ \
    FLAG(tunnelled) \
    FLAG(needs_no_tunnel) /* it succeeded, after an event with `tunnel` for its host */ \
    FLAG(flagged) \
    FLAG(published) \
    FLAG(approved) \
    FLAG(untrusted) \
    FLAG(scrubbed)     /* its response was altered */

#define EVENT_MEMBERS(TEXT, NUMBER, FLAG) \
    TEXT(host, 300) NUMBER(port) TEXT(method, 300) TEXT(path, EVENT_PATH_MAX) FLAG(truncated) \
    TEXT(decision, 20) TEXT(rule, 300) TEXT(reason, 40) NUMBER(count) NUMBER(omitted) \
    NUMBER(exchange) NUMBER(status) NUMBER(bytes) FLAG(incomplete) \
    NUMBER(grpc_status) NUMBER(request_bytes) \
    TEXT(body, EVENT_BODY_MAX) /* JSON, whose members the supervisor puts in its place */ \
    EVENT_FIELDS(TEXT, NUMBER, FLAG)
// clang-format on

#define AS_CONSTANT(name, ...) MEMBER_##name,
enum event_member { EVENT_MEMBERS(AS_CONSTANT, AS_CONSTANT, AS_CONSTANT) MEMBER_COUNT };
#undef AS_CONSTANT

/* Writing one. A text that is NULL, a number that is 0 and a flag that is false are left out. */

void event_begin(struct buffer *out, enum gateway_event type); /* empties `out` first */
void event_put_text(struct buffer *out, enum event_member member, const char *text);
void event_put_number(struct buffer *out, enum event_member member, uint64_t number);
void event_put_size(struct buffer *out, enum event_member member, uint64_t size); /* even if 0 */
void event_put_flag(struct buffer *out, enum event_member member, bool is_set);
struct span event_end(struct buffer *out);

/* Reading one */

struct member_value {
    const char *name;
    enum member_kind { KIND_TEXT, KIND_NUMBER, KIND_FLAG } kind;
    const char *text; /* in the bytes that were read */
    uint64_t number;
};

struct network_event {
    const char *type;
    uint64_t present; /* a bit for each enum event_member */
    size_t count;
    struct member_value values[MEMBER_COUNT];
};

/* False if the next bytes are not an event. Nothing in them is trusted. */
bool event_read(struct reader *reader, struct network_event *event);

/* The queue */

enum { EVENT_QUEUE_BYTES = 128 << 10 };

/* All zeroes at first. Positions count all the bytes so far, and wrap around. */
struct event_queue {
    _Alignas(64) _Atomic uint32_t written;  /* by the gateway */
    _Alignas(64) _Atomic uint32_t recorded; /* by the supervisor; a futex, to wait for room */
    atomic_bool wants_message; /* the supervisor will not look again before a GATEWAY_QUEUED */
    _Alignas(64) char bytes[EVENT_QUEUE_BYTES];
};
