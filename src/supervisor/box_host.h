/*
 * What a running box needs of the process that runs it. For the agent's box that is the supervisor.
 * For a tool's it is a tool runner, which has no approvals and no secrets, and passes each of these
 * on to the supervisor.
 */
#pragma once

#include "lib/proto/ask.h"
#include "supervisor/approvals/approvals.h"
#include "supervisor/secrets/credentials.h"

struct box_host {
    void *self;

    /* For the gateway, which is answered later by gateway_answer. `question` is taken. */
    int (*ask)(void *self, uint64_t id, json_t *question);
    int (*withdraw)(void *self, uint64_t id);

    /* For motte-ask; NULL if nothing can be granted. Returns 1, with an error, to refuse. */
    int (*ask_for_access)(void *self, const struct ask_message *message, struct waiter waiter);

    /* As credentials_open and refresh_start. */
    int (*open_secrets)(void *self, enum secrets_reader reader);
    void (*refresh_secret)(void *self, size_t number, int gateway);

    /* The command has stopped, and so should its caller's job. */
    void (*suspend)(void *self);
};
