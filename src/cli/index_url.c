#include "cli/index_url.h"

#include "lib/base/alloc.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/net/address.h"
#include "policy/types.h"

/* Some services put the token in the path, where only its look gives it away. */
static bool may_hold_token(const char *path)
{
    enum { TOKEN_LEAST = 16 };
    AUTO_STRV struct strv parts = {0};

    strv_split(&parts, path, "/");
    STRV_FOREACH (part, &parts)
        if (strlen(part) >= TOKEN_LEAST && strpbrk(part, DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
            return true;
    return path[strspn(path, LETTERS DIGITS "/._~%@+-")];
}

static bool is_reachable(const char *host)
{
    struct in6_addr address;

    return !address_parse(host, &address) || address_classify(address).reach != REACH_NONE;
}

bool index_url_parse(const char *text, struct index_url *url)
{
    const char *scheme = strstr(text, "https://") ? "https://" : "http://";
    const char *start = strstr(text, scheme);
    struct endpoint endpoint;

    if (!start)
        return false;
    start += strlen(scheme);

    AUTO_FREE char *authority = xstrndup(start, strcspn(start, "/?#\"' \t"));
    const char *rest = start + strlen(authority), *at = strrchr(authority, '@');
    AUTO_FREE char *path = xstrndup(rest, strcspn(rest, "?#\"', \t"));
    /*
     * A login with a bare slash or quote in it: what looks like the host would be a part of that.
     */
    if (strchr(rest, '@') && (strchr(authority, ':') || !strchr(authority, '.') || *rest != '/'))
        return false;
    if (endpoint_parse(at ? at + 1 : authority, &endpoint) < 0 || !is_reachable(endpoint.host))
        return false;

    *url = (struct index_url){endpoint_text(endpoint.host, endpoint.port)};
    url->had_login = at || rest[strlen(path)] == '?';
    if (may_hold_token(path) || snprintf(url->text, sizeof url->text, "%s%s%s", scheme,
                                         url->host.text, path) >= INDEX_URL_MAX)
        memset(url->text, 0, sizeof url->text);
    return true;
}
