/*
 * The cookies of logins, which the box never holds. They are kept and sent as RFC 6265 has it, but
 * only among the hosts of the same secrets, and only over TLS. All of this is pure.
 */
#pragma once

#include "base/strv.h"
#include "gateway/buffer.h"

#include <time.h>

enum { COOKIES_MAX = 128, COOKIE_BYTES_MAX = 4096 };

struct cookie {
    char *name, *value, *domain, *path;
    bool is_host_only, is_http_only;
    time_t ends;      /* or 0 */
    uint64_t secrets; /* a bit for each of its host's */
};

/* All zeroes is empty. */
struct jar {
    struct cookie items[COOKIES_MAX];
    size_t count;
};

/* Where a request goes. */
struct cookie_place {
    const char *host, *path;
    uint64_t secrets;
    time_t now;
};

/* Takes in a Set-Cookie. Returns the cookie if it has a new value, and else NULL. */
const struct cookie *jar_store(struct jar *jar, const char *header, struct cookie_place place);

/* Adds NAME=VALUE for each that goes there, those of longer paths first. */
void jar_list(const struct jar *jar, struct cookie_place place, struct strv *pairs);

/* Whether replies should be scrubbed of it. To cover every cookie's value would spoil pages. */
bool cookie_is_a_session(const struct cookie *cookie);

void jar_free(struct jar *jar);
