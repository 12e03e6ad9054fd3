#include "helpers/gateway/connections/proxy_request.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/message.h"

#define SCHEME "http://"

static bool read_target(const char *text, const char *ends, unsigned port, struct endpoint *target)
{
    AUTO_FREE char *authority = xstrndup(text, strcspn(text, ends));

    return endpoint_parse(authority, target) == 0 && (target->port = target->port ?: port);
}

enum proxy_request_kind proxy_request_read(struct buffer *in, struct endpoint *target)
{
    struct span all = buffer_span(in);
    const char *blank = memmem(all.data, all.length, "\r\n\r\n", 4);

    if (!blank)
        return all.length < HEAD_BYTES_MAX ? PROXY_REQUEST_PARTIAL : PROXY_REQUEST_MALFORMED;

    AUTO_FREE char *line =
        xstrndup(all.data, (size_t)((char *)memchr(all.data, '\r', all.length) - all.data));
    const char *tunnel = text_after(line, "CONNECT "),
               *url = text_after(strchrnul(line, ' '), " " SCHEME);
    if (tunnel) {
        buffer_take(in, (size_t)(blank + 4 - all.data));
        return read_target(tunnel, " ", 0, target) ? PROXY_REQUEST_CONNECT
                                                   : PROXY_REQUEST_MALFORMED;
    }
    if (!url || !read_target(url, "/? ", PORT_HTTP, target))
        return PROXY_REQUEST_MALFORMED;

    size_t kept = (size_t)(url - line) - strlen(SCHEME),
           path_at = (size_t)(url - line) + strcspn(url, "/? ");
    if (line[path_at] != '/')
        all.data[--path_at] = '/';
    memmove(all.data + path_at - kept, all.data, kept);
    buffer_take(in, path_at - kept);
    return PROXY_REQUEST_PLAIN;
}
