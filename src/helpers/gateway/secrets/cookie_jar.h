/*
 * The cookies that the box never holds. They are kept and sent as RFC 6265 has it, but only among
 * the hosts of one group, and never between TLS and plain HTTP. All of this is pure.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/strv.h"

#include <time.h>

enum { COOKIES_MAX = 512, COOKIE_BYTES_MAX = 4096 };

struct cookie {
    char *name, *value, *domain, *path;
    bool is_host_only, is_http_only, is_secure;
    time_t ends;              /* or 0 */
    unsigned __int128 groups; /* a bit for each */
};

/* All zeroes is empty. */
struct cookie_jar {
    struct cookie items[COOKIES_MAX];
    size_t count;
};

/* Where a request goes. */
struct cookie_context {
    const char *host, *path;
    unsigned __int128 groups;
    time_t now;
    bool is_secure;
};

/* Stores a Set-Cookie. Returns the cookie if it has a new value, and else NULL. */
const struct cookie *cookie_jar_store(struct cookie_jar *jar, const char *header,
                                      struct cookie_context context);

/* Adds NAME=VALUE for each that goes there, those of longer paths first. */
void cookie_jar_list(const struct cookie_jar *jar, struct cookie_context context,
                     struct strv *pairs);

/* Whether it has a cookie of the name that `header` starts with, for that host. */
bool cookie_jar_has(const struct cookie_jar *jar, const char *header, const char *host);

/* Whether a NAME=VALUE, with any attributes, is surely no session. */
bool cookie_is_ordinary(const char *header);

/* Whether responses should be scrubbed of it. Masking every cookie's value would break pages. */
bool cookie_is_a_session(const struct cookie *cookie);

void cookie_jar_free(struct cookie_jar *jar);
