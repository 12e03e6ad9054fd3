#include "frontends/browser/admission.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/websocket.h"
#include "lib/http/writer.h"

#include <nettle/memops.h>

void admission_put_response(struct buffer *out, unsigned status, const char *type, const char *body)
{
    http_put_status(out, status, status == 200 ? NULL : "Refused");
    http_put_field(out, "Content-Type", type);
    http_put_framing(out, BODY_SIZED, strlen(body));
    http_end_head(out, true);
    buffer_add_text(out, body);
}

static enum admission reject(struct buffer *out, unsigned status, const char *why)
{
    admission_put_response(out, status, "text/plain", why);
    return ADMIT_NOBODY;
}

/*
 * Any other name may be an attacker's, made to resolve to the loopback. The port may be any, since
 * a tunnel changes it.
 */
static bool is_for_loopback(const struct http *http)
{
    const char *host;

    if (http_find(http, "Host", &host) != 1)
        return false;

    const char *port = text_after(host, "127.0.0.1") ?: text_after(host, "localhost");
    return port && (!*port || (*port == ':' && !port[1 + strspn(port + 1, "0123456789")]));
}

static bool has_token(const char *query, const char *token)
{
    const char *given = text_after(query, "?token=");

    return given && strcspn(given, "&") == strlen(token) && memeql_sec(given, token, strlen(token));
}

int admission_wait_s(const struct http *http)
{
    const char *rest = strchrnul(http_start(http), '&'), *given = text_after(rest, "&wait=");

    if (!*rest)
        return ADMISSION_WAIT_S;
    if (!given || !*given || given[strspn(given, "0123456789")])
        return -1;

    unsigned long seconds = strtoul(given, NULL, 10);
    return seconds > ADMISSION_WAIT_S_MAX ? -1 : (int)seconds;
}

enum admission admission_check(const struct http *http, const char *token, struct buffer *out)
{
    const char *query = strchrnul(http_start(http), '?'), *value;
    AUTO_FREE char *path = xstrndup(http_start(http), (size_t)(query - http_start(http)));

    if (!is_for_loopback(http) || http_find(http, "Origin", &value) ||
        http_find(http, "Sec-Fetch-Site", &value))
        return reject(
            out, 403,
            "this endpoint is for programs that connect to 127.0.0.1, not for web pages\n");
    if (!has_token(query, token))
        return reject(out, 401, "use the whole URL that `motte browser` printed\n");
    if (admission_wait_s(http) < 0)
        return reject(out, 400, "only &wait=SECONDS may follow the token, with at most 86400\n");
    if (!text_is(http_method(http), "GET") || http->framing != BODY_NONE)
        return reject(out, 400, "only GET requests with no body are accepted\n");
    if (text_is(path, "/json/version") || text_is(path, "/json/version/"))
        return ADMIT_VERSION;
    if (!text_is(path, "/"))
        return reject(out, 404, "the only endpoints are the WebSocket at / and /json/version\n");
    if (!websocket_is_handshake(http))
        return reject(out, 400, "this is a WebSocket; give the URL to connectOverCDP\n");
    return ADMIT_SOCKET;
}
