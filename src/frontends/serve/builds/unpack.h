/* A COPY step, whose files a client has uploaded as a tar with the paths that it had for them. */
#pragma once

#include "builder/steps.h"

struct upload_copy {
    int spool;
    int64_t offset, length; /* of the tar in it */
    const char *source;     /* the client's path or pattern */
    const char *to;         /* with a final slash, a folder */
    uint64_t *room;         /* for unpacked uploads; this takes its part */
    const char *mode;       /* or NULL */
};

int upload_copy_step(struct builder *builder, const struct upload_copy *copy,
                     const struct image **files);
