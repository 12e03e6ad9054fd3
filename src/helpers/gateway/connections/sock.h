/*
 * One side of a connection: a buffered socket, perhaps with TLS. Nothing here blocks, and writing
 * cannot fail. Memory stays bounded because callers read one side only when the other is flushed.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/os/loop.h"

#include <openssl/ssl.h>

struct sock {
    struct watch watch; /* its fd is -1 while the socket is closed */
    SSL *tls;
    struct buffer in, out;                     /* plain text */
    struct buffer encrypted_in, encrypted_out; /* under TLS */
    bool at_eof;                               /* no more will come in */
    bool read_failed;                          /* the input ended with an error */
    bool write_failed;                         /* what is written is thrown away */
    bool wants_shutdown, is_shut_down;         /* the end of output: requested, and sent */
};

#define SOCK_CLOSED    \
    {                  \
        .watch.fd = -1 \
    }

/* Takes `fd`, also if it fails. */
int sock_open(struct sock *sock, int fd, struct task *task);
bool sock_is_open(const struct sock *sock);

/* Takes `tls`. What is in `in` is the start of the handshake. */
void sock_start_tls(struct sock *sock, SSL *tls);
int sock_handshake(struct sock *sock); /* 1 when done, 0 until then, -1 with OpenSSL's error */

/* Each returns whether it made progress. */
bool sock_receive(struct sock *sock);
bool sock_flush(struct sock *sock);

/* Like adding to `out`, but a large piece is encrypted without being copied first. */
void sock_put(struct sock *sock, struct span data);
size_t sock_unsent(const struct sock *sock);
bool sock_is_flushed(const struct sock *sock);

void sock_shutdown(struct sock *sock); /* the peer reads EOF once all is flushed */
void sock_free_idle(struct sock *sock);

void sock_close(struct sock *sock);
void sock_reset(struct sock *sock); /* closes so that the peer reads an error */
