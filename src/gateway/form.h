/*
 * One field of a request's body: a URL-encoded form, a multipart one, or JSON, where a name with
 * dots leads into objects. A secret that the server took for part of another field could be read
 * back from there. So a value is put in only where every reader of that type must agree on the
 * field. All of this is pure.
 */
#pragma once

#include "gateway/buffer.h"

enum { FORM_BYTES_MAX = 64 << 10 };

/* What divides a multipart form, if its type says so as browsers do; else NULL. */
const char *form_boundary(const char *content_type);

/* Whether the body gives that field any value but `expected` or none, however it is spelled. */
bool form_has_other(const char *content_type, struct span body, const char *name,
                    const char *expected);

/*
 * Adds the body to `out`, with `value` in the place of `placeholder`. False unless that occurs just
 * once, as the whole of that field.
 */
bool form_replace(const char *content_type, struct span body, const char *name,
                  const char *placeholder, const char *value, struct buffer *out);
