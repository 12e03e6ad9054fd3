#include "lib/net/url.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"

#include <string.h>

int url_parse(const char *text, struct url *url)
{
    url->is_plain = strncasecmp(text, "http://", strlen("http://")) == 0;
    if (!url->is_plain && strncasecmp(text, "https://", strlen("https://")) != 0)
        return fail("the URL must start with https:// or http://");

    const char *start = strstr(text, "//") + 2;
    AUTO_FREE char *authority = xstrndup(start, strcspn(start, "/?#"));
    if (strchr(authority, '@'))
        return fail("the URL cannot contain a user name or password; define those as a secret");
    if (endpoint_parse(authority, &url->endpoint) < 0)
        return -1;
    url->endpoint.port = url->endpoint.port ?: url->is_plain ? PORT_HTTP : PORT_HTTPS;
    url->rest = start + strlen(authority);
    return 0;
}
