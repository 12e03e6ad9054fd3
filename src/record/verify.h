/*
 * Verifying a whole record. The hash chain covers every line except the last, and cannot show that
 * lines were cut from the end. The head does: the one in end.json, or one that the user kept
 * elsewhere.
 */
#pragma once

#include "record/reader.h"
#include "state/run.h"

enum { EXIT_NOT_INTACT = 1 };

struct verification {
    char *fault; /* why the record is not intact, or NULL if it is */
    bool interrupted;
    bool should_be_signed; /* its policy says so, and it has ended */
    uint64_t count;
    struct hash head;
};

#define AUTO_VERIFICATION SCOPED(verification_free)

/* `head` is what the user expects, or NULL. Fails only if it cannot check the record. */
int record_verify(const struct run *run, const char *head, struct verification *result);
void verification_free(struct verification *result);

/* The fault of a record that `reader` has read to its end, as a new string; or NULL. */
char *record_find_damage(const struct record_reader *reader, const struct run *run);
