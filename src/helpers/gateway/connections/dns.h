/*
 * The box's name server. Every name gets a synthetic address, allowed or not. No query is passed
 * on: for the SRV or TXT records of a name that a rule spells out, the gateway makes one of its
 * own.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/address.h"
#include "lib/net/host.h"

enum dns_type { DNS_A = 1, DNS_TXT = 16, DNS_AAAA = 28, DNS_SRV = 33, DNS_HTTPS = 65 };

/* A header, the longest name, a type and a class */
enum { DNS_QUESTION_MAX = 12 + HOST_MAX + 2 + 4 };

struct dns_question {
    char name[HOST_MAX + 1]; /* with ? for a byte that a host name cannot have */
    size_t type;
    size_t end; /* where it ends in the query */
};

/* False for anything but a query with one question. Pure. */
bool dns_read(struct span query, struct dns_question *question);

struct dns_query {
    struct dns_question question;
    char start[DNS_QUESTION_MAX]; /* as far as the question's end */
    uint32_t position;            /* after its event, in the queue */
    int rcode;
    struct in6_addr address;
    const struct rule *rule; /* that allows a real lookup, or NULL if there is none */
};

/* Decides and reports. False if it gets no reply. `has_room` is whether it could wait for one. */
bool dns_begin(struct span bytes, bool has_room, struct dns_query *query);

/* Adds the reply, or a truncated one if it is longer than `most`. False while it must wait. */
bool dns_reply(const struct dns_query *query, size_t most, struct buffer *out);
