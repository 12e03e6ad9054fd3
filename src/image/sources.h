/*
 * Which files a COPY takes from a folder, as Docker chooses them. The builder walks them to learn
 * whether any has changed, and motte-copy walks them to copy them.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/base/walk.h"

enum { PATTERNS_MAX = 4096, SOURCES_MAX = 100000 };

struct copy_sources {
    int root;             /* links resolve as if this were / */
    struct strv patterns; /* paths with wildcards */
    struct strv ignored;  /* from ignore_parse, and matched from the root */
    struct strv excluded; /* the same, but matched from each source */
};

/* Reads `sources`, `ignored` and `excluded` from a request of lib/proto/copy.h. */
struct copy_sources sources_of(int root, const json_t *request);
void sources_free(struct copy_sources *sources); /* leaves the root open */

/* Adds the patterns in the text of a .dockerignore. One that starts with ! is an exception. */
int ignore_parse(const char *text, struct strv *patterns);

/* Whether the last pattern that matches `path`, or a folder above it, is no exception. Pure. */
bool ignore_matches(const struct strv *patterns, const char *path);

struct source {
    const char *pattern; /* that found it */
    const char *path;    /* beneath the root; "" for the root itself */
    bool has_others;     /* the patterns found more than this one */
};

/* The path of `entry` is beneath the source. A source that is a link is given as what it names. */
typedef int source_visitor(void *context, const struct source *source,
                           const struct walk_entry *entry);

/* Fails if a pattern without wildcards finds nothing. */
int sources_walk(const struct copy_sources *sources, source_visitor *visit, void *context);
