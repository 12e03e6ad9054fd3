/*
 * The keys of a policy, as one table. Loading, flags, completions, the resolved policy, the JSON
 * Schema and policy_free all read it.
 *
 * To add a key, add one row to keys.c and one field to struct policy, or to the secret, login,
 * database or tool that it belongs to. Its row names one of the types in types.h. A key of a
 * network rule takes more, because rules are also copied (narrow.c) and sent to the gateway
 * (lib/net/rules.h). A flag for the key is a row in cli/policy_flags.h. Last, run `make reference`.
 */
#pragma once

#include "policy/policy.h"

enum { POLICY_VERSION = 1 };

struct key {
    const char *path; /* dotted, from the top of the file */
    const struct type *type;
    size_t offset; /* of its field in struct policy, or in the rule or secret that it is part of */
    const char *description;
    const char *const *choices; /* NULL-ended, in the order of the field's enum; default first */
    double least, most;
};

/* Ends in a row with no path. A section comes before its keys. */
extern const struct key policy_keys[];

/* The last part of a key's path, and whether the rest is `section` ("" for the top). */
const char *key_name(const struct key *key);
bool key_is_in(const struct key *key, const char *section);

/* The key `name` in `section`; or NULL, with an error that says what may have been meant. */
const struct key *key_find(const char *section, const char *name);
