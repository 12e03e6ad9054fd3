/*
 * Finds the methods that a request names in a `_method` parameter, which many web frameworks use in
 * place of the real one. They parse it differently, so this looks for it wherever any of them does,
 * and finds too much rather than too little. A body is scanned piece by piece, in constant memory.
 * Pure.
 */
#pragma once

#include "lib/http/message.h"
#include "lib/net/meaning.h"

enum { OVERRIDE_METHODS_MAX = 4, OVERRIDE_VALUE_MAX = 64, OVERRIDE_PART_HEAD_MAX = 16 << 10 };

/* How a server might parse a body. One type can stand for several. */
enum { BODY_AS_FORM = 1, BODY_AS_MULTIPART = 2, BODY_AS_JSON = 4 };

/* What these find goes into the `methods` and the `method_error` of `meaning`. */

void override_read_query(const struct http *request, struct meaning *meaning);

/* Zero if no framework would look in this request's body. */
unsigned override_body_kinds(const struct http *request);

/* It is given the body with no Content-Encoding. */
struct override_scan *override_scan_new(const struct http *request, struct meaning *meaning);
void override_scan_add(struct override_scan *scan, struct span piece);
void override_scan_end(struct override_scan *scan);
void override_scan_free(struct override_scan *scan);
