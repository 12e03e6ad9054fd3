/* Where requests carry credentials, and how they spell them. Pure. */
#pragma once

#include "lib/base/buffer.h"

/* Whether services commonly take a credential in a header of this name. */
bool credential_header(const char *name);

bool credential_parameter(const char *name); /* the same for a query */

/* The value of a header: "Bearer TOKEN", "Token token=TOKEN", "TOKEN", or Basic's two halves. */
struct credential_place {
    char *lead; /* all before the token */
    char *token;
    char *password; /* for Basic, whose user is the token; else NULL */
};

#define AUTO_CREDENTIAL SCOPED(credential_free)

struct credential_place credential_parse(const char *value);
void credential_free(struct credential_place *credential);

bool credential_mentions(const struct credential_place *credential,
                         const char *text); /* anywhere */

/* These two are about a token or a password that is wholly the placeholder. */
bool credential_is(const struct credential_place *credential, const char *placeholder);
void credential_replace(struct credential_place *credential, const char *placeholder,
                        const char *value);

void credential_put(struct buffer *out, const char *name,
                    const struct credential_place *credential);
