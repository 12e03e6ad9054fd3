/* Where requests carry credentials, and how they spell them. Pure. */
#pragma once

#include "lib/http/message.h"

/* Whether services commonly take a credential in a header of this name. */
bool credential_header(const char *name);

bool credential_parameter(const char *name); /* the same for a query parameter */

/* The value of a header: "Bearer TOKEN", "Token token=TOKEN", "TOKEN", or Basic's two halves. */
struct header_credential {
    char *prefix; /* all before the token */
    char *token;
    char *password; /* for Basic, whose user is the token; else NULL */
};

#define AUTO_CREDENTIAL SCOPED(credential_free)

struct header_credential credential_parse(const char *value);
void credential_free(struct header_credential *credential);

/* Whether `text` occurs anywhere in the token or the password. */
bool credential_mentions(const struct header_credential *credential, const char *text);

/* These two are about a token or a password that is wholly the placeholder. */
bool credential_is(const struct header_credential *credential, const char *placeholder);
void credential_replace(struct header_credential *credential, const char *placeholder,
                        const char *value);

void credential_add_field(struct http *head, const char *name,
                          const struct header_credential *credential);
