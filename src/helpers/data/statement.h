/* A checked query as SQL. Names come from the policy and the database; values are bound. Pure. */
#pragma once

#include "helpers/data/query.h"

enum sql_dialect { DIALECT_SQLITE, DIALECT_POSTGRESQL };

struct statement {
    char *text;
    struct strv values; /* of its parameters, from number 1 on */
};

#define AUTO_STATEMENT SCOPED(statement_free)

/* The statement returns at most `rows` rows, whatever the query's own limit. */
struct statement statement_build(enum sql_dialect dialect, const char *view,
                                 const struct query *query, uint64_t rows);
void statement_free(struct statement *statement);

/* A view's name, quoted, as a new string. For PostgreSQL, a first dot ends the name of a schema. */
char *statement_view(enum sql_dialect dialect, const char *view);
