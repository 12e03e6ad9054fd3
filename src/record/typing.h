/*
 * Typed text that is not in the record yet. A secret can be typed in pieces or key by key, so text
 * is joined, and is redacted only once the typing has ended. The moment at which it ends never
 * depends on how much the text resembles a secret.
 */
#pragma once

#include "record/secret_set.h"

/* All zeroes is the start. */
struct typing {
    char *text;   /* the end of what is recorded, in case a secret began there; then the rest */
    size_t start; /* of that rest */
    json_t *last; /* what names the last action that typed, and its field; NULL if nothing waits */
    size_t last_start; /* of its text */
};

/* Whether the fields of an action end any typing before it, as a click and Return do. */
bool typing_ends_at(const struct typing *typing, const json_t *action,
                    const struct secret_set *secrets);

/* Moves what an action types, if anything, out of its fields. True if the typing has now ended. */
bool typing_add(struct typing *typing, json_t *action);

/* The fields of an action with all that waits, redacted; or NULL. Sets *had_secret if it was. */
json_t *typing_take(struct typing *typing, const struct secret_set *secrets, bool *had_secret);

void typing_free(struct typing *typing);
