/*
 * A tool of an MCP server, as a table entry, and its answer. The schemas that a client gets and
 * the check of a call's arguments come from the same tables.
 */
#pragma once

#include "lib/base/json.h"

enum field_type {
    FIELD_TEXT,  /* a string with no NUL */
    FIELD_BYTES, /* any string */
    FIELD_INTEGER,
    FIELD_NUMBER,
    FIELD_BOOLEAN,
    FIELD_LIST, /* only in results */
};

struct tool_field {
    const char *name, *description;
    enum field_type type;
    bool is_required;
    double least, most, default_value; /* of a number, unless `most` is 0; a default of 0 is none */
    const char *const *choices;        /* of a text, NULL-ended; or NULL */
    const struct tool_field *items;    /* of a list of objects; NULL for one of strings */
};

/* All zeroes is empty. */
struct answer {
    struct strv paragraphs;
    json_t *images;    /* a list, or NULL */
    json_t *fields;    /* those of the tool's `results` */
    struct strv notes; /* motte's own remarks, beside the paragraphs and in the fields */
    bool is_error;
};

struct tool_call {
    void *context;           /* the toolset's */
    const json_t *arguments; /* checked, and with their defaults */
    const json_t *meta;      /* the request's _meta, or NULL */
    int cancelled;           /* becomes readable when the answer is no longer wanted */
};

enum {
    TOOL_ONLY_READS = 1,
    TOOL_DESTROYS = 2,
    TOOL_IS_IDEMPOTENT = 4,
    TOOL_REACHES_OUT = 8,
    TOOL_DESCRIBES_SANDBOX = 16, /* its description ends with the toolset's `setting` */
};

struct mcp_tool {
    const char *name, *title, *description;
    unsigned traits;
    const struct tool_field *parameters,
        *results; /* each ends in an entry with no name; or is NULL */
    /*
     * Runs in a process of its own, with no descriptor but `cancelled`, and may block. If it fails,
     * the model is given the error, and the notes.
     */
    int (*run)(const struct tool_call *call, struct answer *answer);
};

json_t *tool_describe(const struct mcp_tool *tool, const char *setting);

/* A new object: what was `given`, which may be NULL, less its nulls and with the defaults. */
int tool_check(const struct mcp_tool *tool, const json_t *given, json_t **arguments);

/* An argument as the bytes that Linux wants, or NULL; a new string. */
char *argument_bytes(const struct tool_call *call, const char *name);
double argument_number(const struct tool_call *call, const char *name);

void answer_image(struct answer *answer, const char *type, const void *bytes, size_t length);
void answer_fail(struct answer *answer); /* with the pending error, in place of all but the notes */
json_t *answer_describe(const struct answer *answer);
void answer_free(struct answer *answer);
