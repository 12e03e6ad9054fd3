/*
 * HTTP/2 on a socket, with nghttp2, as a server to the box or as a client. The socket is read
 * whatever its streams do, and each stream's window bounds what waits for it. So a stream that
 * waits blocks no other.
 */
#pragma once

#include "helpers/gateway/connections/sock.h"
#include "helpers/gateway/streams/stream.h"

#define HTTP2_PREFACE_START "PRI * "

struct http2;

/* Given each stream that the box begins. It sets the stream's task, or returns false to refuse. */
typedef bool http2_acceptor(struct task *owner, struct http_stream *stream);

/* `owner` is woken when there is work for http2_step. With no `accept`, this is the client. */
struct http2 *http2_new(struct sock *sock, struct task *owner, http2_acceptor *accept);

/* If it finishes with a fault of the peer's, it sets *fault. */
enum progress http2_step(struct http2 *http2, const char **fault);

/* Streams that are still open can be read to their end. */
void http2_free(struct http2 *http2);

/* As the client: a new stream, or NULL if this connection takes none now. */
struct http_stream *http2_open(struct http2 *http2, struct task *task);
bool http2_has_settings(const struct http2 *http2); /* until then, it takes only one stream */
bool http2_wants_http1(const struct http2 *http2);  /* the server has said so */

/* As the server: once a stream has begun, those that have are the last. */
void http2_go_away(struct http2 *http2);
