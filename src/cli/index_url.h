/* Parsing the URL of a package index, and removing any part of it that may be a credential. */
#pragma once

#include "lib/net/host.h"

enum { INDEX_URL_MAX = 512 };

/* Both texts are safe to put in YAML's double quotes, or in a comment. */
struct index_url {
    struct endpoint_text host; /* as a rule names it */
    char text[INDEX_URL_MAX];  /* empty if a part of its path may be a token */
    bool had_login;
};

/* Takes the first http or https URL in `text`. */
bool index_url_parse(const char *text, struct index_url *url);
