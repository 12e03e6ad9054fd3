/* Which HTTP requests may have the WebSocket that drives the browser. Pure. */
#pragma once

#include "lib/http/message.h"

enum admission { ADMIT_SOCKET, ADMIT_VERSION, ADMIT_NOBODY };

/* What a request is for. For ADMIT_NOBODY the whole refusal is then in `out`. */
enum admission admission_check(const struct http *http, const char *token, struct buffer *out);

enum { ADMISSION_WAIT_S = 2, ADMISSION_WAIT_S_MAX = 24 * 60 * 60 };

/* The `wait` of a request's query, in seconds; or -1 if that is not a number within the limit. */
int admission_wait_s(const struct http *http);

/* A whole response, after which the connection is closed. */
void admission_put_response(struct buffer *out, unsigned status, const char *type,
                            const char *body);
