/* A browser cannot give a WebSocket a header, so a page sends its token in the first message. */
#pragma once

#include "helpers/gateway/broker.h"

bool greeting_is_read(const struct endpoint *target); /* it is a login's host */

/* `message` is JSON, perhaps after Socket.IO's lead. Puts the token in, unless it finds a fault. */
struct finding greeting_fill(struct outbound to, struct buffer *message);
