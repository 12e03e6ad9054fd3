/*
 * A request or a response, in one form whatever protocol carries it. reader.h fills one from
 * HTTP/1. The gateway forwards no head or framing as it came, but builds a new head from this.
 */
#pragma once

#include "lib/base/buffer.h"

#include <llhttp.h>
#include <stdint.h>

enum { HEAD_BYTES_MAX = 64 << 10, FIELDS_MAX = 256, METHOD_BYTES_MAX = 32 };

/* BODY_CHUNKED is any body whose end is marked, and whose length is not known before that. */
enum framing { BODY_NONE, BODY_SIZED, BODY_CHUNKED, BODY_UNTIL_END };

struct field {
    const char *name, *value;
};

/* All zeroes is empty. */
struct http {
    struct { /* only for reader.c */
        llhttp_t parser;
        struct buffer line;
        struct span piece;
        bool has_start, has_length, may_fold;
    } reading;
    char *method, *start; /* see http_method and http_start */
    unsigned status;
    struct buffer text; /* each name and value, NUL-ended */
    size_t head_bytes, field_count;
    struct field *fields; /* once the head is whole; ends in one with no name */
    bool names_fields;    /* its Connection has more than `close` or `keep-alive` */
    bool has_head, complete;
    bool is_1_0, closes; /* HTTP/1.0; its connection ends with it */
    enum framing framing;
    uint64_t length;       /* if sized */
    struct http *trailers; /* or NULL. Whole once the message is complete */
};

#define FIELDS_FOREACH(item, message) \
    for (const struct field *(item) = (message)->fields; (item) && (item)->name; (item)++)

/* To build a head, add its fields and then finish it. It may be added to and finished again. */
void http_add_field(struct http *http, const char *name, const char *value);
void http_finish_head(struct http *http);

void http_free(struct http *http); /* leaves it empty */

/* For a head or trailers that are arriving. These fail with an error that quotes nothing. */
int http_check_size(const struct http *http);
int http_check_request_line(const struct http *request);

const char *http_method(const struct http *http); /* "" for a response */
char *http_start(const struct http *http);        /* the target, or the reason phrase */
char *http_path(const struct http *request); /* the target without its query, as a new string */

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
