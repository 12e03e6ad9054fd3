/* Scrubs a body whose bytes are not simply its text, a piece at a time. */
#pragma once

#include "helpers/gateway/secrets/scrub.h"

struct body_filter {
    /* These add what may be sent to `out`, or fail. The first returns whether it made progress. */
    int (*step)(struct body_filter *filter, struct scrubber *scrubber, struct buffer *out);
    int (*finish)(struct body_filter *filter, struct scrubber *scrubber, struct buffer *out);
    void (*free)(struct body_filter *filter);
    struct buffer bytes; /* the input that has not been passed on. The caller adds to it */
};

static inline void body_filter_free(struct body_filter *filter)
{
    if (!filter)
        return;
    buffer_free(&filter->bytes);
    filter->free(filter);
}
