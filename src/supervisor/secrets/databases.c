#include "supervisor/secrets/databases.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/net/url_path.h"
#include "lib/os/program.h"
#include "lib/os/secret_memory.h"
#include "lib/proto/data.h"
#include "record/secret_set.h"
#include "supervisor/secrets/source.h"
#include "workspace/hide.h"

#include <sys/stat.h>

static void add_key(struct found_database *found, const char *path)
{
    char *real = path ? realpath(path, NULL) : NULL;

    if (real)
        strv_take(&found->keys, real);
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

    if (run->inputs == INPUTS_DIRECT && path_within(file, workspace))
        return fail("with `inputs: direct` the box could read %s, bypassing the list of views; "
                    "move it out of the workspace, or use `inputs: live` or `copy_in`",
                    file);
    BOXES_FOREACH (box, run)
        if (source_is_granted(box, file, NULL) && !is_hidden(box, folder, workspace))
            return fail("a box could read %s or its journal directly, bypassing the list of views; "
                        "move it to a folder that no box is granted, or hide its whole folder",
                        file);
    if (run->inputs != INPUTS_NONE && path_within(file, workspace) &&
        !is_hidden(run, folder, workspace))
        policy_hide_all_starting(policy_of_box(run, 0), file);
    return 0;
}

static int find_file(struct found_database *found, const char *path, const struct policy *run,
                     const char *workspace)
{
    AUTO_FREE char *whole = path_absolute(workspace, path);
    struct stat status;

    if (!(found->file = realpath(whole, NULL)) || stat(found->file, &status) < 0 ||
        access(found->file, R_OK) < 0)
        return fail_errno("cannot read %s", whole);
    if (!S_ISREG(status.st_mode))
        return fail("%s is not a file", whole);
    return keep_out(found->file, run, workspace);
}

/* PostgreSQL */

static void set_password(struct found_database *found, const char *escaped)
{
    AUTO_FREE char *password = url_decode(escaped);

    if (!found->password && strlen(password) >= SECRET_LENGTH_MIN)
        found->password = secret_strdup(password);
}

static int read_parameters(struct found_database *found, const char *text, const struct policy *run,
                           const char *workspace)
{
    AUTO_STRV struct strv parameters = {0};

    strv_split(&parameters, text, "?&");
    STRV_FOREACH (parameter, &parameters) {
        const char *key = text_after(parameter, "sslkey=") ?: text_after(parameter, "passfile=");
        AUTO_FREE char *file = key ? url_decode(key) : NULL;

        if (text_after(parameter, "password="))
            set_password(found, text_after(parameter, "password="));
        if (file && *file != '/')
            return fail("its URL must name each file by its absolute path");
        source_hide_file(run, file, workspace);
        add_key(found, file);
    }
    return 0;
}

/* libpq would take the rest of such a password for a host or a port, and quote it in an error. */
static int read_url(struct found_database *found, const char *rest, const struct policy *run,
                    const char *workspace)
{
    const char *at = strrchr(rest, '@');
    AUTO_FREE char *login = xstrndup(rest, at ? (size_t)(at - rest) : 0);

    if (strpbrk(login, "@/?"))
        return fail("its URL is ambiguous; write @, / and ? within a password or another value as "
                    "%%40, %%2F and %%3F");
    if (strchr(login, ':'))
        set_password(found, strchr(login, ':') + 1);
    return read_parameters(found, strchrnul(rest, '?'), run, workspace);
}

static int read_one(struct found_database *found, const struct policy *run, const char *workspace)
{
    const struct database_source *from = &found->database->from;
    AUTO_FREE char *url = NULL;
    const char *rest;

    if (from->sqlite)
        return find_file(found, from->sqlite, run, workspace);
    add_key(found, from->url.file);
    if (source_read_line(&from->url, &url) < 0)
        return from->url.file && errno != ENODATA
                   ? fail_context("its file must contain a URL (for a SQLite database file, write "
                                  "sqlite:PATH)")
                   : -1;
    if ((rest = text_after(url, SQLITE_SCHEME)))
        return find_file(found, sqlite_path(rest), run, workspace);
    if (!(rest = text_after(url, "postgresql://") ?: text_after(url, "postgres://")))
        return fail("its source must give postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:PATH");
    found->url = secret_strdup(url);
    return read_url(found, rest, run, workspace);
}

int databases_read(struct found_databases *found, const struct policy *box,
                   const struct policy *run, const char *workspace)
{
    if (!box->data.count)
        return 0;

    AUTO_FREE char *program = own_program(DATA_PROGRAM);
    if (!program)
        return -1;
    found->items = xalloc(box->data.count * sizeof *found->items);
    FOREACH (database, &box->data) {
        found->items[found->count].database = database;
        if (read_one(&found->items[found->count++], run, workspace) < 0)
            return fail_context("database '%s'", database->name);
    }
    return 0;
}

void databases_hide_from_grants(const struct found_databases *found, struct policy *box)
{
    FOREACH (each, found) {
        if (each->file)
            policy_hide_all_starting(box, each->file);
        STRV_FOREACH (key, &each->keys)
            policy_hide(box, key);
    }
}

json_t *databases_describe(const struct found_databases *found)
{
    json_t *table = json_object();

    FOREACH (each, found) {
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

void found_databases_free(struct found_databases *found)
{
    for (size_t i = 0; i < found->count; i++) {
        free(found->items[i].file);
        secret_free(found->items[i].url);
        secret_free(found->items[i].password);
        strv_free(&found->items[i].keys);
    }
    free(found->items);
    *found = (struct found_databases){0};
}
