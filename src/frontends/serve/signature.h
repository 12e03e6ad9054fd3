/* Signed URLs, by which whoever holds one reads or writes one file without a token. */
#pragma once

#include "frontends/serve/sandbox.h"

/* The request's query if it has a signature, or else NULL. */
json_t *signature_read_query(const struct peer *peer);

/* The sandbox whose token has signed the request's query; or NULL with an error. */
struct sandbox *signature_check(struct peer *peer);
