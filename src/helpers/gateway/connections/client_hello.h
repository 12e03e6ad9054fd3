/* What a TLS client says of itself, read before any TLS library sees its bytes. Pure. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/host.h"

enum { TLS_HANDSHAKE = 0x16, CLIENT_HELLO_MAX = 32 << 10 };

struct client_hello {
    struct endpoint name; /* its host is "" if it asks for none */
    uint32_t cipher_hash; /* which tells TLS libraries apart */
    bool is_browser;      /* it has GREASE (RFC 8701) or an encrypted hello, as browsers do */
};

/* Returns 1 once it is whole, 0 if more bytes are needed, or -1 if it is malformed. */
int client_hello_read(struct span start_of_stream, struct client_hello *found);
