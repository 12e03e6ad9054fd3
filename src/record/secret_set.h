/*
 * Finds a run's secrets in any bytes, in each of their spellings (lib/base/spellings.h) and in
 * either letter case, since a host name loses its own. Each becomes ${NAME}.
 *
 * Only a whole secret matches. To treat the start of one differently from other text would let
 * whoever writes guesses and reads the record learn it byte by byte.
 *
 * A forked process finds none, since the values are in lib/os/secret_memory.h.
 */
#pragma once

#include "lib/base/json.h"

/* A shorter value is ignored: it would turn up by chance. */
enum { SECRET_LENGTH_MIN = 6 };

/* All zeroes knows none. */
struct secret_set {
    struct spelling **buckets; /* by their first bytes; NULL until there is one */
};

void secret_set_add(struct secret_set *secrets, const char *name, const char *value);
void secret_set_free(struct secret_set *secrets);

static inline bool secret_set_has_any(const struct secret_set *secrets)
{
    return secrets->buckets;
}

bool secret_set_finds(const struct secret_set *secrets, const char *bytes, size_t length);

struct redacted {
    char *bytes; /* new, and NUL-ended */
    size_t length;
    size_t count; /* of the secrets that were replaced */
};

/* The bytes from `start` on. Those before it only count toward a secret that goes on past it. */
struct redacted secret_set_redact(const struct secret_set *secrets, const char *bytes,
                                  size_t length, size_t start);

/* A copy with every string and key redacted, at any depth; or NULL if none holds a secret. */
json_t *secret_set_redact_json(const struct secret_set *secrets, const json_t *value);
