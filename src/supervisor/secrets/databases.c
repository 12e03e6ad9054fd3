#include "supervisor/secrets/databases.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/net/url_path.h"
#include "lib/os/program.h"
#include "lib/os/secret_memory.h"
#include "lib/proto/data.h"
#include "supervisor/secrets/credentials.h"
#include "supervisor/secrets/source.h"
#include "workspace/hide.h"

#include <sys/stat.h>

static void note_key(struct database_held *held, const char *path)
{
    char *real = path ? realpath(path, NULL) : NULL;

    if (real)
        strv_take(&held->keys, real);
}

/* SQLite */

static bool is_hidden(const struct policy *box, const char *folder, const char *workspace)
{
    AUTO_HIDE struct hide hide = {0};

    STRV_FOREACH (pattern, &box->hide)
        if (hide_add(&hide, pattern, workspace) < 0)
            return false;
    return hide_matches(&hide, folder, true);
}

/*
 * A writer makes and removes files beside the database at any time, and they hold its rows. A copy
 * of the workspace can leave those out, but a folder of the host's cannot.
 */
static int keep_out(const char *file, const struct policy *run, const char *workspace)
{
    AUTO_FREE char *folder = path_parent(file);

    BOXES_FOREACH (box, run) {
        const char *live = box == run && run->inputs == INPUTS_LIVE ? workspace : NULL;

        if (credentials_within_reach(box, file, live) && !is_hidden(box, folder, workspace))
            return fail("a box could read %s or its journal past the list of views; move it to a "
                        "folder that no box is granted, or hide its whole folder",
                        file);
    }
    if (run->inputs != INPUTS_NONE && path_within(file, workspace) &&
        !is_hidden(run, folder, workspace))
        policy_hide_all_starting(policy_of_box(run, 0), file);
    return 0;
}

static int find_file(struct database_held *held, const char *path, const struct policy *run,
                     const char *workspace)
{
    AUTO_FREE char *whole = path_absolute(workspace, path);
    struct stat status;

    if (!(held->file = realpath(whole, NULL)) || stat(held->file, &status) < 0 ||
        access(held->file, R_OK) < 0)
        return fail_errno("cannot read %s", whole);
    if (!S_ISREG(status.st_mode))
        return fail("%s is not a file", whole);
    return keep_out(held->file, run, workspace);
}

/* PostgreSQL */

static void note_password(struct database_held *held, const char *escaped)
{
    AUTO_FREE char *password = url_decode(escaped);

    if (!held->password && strlen(password) >= SECRET_LENGTH_MIN)
        held->password = secret_strdup(password);
}

static int read_parameters(struct database_held *held, const char *text, const struct policy *run,
                           const char *workspace)
{
    AUTO_STRV struct strv parameters = {0};

    strv_split(&parameters, text, "?&");
    STRV_FOREACH (parameter, &parameters) {
        const char *key = text_after(parameter, "sslkey=") ?: text_after(parameter, "passfile=");
        AUTO_FREE char *file = key ? url_decode(key) : NULL;

        if (text_after(parameter, "password="))
            note_password(held, text_after(parameter, "password="));
        if (file && *file != '/')
            return fail("its URL must name each file by its whole path");
        credentials_hide(run, file, workspace);
        note_key(held, file);
    }
    return 0;
}

/* libpq would take the rest of such a password for a host or a port, and quote it in an error. */
static int read_url(struct database_held *held, const char *rest, const struct policy *run,
                    const char *workspace)
{
    const char *at = strrchr(rest, '@');
    AUTO_FREE char *login = xstrndup(rest, at ? (size_t)(at - rest) : 0);

    if (strpbrk(login, "@/?"))
        return fail("its URL is ambiguous; write @, / and ? within a password or another value as "
                    "%%40, %%2F and %%3F");
    if (strchr(login, ':'))
        note_password(held, strchr(login, ':') + 1);
    return read_parameters(held, strchrnul(rest, '?'), run, workspace);
}

static int read_one(struct database_held *held, const struct policy *run, const char *workspace)
{
    const struct database_source *from = &held->database->from;
    AUTO_FREE char *url = NULL;
    const char *rest;

    if (from->sqlite)
        return find_file(held, from->sqlite, run, workspace);
    note_key(held, from->url.file);
    if (source_read_line(&from->url, &url) < 0)
        return from->url.file && errno != ENODATA
                   ? fail_context("its file must hold a URL (for SQLite's own, write sqlite:PATH)")
                   : -1;
    if ((rest = text_after(url, SQLITE_SCHEME)))
        return find_file(held, sqlite_path(rest), run, workspace);
    if (!(rest = text_after(url, "postgresql://") ?: text_after(url, "postgres://")))
        return fail("its source must give postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:PATH");
    held->url = secret_strdup(url);
    return read_url(held, rest, run, workspace);
}

int databases_read(struct databases_held *held, const struct policy *box, const struct policy *run,
                   const char *workspace)
{
    if (!box->data.count)
        return 0;

    AUTO_FREE char *program = own_program(DATA_PROGRAM);
    if (!program)
        return -1;
    held->items = xalloc(box->data.count * sizeof *held->items);
    DATABASES_FOREACH (database, &box->data) {
        held->items[held->count].database = database;
        if (read_one(&held->items[held->count++], run, workspace) < 0)
            return fail_context("database '%s'", database->name);
    }
    return 0;
}

void databases_bar_grants(const struct databases_held *held, struct policy *box)
{
    HELD_FOREACH (each, held) {
        if (each->file)
            policy_hide_all_starting(box, each->file);
        STRV_FOREACH (key, &each->keys)
            policy_hide(box, key);
    }
}

json_t *databases_describe(const struct databases_held *held)
{
    json_t *table = json_object();

    HELD_FOREACH (each, held) {
        const struct database *database = each->database;

        json_object_set_new(table, database->name,
                            json_pack("{so so sI sI sf}", each->file ? "file" : "url",
                                      json_bytes(each->file ?: each->url), "views",
                                      json_bytes_list(database->views.items), "max_rows",
                                      (json_int_t)database->max_rows, "max_result_mb",
                                      (json_int_t)database->max_result_mb, "timeout_s",
                                      database->timeout_s));
    }
    return table;
}

void databases_held_free(struct databases_held *held)
{
    for (size_t i = 0; i < held->count; i++) {
        free(held->items[i].file);
        secret_free(held->items[i].url);
        secret_free(held->items[i].password);
        strv_free(&held->items[i].keys);
    }
    free(held->items);
    *held = (struct databases_held){0};
}
