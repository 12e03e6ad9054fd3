/*
 * The requests that wait for a person, and the one place where they are decided. Questions come
 * from gateways, from calls of tools, from motte-ask and from clients of the box. Decisions come
 * only from outside the box: from the terminal, `motte approve` or the policy's approver. A request
 * that nobody answers is denied.
 *
 * Unless it says otherwise, a function fails only if the run must end.
 */
#pragma once

#include "lib/net/reason.h"
#include "lib/proto/gateway.h"
#include "supervisor/approvals/question.h"
#include "supervisor/approvals/screenshot.h"
#include "supervisor/grants/grants.h"

#include <sys/socket.h>
#include <sys/un.h>

enum { PENDING_MAX = 16 };

struct reply_to_waiter {
    const struct question *question;
    enum reason answer; /* REASON_NONE for an approval */
    bool is_remembered; /* an earlier decision gave it, and nobody was asked */
    unsigned number;    /* of the request that was decided, or 0 */
    const char *detail; /* of a denial, such as the person's reason; or NULL */
};

/* A GATEWAY_ANSWER, or a message of another type with the same fields. */
struct message reply_as_message(int type, uint64_t id, struct reply_to_waiter reply);

/* Whoever waits for an answer. Each gets exactly one reply. */
struct waiter {
    void (*reply)(const struct waiter *waiter, struct reply_to_waiter reply);
    void *asker;
    uint64_t id;                /* the asker's own number for it */
    int connection;             /* a client's, which withdraws by hanging up; or 0 */
    struct sockaddr_un address; /* of motte-ask */
    socklen_t address_length;
};

/* Equal questions are one request with many waiters. */
struct pending {
    unsigned number; /* never used twice */
    struct question question;
    int64_t deadline_ns;
    struct waiter waiters[ASKS_MAX];
    size_t waiter_count;
    struct screenshot screenshot; /* the latest when it was asked */
};

struct approvals {
    const struct state *state;
    const struct run *run;
    struct record *record;
    struct grants *grants;
    double timeout_s; /* 0 for the default */

    struct pending *pending; /* the oldest first */
    size_t count;
    unsigned last_number;
    json_t *remembered; /* decisions that last, by their scope */
    uint64_t recorded, omitted;
    int follower; /* the connection of a client that is told of network requests, or 0 */
    struct screenshot screenshot; /* the latest */
};

struct decision {
    enum reason answer; /* REASON_NONE for an approval */
    double for_s;
    const char *by;
    const char *detail;    /* or NULL */
    const char *who, *why; /* the person's name and reason, or NULL */
};

/* Fails if a name or a reason is too long. */
int decision_check(struct decision decision);

/* Takes `question`. The reply may come before this returns. */
int approvals_ask(struct approvals *approvals, struct question question, struct waiter waiter);

struct pending *approvals_find(const struct approvals *approvals, unsigned number); /* or NULL */

/* Returns 1, with an error, if there is no such request or what it asks cannot be done. */
int approvals_decide(struct approvals *approvals, unsigned number, struct decision decision);

/* Approves the requests that a grant by `motte grant` has made needless. */
int approvals_release_granted(struct approvals *approvals, struct access granted, double for_s,
                              const char *by);

int approvals_withdraw(struct approvals *approvals, const void *asker, uint64_t id);
/* For a client whose agent no longer waits for this network request. Returns 1 if there is none. */
int approvals_withdraw_request(struct approvals *approvals, unsigned number, const char *detail);
int approvals_withdraw_all(struct approvals *approvals, const void *asker);

/* Denies what has waited too long, and drops what a client no longer waits for. */
int approvals_expire(struct approvals *approvals);
int64_t approvals_next_expiry(const struct approvals *approvals); /* INT64_MAX for none */

/* The number of the oldest request, or 0. */
static inline unsigned approvals_oldest(const struct approvals *approvals)
{
    return approvals->count ? approvals->pending->number : 0;
}

json_t *approvals_describe(const struct approvals *approvals, const struct pending *pending);

/* When the box has gone: denies all that still waits. */
int approvals_finish(struct approvals *approvals);
void approvals_free(struct approvals *approvals);
