/*
 * One YAML document as a tree whose nodes know their place. This is the only code that sees the
 * bytes of a policy, and it knows nothing of keys. What it hands on is bounded in size and depth,
 * has no cycle, no NUL and no repeated key, so its readers can simply recurse.
 */
#pragma once

#include "lib/base/error.h"

#include <stddef.h>

enum {
    DOCUMENT_BYTES_MAX = 256 * 1024,
    DOCUMENT_DEPTH_MAX = 16,
    DOCUMENT_ANCHORS_MAX = 256,
    DOCUMENT_NODES_MAX = 32 * 1024,  /* with every alias written out */
    DOCUMENT_TEXT_MAX = 1024 * 1024, /* the same */
    LIST_MAX = 1024,
};

enum node_kind { NODE_NULL, NODE_BOOLEAN, NODE_NUMBER, NODE_TEXT, NODE_LIST, NODE_MAP };

struct yaml_place {
    const char *file;
    size_t line, column; /* from 1 */
};

/* An alias is the very node that it names, so a node may have several parents. */
struct yaml_node {
    enum node_kind kind;
    struct yaml_place place;
    char *text;                 /* of a scalar, as written; NULL for a list or a map */
    struct yaml_entry *entries; /* of a list or a map */
    size_t count;
    size_t nodes, bytes;         /* what it comes to with its aliases written out */
    struct yaml_node *made_next; /* for document_free */
};

struct yaml_entry {
    const struct yaml_node *key; /* a scalar; NULL in a list */
    const struct yaml_node *value;
};

struct document {
    const struct yaml_node *root; /* NULL if the file holds nothing */
    struct yaml_node *made;
};

#define AUTO_DOCUMENT SCOPED(document_free)

/* Reads `fd` to its end. `file` names it in errors, and must outlive the document. */
int document_read(int fd, const char *file, struct document *document);
void document_free(struct document *document);

/* The value of `name` in `map`, or NULL. */
const struct yaml_node *node_member(const struct yaml_node *map, const char *name);

/* Put "FILE:LINE:COLUMN: " before the pending error, or before a new one. */
#define fail_located(place) fail_context("%s:%zu:%zu", (place).file, (place).line, (place).column)
#define fail_at(place, ...) (error_set(ERROR_PLAIN, __VA_ARGS__), fail_located(place))
