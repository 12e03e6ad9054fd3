/*
 * Parsing a settings file into spans: the ranges of its text that could be a secret. It is pure,
 * and accepts any bytes. A whole value comes before the spans inside it, such as the password of a
 * URL. Otherwise spans are in order and do not overlap.
 */
#pragma once

#include "lib/base/scope.h"
#include "policy/secrets.h"
#include "workspace/secrets/recognise.h"

struct value_span {
    size_t start, length;
    /*
     * What identifies it: its section and key, and within a value the hosts and the word before it.
     * Putting a placeholder in one span changes the place of no other.
     */
    char *place;
    char quote;      /* that encloses a whole value, or 0 */
    bool is_secret;  /* by its key or its shape */
    bool is_comment; /* on a line that is commented out */
    /*
     * In git's config: "user:password@" of a URL, or a header. git would send a placeholder there,
     * so such a span is emptied instead.
     */
    bool is_optional;
};

struct value_spans {
    struct value_span *items;
    size_t count;
};

#define AUTO_SPANS SCOPED(spans_free)

enum {
    PLACEHOLDER_DIGITS = 24,
    PLACEHOLDER_LENGTH = sizeof PLACEHOLDER_PREFIX - 1 + PLACEHOLDER_DIGITS
};
enum { SETTINGS_MAX = 1 << 20 }; /* bytes of a settings file */

/* `text` ends at its first NUL. */
void spans_read(enum secret_file syntax, const char *text, struct value_spans *spans);
void spans_free(struct value_spans *spans);
