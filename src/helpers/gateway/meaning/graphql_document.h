/*
 * Finds the operation that a GraphQL document would run. It reads the outline only, and leaves the
 * rest for the server to validate. It refuses all text that two lexers could split differently, so
 * that no server sees another outline. Pure.
 */
#pragma once

#include "lib/net/meaning.h"

enum { GRAPHQL_DEPTH_MAX = 256, GRAPHQL_OPERATIONS_MAX = 256, GRAPHQL_FIELDS_MAX = 256 };

/* Adds the operation named `wanted`, or with "" the only one. Returns why it cannot, or NULL. */
const char *graphql_document_read(const char *text, const char *wanted, struct meaning *meaning);
