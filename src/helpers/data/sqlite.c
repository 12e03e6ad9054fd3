/* SQLite, in a process that can open no file for writing. */
#include "helpers/data/fault.h"
#include "helpers/data/source.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

#include <fcntl.h>
#include <float.h>
#include <math.h>
#include <sqlite3.h>

/* From the file format: the version for readers, and the bytes that they lock. */
enum { READ_VERSION_AT = 19, VERSION_WAL = 2, SHARED_FIRST = 0x40000002, SHARED_SIZE = 510 };
enum { LOCK_TRIES = 200, LOCK_PAUSE_US = 2000 };

static sqlite3 *database;

static void finalize(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

/*
 * A database in WAL mode cannot be read without its -wal and -shm files, which the last program to
 * close it removes. A reader's lock, held until this process ends, keeps them in place and holds up
 * no writer. If they are missing, SQLite makes them, as it does for any reader.
 */
static void keep_wal_files(const char *path, const char *index)
{
    struct flock lock = {F_RDLCK, SEEK_SET, SHARED_FIRST, SHARED_SIZE};
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char version = 0;
    sqlite3 *reader = NULL;

    if (pread(fd, &version, 1, READ_VERSION_AT) != 1 || version != VERSION_WAL)
        return;
    for (int tries = 0; tries < LOCK_TRIES && fcntl(fd, F_OFD_SETLK, &lock) < 0; tries++)
        usleep(LOCK_PAUSE_US);
    take_fd(&fd);
    if (access(index, F_OK) < 0 &&
        sqlite3_open_v2(path, &reader, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK) {
        sqlite3_busy_timeout(reader, LOCK_TRIES * LOCK_PAUSE_US / 1000);
        sqlite3_exec(reader, "PRAGMA schema_version", NULL, NULL, NULL);
    }
    sqlite3_close(reader);
}

static void prepare(const struct data_source *source, struct source_needs *needs)
{
    static const char *const suffixes[] = {"", "-wal", "-shm", "-journal"};
    AUTO_FREE char *index = xformat("%s-shm", source->location);

    keep_wal_files(source->location, index);
    for (size_t i = 0; i < COUNT(suffixes); i++) {
        AUTO_FREE char *path = xformat("%s%s", source->location, suffixes[i]);

        strv_add(&needs->files, path);
    }
}

/* An error from a view's own functions may quote a row that the view leaves out. */
static int explain(enum fault fault)
{
    int code = sqlite3_errcode(database);

    if (code == SQLITE_NOMEM)
        return refuse(FAULT_TOO_LARGE,
                      "the query needs too much memory; filter it, or ask for less");
    if (text_is(sqlite3_errmsg(database), "integer overflow"))
        return refuse(FAULT_REJECTED, "the database says: integer overflow");
    (void)refuse(fault, "the database failed (%s); the error message is in the run's record",
                 sqlite3_errstr(code));
    fault_set_detail(sqlite3_errmsg(database));
    return -1;
}

/* The process is ended when its time is up, so it may wait for a writer for ever. */
static int open_source(const struct data_source *source)
{
    if (sqlite3_open_v2(source->location, &database, SQLITE_OPEN_READONLY, NULL) != SQLITE_OK ||
        sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL) != SQLITE_OK ||
        sqlite3_busy_timeout(database, INT32_MAX / 2) != SQLITE_OK ||
        sqlite3_exec(database, "PRAGMA temp_store = MEMORY; BEGIN; PRAGMA schema_version", NULL,
                     NULL, NULL) != SQLITE_OK)
        return explain(FAULT_UNAVAILABLE);
    return 0;
}

static int describe(const char *view, struct columns *columns)
{
    SCOPED(finalize) sqlite3_stmt *statement = NULL;
    AUTO_FREE char *name = statement_view(DIALECT_SQLITE, view);
    AUTO_FREE char *text = xformat("SELECT * FROM %s", name);
    AUTO_FREE char *absent = xformat("no such table: %s", view);

    if (sqlite3_prepare_v2(database, text, -1, &statement, NULL) != SQLITE_OK)
        return text_is(sqlite3_errmsg(database), absent) ? 0 : explain(FAULT_FAILED);
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        strv_add(&columns->names, sqlite3_column_name(statement, i) ?: "");
        strv_add(&columns->types, sqlite3_column_decltype(statement, i) ?: "");
    }
    return 0;
}

/* SQLite's own text has 15 digits, which may be another number. */
static void add_real(struct rows *rows, double real)
{
    char text[40];
    int length = 0;

    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG && (!length || strtod(text, NULL) != real);
         digits++)
        length = snprintf(text, sizeof text, "%.*g", digits, real);
    if (isinf(real))
        length = snprintf(text, sizeof text, "%sInfinity", real < 0 ? "-" : "");
    else if (!strpbrk(text, ".e"))
        length += snprintf(text + length, sizeof text - (size_t)length, ".0");
    rows_add(rows, CELL_NUMBER, text, (size_t)length);
}

static void add_cell(struct rows *rows, sqlite3_stmt *statement, int column)
{
    int type = sqlite3_column_type(statement, column);

    if (type == SQLITE_FLOAT) {
        add_real(rows, sqlite3_column_double(statement, column));
        return;
    }

    const char *bytes = type == SQLITE_BLOB ? sqlite3_column_blob(statement, column)
                                            : (const void *)sqlite3_column_text(statement, column);
    size_t length = (size_t)sqlite3_column_bytes(statement, column);
    if (!bytes && type != SQLITE_NULL && sqlite3_errcode(database) == SQLITE_NOMEM)
        allocated(NULL);
    if (type == SQLITE_INTEGER && bytes && length == 1 && *bytes <= '1' &&
        strcasestr(sqlite3_column_decltype(statement, column) ?: "", "bool")) {
        bytes = *bytes == '1' ? "true" : "false";
        rows_add(rows, CELL_LITERAL, bytes, strlen(bytes));
    } else
        rows_add(rows,
                 type == SQLITE_NULL      ? CELL_NULL
                 : type == SQLITE_INTEGER ? CELL_NUMBER
                 : type == SQLITE_BLOB    ? CELL_BLOB
                                          : CELL_TEXT,
                 bytes, length);
}

static int run(const struct statement *wanted, struct rows *rows)
{
    SCOPED(finalize) sqlite3_stmt *statement = NULL;
    int code = sqlite3_prepare_v2(database, wanted->text, -1, &statement, NULL);

    for (size_t i = 0; code == SQLITE_OK && i < wanted->values.count; i++)
        code = sqlite3_bind_text(statement, (int)i + 1, wanted->values.items[i], -1, SQLITE_STATIC);
    if (code != SQLITE_OK)
        return refuse(FAULT_REJECTED, "the database says: %s", sqlite3_errmsg(database));
    while (!rows->has_more && (code = sqlite3_step(statement)) == SQLITE_ROW)
        for (int i = 0; i < sqlite3_column_count(statement); i++)
            add_cell(rows, statement, i);
    return rows->has_more || code == SQLITE_DONE ? 0 : explain(FAULT_FAILED);
}

const struct engine sqlite_engine = {"sqlite", DIALECT_SQLITE, prepare, open_source, describe, run};
