/*
 * A box with no network of its own asks for its destination as it would ask a proxy. This only
 * learns that destination; the connection is then judged like any other.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/host.h"

enum front { FRONT_PARTIAL, FRONT_MALFORMED, FRONT_TUNNEL, FRONT_REQUEST };

/*
 * Takes a whole CONNECT out of `in`. From a plain request it takes only the scheme and the host,
 * which leaves one as a server would get it.
 */
enum front front_read(struct buffer *in, struct endpoint *target);
