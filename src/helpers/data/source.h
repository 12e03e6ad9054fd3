/* The databases that the broker serves, and what it asks of each kind of them. */
#pragma once

#include "helpers/data/rows.h"
#include "helpers/data/statement.h"
#include "lib/base/json.h"

struct data_source {
    const char *name;
    const struct engine *engine;
    char *location; /* a real path, or a URL that may hold a password */
    struct strv views;
    uint64_t max_rows, max_result_mb;
    double timeout_s;
};

struct sources {
    struct data_source *items;
    size_t count;
    struct strv names;
};

/* What a source needs of the host beyond the system's files. */
struct source_needs {
    struct strv files, sockets; /* to read, and to connect to */
    bool ip_sockets, unix_sockets;
};

/* A process opens one source. The three that can fail leave a fault. */
struct engine {
    const char *name;
    enum sql_dialect dialect;
    /* This runs before the process is confined. */
    void (*prepare)(const struct data_source *source, struct source_needs *needs);
    int (*open)(const struct data_source *source);
    int (*describe)(const char *view, struct columns *columns); /* adds none if it is not there */
    int (*run)(const struct statement *statement, struct rows *rows);
    void (*close)(void); /* may be NULL */
};

extern const struct engine sqlite_engine, postgresql_engine;

/* Takes `fd`, which has a DATA_CONFIG. */
int sources_read(struct sources *sources, int fd);

/* Or NULL, with a fault. */
const struct data_source *sources_find(const struct sources *sources, const char *name);

/* Sets the fault of a query that took too long. Returns -1. */
int source_timed_out(const struct data_source *source);
