/* PostgreSQL, in a read-only transaction that is never committed. */
#include "helpers/data/fault.h"
#include "helpers/data/source.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

#include <libpq-fe.h>

#define AUTO_RESULT SCOPED(clear)

/* The numbers of built-in types never change. */
enum {
    TYPE_BOOL = 16,
    TYPE_BYTEA = 17,
    TYPE_INT8 = 20,
    TYPE_INT2 = 21,
    TYPE_INT4 = 23,
    TYPE_OID = 26,
    TYPE_JSON = 114,
    TYPE_FLOAT4 = 700,
    TYPE_FLOAT8 = 701,
    TYPE_NUMERIC = 1700,
    TYPE_JSONB = 3802,
};

static const struct data_source *opened;
static PGconn *connection;

static void clear(PGresult **result)
{
    PQclear(*result);
}

static const char *option(const PQconninfoOption *options, const char *keyword)
{
    for (; options && options->keyword; options++)
        if (text_is(options->keyword, keyword) && options->val && *options->val)
            return options->val;
    return NULL;
}

static void need_sockets(const PQconninfoOption *options, struct source_needs *needs)
{
    AUTO_STRV struct strv hosts = {0}, ports = {0};

    /* With no host, libpq looks where its packager told it to. */
    strv_split(&hosts, option(options, "host") ?: option(options, "hostaddr") ?: "/var/run/postgresql,/tmp", ",");
    strv_split(&ports, option(options, "port") ?: "5432", ",");
    STRV_FOREACH (host, &hosts) {
        *(*host == '/' ? &needs->unix_sockets : &needs->ip_sockets) = true;
        STRV_FOREACH (port, &ports) {
            AUTO_FREE char *path = xformat("%s/.s.PGSQL.%s", host, port);

            if (*host == '/')
                strv_add(&needs->sockets, path);
        }
    }
}

static void prepare(const struct data_source *source, struct source_needs *needs)
{
    static const char *const files[] = {"sslrootcert", "sslcert", "sslkey", "sslcrl", "passfile"};
    PQconninfoOption *options = PQconninfoParse(source->location, NULL);

    for (size_t i = 0; i < COUNT(files); i++)
        if (option(options, files[i]))
            strv_add(&needs->files, option(options, files[i]));
    if (options)
        need_sockets(options, needs);
    PQconninfoFree(options);
}

/*
 * The box is told what the server says about the statement and its values. An error that arises
 * while the statement runs is kept from it, since that may quote a row that the view leaves out.
 */
static int explain(const PGresult *result)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE) ?: "";
    const char *context = PQresultErrorField(result, PG_DIAG_CONTEXT);
    const char *message =
        PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) ?: PQerrorMessage(connection);

    if (text_is(state, "57014"))
        return source_timed_out(opened);
    if (context ? text_after(context, "unnamed portal parameter")
                : PQresultErrorField(result, PG_DIAG_STATEMENT_POSITION))
        return refuse(FAULT_REJECTED, "the database says: %s", message);
    if (*state)
        (void)refuse(FAULT_FAILED,
                     "the database failed (SQLSTATE %s); the error message is in the run's record",
                     state);
    else
        (void)refuse(FAULT_UNAVAILABLE, "the connection to the database was lost");
    fault_set_detail(message);
    return -1;
}

/* libpq's message about a URL that it cannot read would quote the URL. */
static int connect_to(const char *url)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool is_readable = options;

    PQconninfoFree(options);
    if (is_readable)
        connection =
            PQconnectdbParams((const char *[]){"fallback_application_name", "dbname", NULL},
                              (const char *[]){"motte", url, NULL}, true);
    if (PQstatus(connection) == CONNECTION_OK)
        return 0;
    (void)refuse(FAULT_UNAVAILABLE, "the broker cannot connect to the database; the reason is in "
                                    "the run's record, and only the user can fix it");
    fault_set_detail(is_readable
                         ? PQerrorMessage(connection)
                         : "libpq cannot read the URL; check the names of its parameters, and "
                           "write % in a password as %25");
    return -1;
}

