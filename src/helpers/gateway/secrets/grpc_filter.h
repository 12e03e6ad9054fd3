/*
 * Scrubs the messages of gRPC, gRPC-Web and Connect. The end of a message is never held back, since
 * the next may depend on an answer to it. A compressed message is passed on decompressed.
 */
#pragma once

#include "helpers/gateway/secrets/body_filter.h"
#include "lib/http/message.h"

bool grpc_is_call(const struct http *request); /* of gRPC itself */
bool grpc_has_messages(const struct http *response);

struct body_filter *grpc_filter_new(void);
