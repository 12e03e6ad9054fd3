/* Asking the supervisor for an approval, which someone outside the box decides. */
#pragma once

#include "lib/base/json.h"
#include "lib/net/rules.h"
#include "lib/os/channel.h"
#include "lib/os/loop.h"

#include <stdint.h>
#include <sys/queue.h>

/* All zeroes until the request is sent. */
struct pending_ask {
    struct task *task; /* woken by the answer */
    bool answered;
    enum reason answer;              /* REASON_NONE if it is approved */
    unsigned request;                /* the number of the approval request that was decided */
    char *detail;                    /* of a denial, for the client and the record; or NULL */
    const struct endpoint *unlisted; /* if it asks for this, other requests wait behind it */
    bool is_behind;
    TAILQ_ENTRY(pending_ask) in_queue;
};

/* Takes `question`, which has the members of an approval request. */
void ask_supervisor(struct pending_ask *pending_ask, struct task *task, json_t *question);
void ask_answer(const struct message *answer);

/*
 * False unless another request has asked for this destination. It then shares a denial of that one.
 * After any other end of it, `pending_ask` is all zeroes again and its task is woken.
 */
bool ask_wait_behind(struct pending_ask *pending_ask, struct task *task,
                     const struct endpoint *unlisted);

/* Denies the request if it is still waiting. */
void ask_withdraw(struct pending_ask *pending_ask);

/* Withdraws it too. */
void ask_free(struct pending_ask *pending_ask);

/* Whether a destination that the rules have refused is asked about instead. */
bool ask_is_offered(const char *host, unsigned port, struct rule_decision decision);
