/*
 * A box with no network of its own names its destination as it would to an HTTP proxy. This only
 * learns that destination. The connection is then checked like any other, and a plain request is
 * then parsed by lib/http/message.h.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/host.h"

enum proxy_request_kind {
    PROXY_REQUEST_PARTIAL,
    PROXY_REQUEST_MALFORMED,
    PROXY_REQUEST_CONNECT,
    PROXY_REQUEST_PLAIN
};

/*
 * Takes a whole CONNECT out of `in`. From a plain request it takes only the scheme and the host,
 * which leaves one as a server would get it.
 */
enum proxy_request_kind proxy_request_read(struct buffer *in, struct endpoint *target);
