/*
 * A query, read from the parameters of a URL and checked against a view's columns. It names each
 * column by its number, so nothing that the box wrote can reach a statement. All of this is pure.
 */
#pragma once

#include "lib/base/strv.h"

#include <stdint.h>

enum { TERMS_MAX = 2000, FILTERS_MAX = 100, LIST_VALUES_MAX = 1000 };

/* Side by side. A type is as the database names it, and may be empty. */
struct columns {
    struct strv names, types;
};

void columns_free(struct columns *columns);

enum aggregate {
    AGGREGATE_NONE,
    AGGREGATE_COUNT,
    AGGREGATE_COUNT_DISTINCT,
    AGGREGATE_SUM,
    AGGREGATE_AVG,
    AGGREGATE_MIN,
    AGGREGATE_MAX,
    AGGREGATES
};

enum { ALL_ROWS = -1 };

struct term {
    enum aggregate aggregate;
    int column;      /* or ALL_ROWS, to count */
    bool descending; /* in an order */
};

struct terms {
    struct term *items;
    size_t count;
};

enum comparison {
    COMPARE_EQ,
    COMPARE_NEQ,
    COMPARE_LT,
    COMPARE_LTE,
    COMPARE_GT,
    COMPARE_GTE,
    COMPARE_LIKE,
    COMPARE_ILIKE,
    COMPARE_IN,
    COMPARE_IS_NULL,
    COMPARISONS
};

struct query_condition {
    struct term term;
    bool negated;
    enum comparison comparison;
    struct strv values;
};

struct query {
    const struct columns *columns;
    struct terms select, group, order;
    struct strv names; /* in the result, of those in `select` */
    struct query_condition *conditions;
    size_t condition_count;
    uint64_t limit, offset; /* UINT64_MAX for no limit */
    bool as_csv, numbers_as_text;
};

#define AUTO_QUERY SCOPED(query_free)

/* Each parameter is NAME=VALUE. Keeps the pointer to `columns`. Fails with a fault. */
int query_parse(struct query *query, const struct strv *parameters, const struct columns *columns);
void query_free(struct query *query);
