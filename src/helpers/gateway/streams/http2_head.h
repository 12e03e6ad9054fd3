/* Between HTTP/2's lists of fields and the neutral form of a head. All of this is pure. */
#pragma once

#include "lib/http/message.h"

#include <nghttp2/nghttp2.h>

/*
 * These take fields that nghttp2 has found valid, and fail with an error. `:authority` becomes
 * Host, and the parts of a Cookie are joined.
 */
int http2_head_add(struct http *head, const char *name, const char *value);
int http2_head_finish(struct http *head, bool ends_stream);

/* What nghttp2 is given. It points into the head that it was made from. */
struct http2_fields {
    nghttp2_nv *items;
    size_t count;
    char status[sizeof "4294967295"], length[sizeof "18446744073709551615"];
};

/* For a request, a response or trailers. The caller frees `items`. */
void http2_head_list(const struct http *head, const char *scheme, struct http2_fields *list);
