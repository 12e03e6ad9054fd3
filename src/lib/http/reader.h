/*
 * Reading one HTTP/1 message, with llhttp: first its head, then its body in pieces. It refuses all
 * that two parsers could frame differently.
 */
#pragma once

#include "lib/http/message.h"

/* Makes ready for a message. `http` is all zeroes, or has been used before. */
void http_begin(struct http *http, enum llhttp_type type);

/* These take what they use from `in`, and fail with an error that quotes none of it. */
int http_read_head(struct http *http, struct buffer *in); /* 1 when it is whole, 0 until then */
int http_read_body(struct http *http, struct buffer *in, struct span *piece);
