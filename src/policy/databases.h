/* The databases of a policy: what the data broker may read of each. No credential is ever here. */
#pragma once

#include "policy/secrets.h"

#define SQLITE_SCHEME "sqlite:"

enum { DATABASES_MAX = 32 };

/* Either where its URL comes from, or a file of SQLite's, which needs no secrecy. */
struct database_source {
    struct secret_source url;
    char *sqlite;
};

struct database {
    char *name;
    struct database_source from;
    struct strv views;
    uint64_t max_rows, max_result_mb;
    double timeout_s;
    char *place; /* where it was first written, for messages */
};

struct databases {
    struct database *items;
    size_t count;
};

void databases_free(struct databases *databases);

/* The path in what follows "sqlite:", which may start with the two slashes of a URL. */
const char *sqlite_path(const char *rest);
