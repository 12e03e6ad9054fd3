/*
 * One field of a request's body: a URL-encoded form, a multipart one, or JSON, where a name with
 * dots leads into objects. If the server took a secret for part of another field, the box could
 * read it back from there. So a value is put in only where all parsers of that type must agree on
 * the field. All of this is pure.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/http/message.h"

#define FORM_ENCODED "application/x-www-form-urlencoded"
#define FORM_JSON "application/json"

enum { FORM_BYTES_MAX = 64 << 10 };

/* A request's content type; "" unless a server can take its body for one thing only. */
const char *form_type(const struct http *request);

/* All the fields of a URL-encoded form or a JSON object, as a new object; NULL in any doubt. */
json_t *form_members(const char *content_type, struct span body);
char *form_encode(const json_t *members); /* the reverse, as a new URL-encoded string */
char *form_json_text(const char *value);  /* as it stands between JSON's quotes */

/* Whether the body gives that field any value but `expected` or none, however it is spelled. */
bool form_has_other(const char *content_type, struct span body, const char *name,
                    const char *expected);

/*
 * Adds the body to `out`, with `value` in the place of `placeholder`. False unless that occurs just
 * once, as the whole of that field.
 */
bool form_replace(const char *content_type, struct span body, const char *name,
                  const char *placeholder, const char *value, struct buffer *out);

/* The same, in place. */
bool form_fill(const char *content_type, struct buffer *body, const char *name,
               const char *placeholder, const char *value);
