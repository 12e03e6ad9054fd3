/* The heads that the port proxy writes. It passes on no head or framing as it came. */
#pragma once

#include "frontends/serve/peer.h"

bool port_request_is_upgrade(const struct peer *peer); /* to a WebSocket, the only kind passed on */

int port_put_request(const struct peer *peer, struct buffer *out);

/* Begins the peer's answer, and returns the framing that its body must have. */
enum framing port_put_response(struct peer *peer, const struct http *response);
