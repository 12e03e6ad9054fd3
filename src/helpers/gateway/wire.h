/*
 * One side of a connection: a socket, perhaps with TLS on it. Nothing here blocks, and writing
 * cannot fail. Memory stays bounded because callers read one side only while the other is clear.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/os/loop.h"

#include <openssl/ssl.h>

struct wire {
    struct watch watch; /* its fd is -1 while the wire is closed */
    SSL *tls;
    struct buffer in, out;               /* plain text */
    struct buffer sealed_in, sealed_out; /* under TLS */
    bool ended;                          /* no more will come in */
    bool torn;                           /* and that is by an error */
    bool deaf;                           /* what is written is thrown away */
    bool ending, shut;                   /* this side's end: asked for, and sent */
};

#define WIRE_CLOSED    \
    {                  \
        .watch.fd = -1 \
    }

/* Takes `fd`, also if it fails. */
int wire_open(struct wire *wire, int fd, struct task *task);
bool wire_is_open(const struct wire *wire);

/* Takes `tls`. What is in `in` is the start of the handshake. */
void wire_secure(struct wire *wire, SSL *tls);
int wire_shake_hands(struct wire *wire); /* 1 when done, 0 until then, -1 with OpenSSL's error */

/* Each is true if it got anywhere. */
bool wire_receive(struct wire *wire);
bool wire_flush(struct wire *wire);

/* Like adding to `out`, but it spares large pieces a copy. */
void wire_put(struct wire *wire, struct span data);
bool wire_is_clear(const struct wire *wire);

void wire_end(struct wire *wire); /* once all is flushed, the peer reads an end */
void wire_rest(struct wire *wire);

void wire_close(struct wire *wire);
void wire_reset(struct wire *wire); /* closes so that the peer reads an error */
