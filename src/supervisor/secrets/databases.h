/* Finding a policy's databases before any box starts, and keeping them out of every box. */
#pragma once

#include "policy/policy.h"

/* Either `file` or `url` is set. */
struct database_held {
    const struct database *database;
    char *file; /* a real path */
    char *url;
    char *password;   /* in that URL, if it is as long as a secret must be; or NULL */
    struct strv keys; /* real paths of the files that hold its URL, its password or its key */
};

struct databases_held {
    struct database_held *items;
    size_t count;
};

#define HELD_FOREACH(item, list)                             \
    for (const struct database_held *(item) = (list)->items; \
         (item) && (item) < (list)->items + (list)->count; (item)++)

/*
 * Reads those of `box`, which is `run` or a tool's policy in it. Their files and keys become hidden
 * in all of the run's policies; it fails where that would not hold. No error quotes a URL.
 */
int databases_read(struct databases_held *held, const struct policy *box, const struct policy *run,
                   const char *workspace);

/* Once a box is planned: hides those files wherever they are, so that no later grant has them. */
void databases_bar_grants(const struct databases_held *held, struct policy *box);

/* As DATA_CONFIG has them. */
json_t *databases_describe(const struct databases_held *held);

void databases_held_free(struct databases_held *held);
