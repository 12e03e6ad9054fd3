/* Reads a GraphQL request, in the forms of the GraphQL over HTTP specification. Pure. */
#pragma once

#include "lib/http/message.h"
#include "lib/net/meaning.h"

enum { GRAPHQL_BYTES_MAX = 1 << 20, GRAPHQL_BATCH_MAX = 256 };

/*
 * Adds the operations to `meaning`, or sets its error. Returns false, with the error set, if more
 * of the body could change the answer.
 */
bool graphql_read(const struct http *request, struct span body, struct meaning *meaning);
