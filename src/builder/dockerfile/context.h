/* What a build reads on the host: the Dockerfile, and the list of files that COPY must not see. */
#pragma once

#include "builder/steps.h"

struct build_context {
    char *dockerfile; /* its name, for messages */
    char *text;
    size_t length;
    char *folder;        /* a real path */
    struct strv ignored; /* for image/sources.h */
};

/* One of `dockerfile` and `folder` may be NULL. The caller frees `context` in either case. */
int build_context_open(const struct builder *builder, const char *dockerfile, const char *folder,
                       struct build_context *context);
void build_context_free(struct build_context *context);
