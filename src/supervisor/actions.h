/*
 * The supervisor's side of client/action.h: what the record gets of a client's actions.
 *
 * Pixels cannot be redacted. So in a run with secrets no screenshot is kept while text is being
 * typed, and none at all once a client has brought a secret to the box.
 */
#pragma once

#include "record/kept.h"
#include "record/typing.h"
#include "supervisor/approvals/screenshot.h"

struct actions {
    struct screenshot *screenshot; /* the latest, for whoever is asked to approve */
    struct kept_store store;
    struct typing typing;
    bool is_redacting; /* the run has secrets, or keeps no content */
    bool has_seen_secret;
    int failure_status;                   /* with which a browser or a desktop has failed, or 0 */
    uint8_t text_key[SHA256_DIGEST_SIZE]; /* for the hashes of typed text, and never stored */
};

/* Only a run that has clients needs this. */
int actions_begin(struct actions *actions, const struct run *run, struct record *record,
                  bool only_hashes);

/* Records the action of a request. Returns 1, with an error, if its files cannot be kept. */
int actions_record(struct actions *actions, const json_t *request);

/* Records what is left: typed text, and files that no client has reported. */
int actions_finish(struct actions *actions);
