/* A result as JSON or CSV, a cell at a time, and cut between two rows at its bounds. Pure. */
#pragma once

#include "helpers/data/query.h"
#include "lib/base/buffer.h"

enum cell_kind {
    CELL_NULL,
    CELL_LITERAL, /* true, false, or JSON that the database vouches for */
    CELL_NUMBER,  /* or what stands for one, such as NaN */
    CELL_TEXT,    /* which need not be UTF-8 */
    CELL_BLOB,
};

struct rows {
    const struct query *query;
    uint64_t max_rows, max_bytes;
    struct buffer out;
    size_t cell, whole_bytes; /* the index of the next cell; where the last whole row ends */
    uint64_t count;
    bool has_more;
    const char *cut_by; /* the policy's key, or NULL if nothing but the query's limit ended it */
};

/* Returns how many rows to ask the database for: one more than are wanted. */
uint64_t rows_begin(struct rows *rows);

/* Once `has_more` is set, it takes nothing. */
void rows_add(struct rows *rows, enum cell_kind kind, const char *bytes, size_t length);

/* Fails with a fault if not even one row had room. */
int rows_end(struct rows *rows);

/* In double quotes, with those inside doubled, as both CSV and SQL have it. */
void put_quoted(struct buffer *out, const char *bytes, size_t length);

/* Whether the bytes are a number by JSON's grammar. */
bool is_number(const char *bytes, size_t length);
