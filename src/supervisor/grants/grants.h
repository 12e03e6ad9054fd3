/*
 * Grants to a box that is running, and taking them back. What is granted is an object with one of
 * the members `allow`, `read` and `write`.
 */
#pragma once

#include "lib/base/json.h"

#include <stdbool.h>
#include <stdint.h>

struct session;

struct grant {
    const char *kind;
    char *what;       /* a rule in its one spelling, or a real path */
    int64_t until_ns; /* INT64_MAX for the whole run */
    int mount;        /* of a path, or -1 */
};

/* All zeroes is none. */
struct grants {
    struct grant *items;
    size_t count;
    json_t *policy_rules; /* the policy's that are left, once that may differ from all */
};

/* The member `kind`, with `text` in its one spelling; or NULL, with an error, if it cannot be. */
json_t *grants_check(const struct session *session, const char *kind, const char *text);

/* Whether it is a host that the policy allows only some requests to. */
bool grants_would_lift(const struct session *session, const json_t *wanted);

/* These two return -1 if the record fails, and 1 with an error if they cannot do it. */
int grants_give(struct session *session, const json_t *wanted, double for_s, const char *by);
int grants_revoke(struct session *session, const json_t *wanted, const char *by);

/* Whether just that has been granted, and still is. */
bool grants_have(const struct grants *grants, const json_t *wanted);

/* Whether any rule has this host. */
bool grants_still_allow(struct session *session, const json_t *wanted);

int grants_expire(struct session *session);
int64_t grants_next_expiry(const struct grants *grants); /* INT64_MAX for none */

/* `for_s` as the record has it: seconds, "once" or "run". */
json_t *grants_span(double for_s);

void grants_free(struct grants *grants);
