/*
 * The events that the gateway gives the supervisor for the record. An attempt proceeds only once
 * it is in the record's file, so none is lost if motte is killed.
 */
#pragma once

#include "lib/net/rules.h"
#include "lib/proto/gateway.h"
#include "lib/proto/gateway_events.h"

#define AS_TEXT(name, most) const char *name;
#define AS_NUMBER(name) uint64_t name;
#define AS_FLAG(name) bool name;

struct event {
    enum gateway_event type;
    const char *host;
    unsigned port;
    const char *method, *path; /* with no query */
    struct rule_decision decision;
    EVENT_FIELDS(AS_TEXT, AS_NUMBER, AS_FLAG)
};

/* Takes the descriptor of a GATEWAY_QUEUE. */
int report_open(int queue);

void report(const struct event *event);

/* A request whose reply has yet to be reported. All zeroes is none. */
struct reported_request {
    uint64_t exchange;
    bool is_counted; /* as one of many equal ones, which share that number */
};

/* The position after the events so far. If they are not recorded yet, all tasks are woken later. */
uint32_t report_position(void);
bool report_is_recorded(uint32_t position);

/* The same as report, for a request that is about to be sent. A write is never only counted. */
struct reported_request report_sending(const struct event *event, bool is_write);

/* `members` is from sent_body_finish. */
void report_body(struct reported_request request, const char *members);

struct reply {
    unsigned status; /* 0 if no head arrived */
    unsigned grpc_status;
    bool is_complete;
    uint64_t bytes, request_bytes; /* of the bodies */
};

/* Clears `request`, and does nothing if it is none. */
void report_reply(struct reported_request *request, struct reply reply);

/* Counts attempts that arrived faster than the kernel could queue them. */
void report_lost(enum gateway_event type, uint64_t count);

/* Gives the counts of equal and omitted events now, before their second is over. */
void report_flush(void);

/*
 * Sends a message, with `fd` unless that is -1. The supervisor handles it after the events so far,
 * and before any later one.
 */
int report_message(struct message *message, int fd);
