/* Work on a box's files for one request: a call whose order is an errand (guest/file_op.h). */
#pragma once

#include "frontends/serve/call.h"
#include "guest/file_op.h"

struct errand {
    struct call call;
    struct peer *peer;
    /* What is done with its output: one of these. */
    int (*take_bytes)(struct errand *errand, const char *bytes, size_t length);
    int (*take_entry)(struct errand *errand, const struct entry *entry);
    struct buffer unparsed, complaint;
    struct buffer answer; /* for the taker */
    int status;           /* an errno, once it has ended */
};

/* `path` is as the client gave it. `more` is the errand's second argument, or NULL. */
int errand_start(struct errand *errand, const char *verb, const char *path, const char *more);

/* 1 when it has succeeded, 0 until then. A failure has the status that its errno means. */
int errand_step(struct errand *errand);

void errand_close(struct errand *errand);

/* The path and user in the query of /files. `*path` is a new string, or NULL if there is none. */
int errand_query(struct peer *peer, char **path);
