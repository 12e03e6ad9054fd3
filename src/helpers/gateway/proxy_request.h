/*
 * A box with no network of its own asks for its destination as it would ask a proxy. This only
 * learns that destination; the connection is then judged like any other.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/host.h"

enum proxy_request_kind { FRONT_PARTIAL, FRONT_MALFORMED, FRONT_TUNNEL, FRONT_REQUEST };

/*
 * Takes a whole CONNECT out of `in`. From a plain request it takes only the scheme and the host,
 * which leaves one as a server would get it.
 */
enum proxy_request_kind front_read(struct buffer *in, struct endpoint *target);
