/* The gateway's own error in a form that AWS's clients show. They ignore plain text. Pure. */
#pragma once

#include "lib/http/message.h"

/* XML or JSON, as a new string; or NULL if the request has no signature of AWS. */
char *aws_error_body(const struct http *request, bool is_denied, const char *text);
