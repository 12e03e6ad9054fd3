/*
 * The types of the policy's keys. Each checks and stores a value, shows it again, and states its
 * rule in JSON Schema. Values come as text, so that files and flags are judged by the same code.
 */
#pragma once

#include "policy/keys.h"

/* What a file must hold for a key. A list's items are text; a table's are any scalars. */
enum shape { SHAPE_SECTION, SHAPE_TEXT, SHAPE_NUMBER, SHAPE_LIST, SHAPE_TABLE };

/* One scalar, or one item of a list or a table, on its way into a policy. */
struct setting {
    const struct policy_request *request;
    struct policy *policy;
    const struct key *key;
    const char *name; /* in a table */
    const char *text;
};

struct type {
    enum shape shape;
    int (*set)(const struct setting *setting);
    /* The value in `field` as a policy file would have it, or NULL if it is not set. */
    json_t *(*describe)(const struct key *key, const void *field);
    const char *schema; /* to which the key adds its choices and its range */
};

extern const struct type section_type, version_type, extends_type, choice_type, whole_type,
    number_type, seconds_type, paths_type, patterns_type, home_type, names_type, variables_type,
    hosts_type;

/* `text` with a leading ~ replaced by `home`, as a new string; or NULL with an error. */
char *expand_home(const char *text, const char *home);

/* A JSON number that prints as 2 and not as 2.0. */
json_t *json_number_of(double number);
