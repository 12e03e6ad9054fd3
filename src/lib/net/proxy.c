#include "lib/net/proxy.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/net/address.h"
#include "lib/net/url_path.h"

int proxy_parse(const char *url, struct proxy *proxy)
{
    const char *scheme_end = strstr(url, "://"), *rest = scheme_end ? scheme_end + 3 : url;
    const char *at = strrchr(rest, '@'), *host = at ? at + 1 : rest;
    AUTO_FREE char *authority = xstrndup(host, strcspn(host, "/"));
    AUTO_FREE char *login = at ? xstrndup(rest, (size_t)(at - rest)) : NULL;

    if (scheme_end && strncasecmp(url, "http://", strlen("http://")) != 0)
        return fail("motte can use only an http:// proxy");
    if (endpoint_parse(authority, &proxy->endpoint) < 0)
        return fail("write it like http://user:password@proxy.example.com:3128");
    proxy->endpoint.port = proxy->endpoint.port ?: PORT_HTTP;
    proxy->login = login ? url_decode(login) : NULL;
    return 0;
}

static bool exception_covers(const char *entry, const char *host, unsigned port)
{
    struct in6_addr address;
    struct endpoint domain;

    if (text_is(entry, "*") || (address_parse(host, &address) && address_within(address, entry)))
        return true;
    if (endpoint_parse(entry + strspn(entry, "*."), &domain) < 0 ||
        (domain.port && domain.port != port))
        return false;

    AUTO_FREE char *beneath = xformat("*.%s", domain.host);
    return text_is(host, domain.host) || host_covers(beneath, host);
}

bool proxy_is_bypassed(const char *exceptions, const char *host, unsigned port)
{
    AUTO_STRV struct strv entries = {0};

    strv_split(&entries, exceptions, ", ");
    STRV_FOREACH (entry, &entries)
        if (exception_covers(entry, host, port))
            return true;
    return false;
}
