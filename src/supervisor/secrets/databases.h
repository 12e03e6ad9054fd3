/* Finding a policy's databases before any box starts, and keeping them out of every box. */
#pragma once

#include "policy/policy.h"

/* Either `file` or `url` is set. */
struct found_database {
    const struct database *database;
    char *file; /* a real path */
    char *url;
    char *password;   /* in that URL, if it is as long as a secret must be; or NULL */
    struct strv keys; /* real paths of the files that hold its URL, its password or its key */
};

struct found_databases {
    struct found_database *items;
    size_t count;
};

/*
 * Reads those of `box`, which is `run` or a tool's policy in it. Their files and keys become hidden
 * in all of the run's policies; it fails where that would not hold. No error quotes a URL.
 */
int databases_read(struct found_databases *found, const struct policy *box,
                   const struct policy *run, const char *workspace);

/* Once a box is planned: hides those files wherever they are, so that no later grant has them. */
void databases_hide_from_grants(const struct found_databases *found, struct policy *box);

/* As DATA_CONFIG has them. */
json_t *databases_describe(const struct found_databases *found);

void found_databases_free(struct found_databases *found);
