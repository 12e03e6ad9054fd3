/*
 * Reads the meaning of one request while its body arrives, as far as the rules need it. It chooses
 * among the readers in this folder, and says how much of the body to hold back for them.
 */
#pragma once

#include "helpers/gateway/meaning/other_paths.h"
#include "helpers/gateway/meaning/override.h"
#include "helpers/gateway/meaning/push.h"

enum {
    READING_HELD = 256 << 10, /* of a body that is searched for _method; the rest as it passes */
    READING_COMPRESSED_MAX = 16 << 20,
    READING_DECODED_MAX = 32 << 20,
};

/* All zeroes until it begins. */
struct reading {
    bool has_begun;
    struct meaning meaning;
    const char *host;
    struct other_paths others;
    char *text; /* both, for a person */
    struct push_client git;
    size_t required; /* the request cannot be judged until so much of its body is held, or all */
    size_t wanted;   /* it is better judged with so much */
    unsigned needs;  /* those of rules_needs that are still open */
    struct override_scan *scan;
    size_t scanned;
};

void reading_begin(struct reading *reading, const char *host, const struct http *request,
                   unsigned needs);

/* `held` is all of the body so far, and none of it has been sent. */
void reading_update(struct reading *reading, const struct http *request, struct span held);

/* For each later piece, before it is sent. True if the meaning has changed. */
bool reading_pass(struct reading *reading, const struct http *request, struct span piece);

void reading_free(struct reading *reading);
