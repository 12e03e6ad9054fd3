/*
 * Notices a client or a server that cannot work with the gateway between them, so that the user can
 * be told of `tunnel: true`. This only reports, and decides nothing about a connection.
 *
 * Many clients reject a certificate without a TLS alert: they finish the handshake, check it, and
 * hang up. A spare connection of a pool or a browser ends the same way, and must not be reported.
 */
#pragma once

#include "helpers/gateway/connections/client_hello.h"

struct connection;

/* All zeroes for a connection without TLS. */
struct tls_client {
    struct pool *pool; /* shared with others of the same TLS library and destination */
    int64_t seen_ns;   /* just before it was sent the certificate */
    bool is_browser, has_sent, has_reply;
};

void rejection_begin(struct connection *connection, const struct client_hello *hello);
void rejection_end(const struct connection *connection);

/* The client's handshake has just failed, with OpenSSL's error. */
void rejection_check_handshake(struct connection *connection);

/* After the handshake, the client has sent its first bytes, or has closed without any. */
void rejection_check_start(struct connection *connection);

/*
 * A request has had a reply with this status. With 0, it has failed before any reply. Returns true
 * for the first success since a tunnel was advised for its host.
 */
bool rejection_check_reply(struct connection *connection, unsigned status);
