/* Reading `name=value&name=value`: the query of a URL, or a URL-encoded form. Pure. */
#pragma once

#include "lib/base/json.h"

struct query_pair {
    char *name;
    char *value; /* NULL if the pair has no = */
};

struct query_pairs {
    struct query_pair *items;
    size_t count;
};

#define AUTO_QUERY_PAIRS SCOPED(query_pairs_free)

/* Splits at any of `separators` and drops empty pairs. Names and values stay encoded. */
struct query_pairs query_split(const char *text, const char *separators);

/* Decodes + and %XX, in place. The % of a malformed escape or of %00 stays as it is. */
void query_pair_decode(struct query_pair *pair);

/* Splits at &, and decodes each pair. */
struct query_pairs query_decode(const char *text);

void query_pairs_free(struct query_pairs *pairs);

/* A new object with the last value of each name, as json_bytes has it; or NULL with an error. */
json_t *query_object(const char *text);
