/*
 * The supervisor's side of record/action.h: what the record gets of a client's actions.
 *
 * Pixels cannot be redacted. So in a run with secrets no screenshot is kept while text is being
 * typed, and none at all once a client has brought a secret to the box.
 */
#pragma once

#include "record/kept.h"
#include "record/typing.h"

struct session;

/* All zeroes is a run that has no clients. */
struct actions {
    struct kept_store store;
    struct typing typing;
    bool is_guarded; /* the run has secrets, or keeps no content */
    bool has_seen_secret;
    uint8_t text_key[SHA256_DIGEST_SIZE]; /* for the hashes of typed text, and never stored */
};

int actions_begin(struct session *session);

/* Records the action of an order. Returns 1, with an error, if its files cannot be kept. */
int actions_take(struct session *session, const json_t *order);

/* Records what is left: typed text, and files that no client has told of. */
int actions_finish(struct session *session);
