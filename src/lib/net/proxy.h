/* The upstream proxy, as HTTPS_PROXY, HTTP_PROXY and NO_PROXY name it. */
#pragma once

#include "lib/net/host.h"

struct proxy {
    struct endpoint endpoint; /* with no host if there is none */
    char *login;              /* USER:PASSWORD, or NULL */
};

/* Takes [http://][USER:PASSWORD@]HOST[:PORT][/]. Its errors do not quote the URL. */
int proxy_parse(const char *url, struct proxy *proxy);

/* Whether `exceptions` covers a destination: *, domains, addresses or ranges, maybe with ports. */
bool proxy_is_bypassed(const char *exceptions, const char *host, unsigned port);
