/* Writing HTTP/1.1: status lines, header fields and the framing of bodies. */
#pragma once

#include "lib/http/message.h"

/* If `phrase` is NULL, the status gets its standard reason phrase. */
void http_put_status(struct buffer *out, unsigned status, const char *phrase);
void http_put_field(struct buffer *out, const char *name, const char *value);

/* Adds Content-Length or Transfer-Encoding, if the framing needs either. */
void http_put_framing(struct buffer *out, enum framing framing, uint64_t length);

/* Adds the blank line, after `Connection: close` if the connection ends with this message. */
void http_end_head(struct buffer *out, bool closes);

/* The interim response to `Expect: 100-continue`. */
void http_put_continue(struct buffer *out);

/* The caller sends `length` bytes between these two. A chunk of length 0 ends the body. */
void http_begin_chunk(struct buffer *out, size_t length);
void http_end_chunk(struct buffer *out);

/* Adds a piece of a body, which may be empty, with the framing that it needs. */
void http_put_body(struct buffer *out, enum framing framing, struct span piece, bool is_last);
