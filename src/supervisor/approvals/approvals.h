/*
 * What waits for a person, and the one place where that is decided. Questions come from the
 * gateway, from calls of tools, from motte-ask and from clients that act on the box. Answers come
 * only from outside: the terminal, `motte approve`, or an approver program. No answer is a no.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/net/reason.h"
#include "lib/proto/gateway.h"
#include "supervisor/approvals/screenshot.h"

#include <sys/un.h>

#define FOR_ONCE 0.0
#define FOR_THE_RUN 1e9 /* seconds */

enum { PENDING_MAX = 16 };

struct session;

/* Whom to tell: the gateway or a tool runner by a ticket, motte-ask at an address, or a client. */
struct waiter {
    uint64_t ticket;
    pid_t runner; /* or 0 */
    struct sockaddr_un address;
    socklen_t address_length;
    int line; /* a client's, which is closed once it has been told; or 0 */
};

/* Equal questions are one request with many waiters. */
struct pending {
    unsigned number; /* never used twice */
    json_t *question;
    int64_t deadline_ns;
    struct waiter waiters[ASKS_MAX];
    size_t waiter_count;
    struct screenshot screenshot; /* the latest when it was asked */
};

/* All zeroes is empty. */
struct approvals {
    struct pending *pending; /* the oldest first */
    size_t count;
    unsigned last_number;
    json_t *standing; /* decisions that last, by what they cover */
    uint64_t recorded, omitted;
    struct screenshot screenshot; /* the latest */
};

struct decision {
    enum reason answer; /* REASON_NONE for yes */
    double for_s;
    const char *by;
    const char *detail; /* or NULL */
};

/* These fail only if the record does. The first takes `question`. */
int approvals_ask(struct session *session, json_t *question, struct waiter waiter);
int approvals_withdraw(struct session *session, const struct waiter *waiter);
int approvals_withdraw_all(struct session *session, pid_t runner);
int approvals_release_granted(struct session *session, const json_t *grant, double for_s);
int approvals_expire(struct session *session);
int approvals_finish(struct session *session);

/* Returns 1, with an error, if there is no such request or what it asks cannot be done. */
int approvals_decide(struct session *session, unsigned number, struct decision decision);

/* "once", "run" or a TIME. */
int approvals_parse_span(const char *text, double *for_s);

json_t *approvals_describe(const struct session *session, const struct pending *pending);
void approvals_free(struct approvals *approvals);
