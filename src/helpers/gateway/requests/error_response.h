/* The gateway's own answer to a request: what was refused and why, for an agent to read. */
#pragma once

#include "helpers/gateway/requests/request.h"

/*
 * 403 for a denial, 400 for what is malformed, and with no reason 502 for `error`. gRPC, git and
 * AWS clients are answered in their own protocols.
 */
void error_response_put(struct http_stream *client, const struct endpoint *target,
                        const struct request_check *check, const struct reading *reading,
                        const char *error);
