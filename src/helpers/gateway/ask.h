/* Asking the supervisor for an approval, which someone outside the box decides. */
#pragma once

#include "lib/base/json.h"
#include "lib/net/rules.h"
#include "lib/os/loop.h"

#include <stdint.h>

/* All zeroes until the request is sent. */
struct pending_ask {
    struct task *task; /* woken by the answer */
    bool answered;
    enum reason answer; /* REASON_NONE if it is approved */
};

/* Takes `question`, which has the members of an approval request. */
void ask_supervisor(struct pending_ask *pending_ask, struct task *task, json_t *question);
void ask_answer(uint64_t id, enum reason answer);

/* Denies the request if it is still waiting. */
void ask_withdraw(struct pending_ask *pending_ask);

/* Whether a destination that the rules have refused is asked about instead. */
bool ask_is_offered(const char *host, unsigned port, struct rule_decision decision);
