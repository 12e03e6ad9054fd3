/*
 * Finds the other paths on which a request makes the server act: the destination of a WebDAV MOVE
 * or COPY, the source of a copy in S3, and the objects of S3's DeleteObjects. Each is judged like a
 * request of its own. Pure.
 */
#pragma once

#include "lib/http/message.h"
#include "lib/net/decision.h"
#include "lib/net/rules.h"

enum { DELETE_BYTES_MAX = 2 << 20, DELETE_KEYS_MAX = 1000 };

struct other_path {
    const char *role; /* for a person; NULL for the request's own path */
    const char *method;
    char *host; /* or NULL for the request's own */
    char *path; /* one that servers could read differently does not start with a slash */
    /* If it may be a folder: the methods whose `deny` and `confirm` rules apply too. Else NULL. */
    const char *const *effects;
};

struct other_paths {
    struct other_path *items;
    size_t count;
    const char *error; /* why not even the host of one is known */
};

/* Replaces `paths`. Returns false if more of the body could change the answer. */
bool other_paths_read(const char *host, const struct http *request, const struct meaning *meaning,
                      struct span body, struct other_paths *paths);

/* The deny rule for something that may be inside a folder that is moved or copied; or NULL. */
const struct rule *other_path_denied_inside(const struct other_path *folder,
                                            const struct rules *deny,
                                            const struct endpoint *target);

/* As meaning_text, for both together. */
char *other_paths_text(const struct other_paths *paths, const struct meaning *meaning);

void other_paths_free(struct other_paths *paths);

/* The same for the request's own path, if it deletes that and so all that is beneath it. */
const struct rule *other_path_deletion_denied(struct attempt attempt, const struct rules *deny,
                                              const struct endpoint *target);