/* SET LOCAL, since a pooler may give the session to another. SQL_ASCII means any bytes. */
static int open_source(const struct data_source *source)
{
    opened = source;
    if (connect_to(source->location) < 0)
        return -1;

    bool is_raw = text_is(PQparameterStatus(connection, "server_encoding") ?: "", "SQL_ASCII");
    AUTO_FREE char *settings =
        xformat("BEGIN READ ONLY; SET LOCAL statement_timeout = %.0f; SET LOCAL TimeZone = 'UTC';"
                "SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = 'iso_8601';"
                "SET LOCAL extra_float_digits = 3; SET LOCAL client_encoding = '%s';"
                "SAVEPOINT opened",
                source->timeout_s * 1000, is_raw ? "SQL_ASCII" : "UTF8");
    AUTO_RESULT PGresult *result = PQexec(connection, settings);
    return PQresultStatus(result) == PGRES_COMMAND_OK ? 0 : explain(result);
}

static int describe(const char *view, struct columns *columns)
{
    static const char text[] =
        "SELECT attname, pg_catalog.format_type(atttypid, atttypmod) FROM pg_catalog.pg_attribute"
        " WHERE attrelid = pg_catalog.to_regclass($1) AND attnum > 0 AND NOT attisdropped"
        " AND pg_catalog.has_column_privilege(attrelid, attnum, 'SELECT') ORDER BY attnum";
    AUTO_FREE char *name = statement_view(DIALECT_POSTGRESQL, view);
    AUTO_RESULT PGresult *result =
        PQexecParams(connection, text, 1, NULL, (const char *[]){name}, NULL, NULL, 0);

    if (PQresultStatus(result) != PGRES_TUPLES_OK) {
        explain(result);
        PQclear(PQexec(connection, "ROLLBACK TO opened")); /* for the views that follow */
        return -1;
    }
    for (int i = 0; i < PQntuples(result); i++) {
        strv_add(&columns->names, PQgetvalue(result, i, 0));
        strv_add(&columns->types, PQgetvalue(result, i, 1));
    }
    return 0;
}

static enum cell_kind kind_of(Oid type)
{
    switch (type) {
    case TYPE_BOOL:
    case TYPE_JSON:
    case TYPE_JSONB:
        return CELL_LITERAL;
    case TYPE_INT2:
    case TYPE_INT4:
    case TYPE_INT8:
    case TYPE_OID:
    case TYPE_FLOAT4:
    case TYPE_FLOAT8:
    case TYPE_NUMERIC:
        return CELL_NUMBER;
    default:
        return type == TYPE_BYTEA ? CELL_BLOB : CELL_TEXT;
    }
}

static void add_cell(struct rows *rows, const PGresult *row, int column)
{
    enum cell_kind kind = PQgetisnull(row, 0, column) ? CELL_NULL : kind_of(PQftype(row, column));
    const char *text = PQgetvalue(row, 0, column);

    if (kind == CELL_BLOB) {
        size_t length;
        void *bytes = allocated(PQunescapeBytea((const unsigned char *)text, &length));

        rows_add(rows, kind, bytes, length);
        PQfreemem(bytes);
        return;
    }
    if (kind == CELL_LITERAL && PQftype(row, column) == TYPE_BOOL)
        text = *text == 't' ? "true" : "false";
    rows_add(rows, kind, text, strlen(text));
}

/* A row at a time, so that no more is held than the result has room for. */
static int run(const struct statement *statement, struct rows *rows)
{
    if (!PQsendQueryParams(connection, statement->text, (int)statement->values.count, NULL,
                           (const char *const *)statement->values.items, NULL, NULL, 0) ||
        !PQsetSingleRowMode(connection))
        return explain(NULL);
    while (!rows->has_more) {
        AUTO_RESULT PGresult *row = PQgetResult(connection);

        if (PQresultStatus(row) != PGRES_SINGLE_TUPLE)
            return PQresultStatus(row) == PGRES_TUPLES_OK ? 0 : explain(row);
        for (int i = 0; i < PQnfields(row); i++)
            add_cell(rows, row, i);
    }
    return 0;
}

/* Else the server would log a lost connection for each query. */
static void close_source(void)
{
    PQfinish(take(&connection));
}

const struct engine postgresql_engine = {
    "postgresql", DIALECT_POSTGRESQL, prepare, open_source, describe, run, close_source};
