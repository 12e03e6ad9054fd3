/* The logins of a policy: where a host issues tokens, and where those may go. No token is here. */
#pragma once

#include "lib/net/rules.h"

struct login {
    char *name;
    struct strv token_urls;
    struct rules hosts; /* with only a host and a port each */
    struct strv fields; /* of a reply; a dot leads into an object */
    char *header;
    char *query; /* a parameter that may carry a token too, or NULL */
    bool keep;
    json_t *files; /* templates (login_template.h) by their paths in the home, or NULL */
    char *place;   /* where it was first written, for messages */
};

struct logins {
    struct login *items;
    size_t count;
};

enum { LOGINS_MAX = 8, LOGIN_FIELDS_MAX = 4 };

void logins_free(struct logins *logins);

/* As secret_placeholder, for the token in one field. A new string. */
char *login_placeholder(const struct login *login, const char *field);
