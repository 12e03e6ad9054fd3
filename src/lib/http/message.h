/*
 * Reading one HTTP/1 message, with llhttp: first its head, then its body in pieces. It refuses all
 * that two parsers could frame differently. The gateway forwards no head or framing as it came, but
 * writes them anew (writer.h) from what is read here.
 */
#pragma once

#include "lib/base/buffer.h"

#include <llhttp.h>
#include <stdint.h>

enum { HEAD_BYTES_MAX = 64 << 10, FIELDS_MAX = 256 };

enum framing { BODY_NONE, BODY_SIZED, BODY_CHUNKED, BODY_UNTIL_END };

struct field {
    const char *name, *value;
};

struct http {
    llhttp_t parser;
    struct buffer text; /* the target or the reason, then each name and value; all NUL-ended */
    size_t head_bytes, field_count;
    struct field *fields; /* once the head is whole; ends in one with no name */
    bool names_fields;    /* its Connection has more than `close` or `keep-alive` */
    bool at_line_start, has_start, has_head, complete;
    enum framing framing;
    uint64_t length; /* if sized */
    struct span piece;
};

#define FIELDS_FOREACH(item, message) \
    for (const struct field *(item) = (message)->fields; (item) && (item)->name; (item)++)

/* Makes ready for a message. `http` is all zeroes, or has been used before. */
void http_begin(struct http *http, enum llhttp_type type);
void http_free(struct http *http);

/* These take what they use from `in`, and fail with an error that quotes none of it. */
int http_read_head(struct http *http, struct buffer *in); /* 1 when it is whole, 0 until then */
int http_read_body(struct http *http, struct buffer *in, struct span *piece);

const char *http_method(const struct http *http);
char *http_start(const struct http *http);   /* the target, or the reason phrase */
char *http_path(const struct http *request); /* the target without its query, as a new string */
bool http_is_1_0(const struct http *http);   /* HTTP/1.0 */

size_t http_find(const struct http *http, const char *name, const char **value); /* how many */

/* Whether a field with this name has `token` among its commas. */
bool http_lists(const struct http *http, const char *name, const char *token);

/*
 * These compare names in any letter case and with _ for -, as many servers do. `names` ends in
 * NULL.
 */
bool field_is(const char *name, const char *known);
bool field_is_among(const char *name, const char *const names[]);

/* Whether a field is hop-by-hop, and so is not passed on. */
bool http_is_hop(const struct http *http, const char *name);

/* These read a field's value of the form `type; name=value; other="value"`, in any letter case. */
bool field_has_type(const char *value, const char *type);
char *field_parameter(const char *header, const char *name); /* a new string, or NULL */
