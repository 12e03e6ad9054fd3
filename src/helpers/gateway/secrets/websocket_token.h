/* A browser cannot give a WebSocket a header, so a page sends its token in the first message. */
#pragma once

#include "helpers/gateway/secrets/broker.h"

bool websocket_token_is_expected(const struct endpoint *target); /* it is a login's host */

/* `message` is JSON, perhaps after Socket.IO's prefix. Puts the token in, unless it is refused. */
struct finding websocket_token_fill(struct outbound to, struct buffer *message);
