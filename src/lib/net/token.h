/* The tokens that a host issues, and what a box holds in their place. Pure. */
#pragma once

#include "lib/base/json.h"

#include <stdbool.h>

/* The member of a document that a name with dots leads to; or NULL. */
json_t *token_member(const json_t *document, const char *field);

/* The claims of a JWT, as a new object; NULL if `token` is none. */
json_t *token_claims(const char *token);

/*
 * A new string. It is `placeholder`; or for a JWT, another with the same claims, since clients read
 * those, and `placeholder` for its signature.
 */
char *token_placeholder(const char *placeholder, const char *token);

/* Whether `text` is one that token_placeholder may have given, for whatever token. */
bool token_is_placeholder(const char *placeholder, const char *text);
