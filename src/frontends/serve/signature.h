/* Signed URLs, by which whoever holds one reads or writes one file without a token. */
#pragma once

#include "frontends/serve/sandbox.h"

bool signature_is_given(const struct peer *peer);

/* The sandbox whose token has signed the request's query; or NULL with an error. */
struct sandbox *signature_check(struct peer *peer);
