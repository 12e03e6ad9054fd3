/* The URL of a request to the data broker, as far as the statement that it becomes. */
#include "fuzz.h"
#include "helpers/data/statement.h"
#include "helpers/data/target.h"

FUZZ(input)
{
    enum sql_dialect dialect = choice(&input) % 2 ? DIALECT_POSTGRESQL : DIALECT_SQLITE;
    AUTO_FREE char *url = cut_line(&input);
    SCOPED(target_free) struct data_target target = {0};
    SCOPED(columns_free) struct columns columns = {0};
    AUTO_QUERY struct query query = {0};

    strv_split(&columns.names, "id,name,two words", ",");
    strv_split(&columns.types, "integer,text,numeric", ",");
    if (target_parse(&target, url) < 0 || query_parse(&query, &target.parameters, &columns) < 0)
        return;

    /* None of these is in a name, or in what the broker writes itself. */
    AUTO_STATEMENT struct statement statement = statement_build(dialect, "sales", &query, 10);
    assert(!strpbrk(statement.text, ";#@{}z") && !strstr(statement.text, "--"));
}
