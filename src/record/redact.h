/*
 * Keeps the values of variables, the queries of URLs and passwords out of recorded commands.
 *
 * The box chooses the words, so redaction is also a way to hide things from the record. Hence what
 * motte does not know to be a secret is only ever left out as far as the end of a shell word.
 */
#pragma once

#include "lib/base/strv.h"

#define REDACTED "[redacted]"

/* All zeroes knows no variable. */
struct redactor {
    struct variable *variables;
    size_t count;
};

void redactor_add(struct redactor *redactor, const char *name, const char *value);
void redactor_free(struct redactor *redactor);

/* A quick test. If it is false, redact would give the word as it is. */
bool redactor_may_change(const struct redactor *redactor, const char *word);

/* A word as it may be recorded, as a new string. */
char *redact(const struct redactor *redactor, const char *word);

/* The same for the argument that follows `before`, without passwords too. With NULL it is none. */
char *redact_argument(const struct redactor *redactor, const char *before, const char *word);
