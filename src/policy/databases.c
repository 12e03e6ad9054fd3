/* The types of the keys beneath `data`, and what is checked once all of them are known. */
#include "policy/databases.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "policy/types.h"

enum { DEFAULT_ROWS = 10000, DEFAULT_RESULT_MB = 16, DEFAULT_TIMEOUT_S = 30, VIEW_BYTES_MAX = 255 };

void databases_free(struct databases *databases)
{
    for (size_t i = 0; i < databases->count; i++) {
        struct database *database = &databases->items[i];

        free(database->name);
        secret_source_free(&database->from.url);
        free(database->from.sqlite);
        release_section(database, "sandbox.data");
        free(database->place);
    }
    free(databases->items);
    *databases = (struct databases){0};
}

const char *sqlite_path(const char *rest)
{
    return text_after(rest, "//") ?: rest + strspn(rest, " ");
}

/* Databases merge by name. */
static void *open_database(const struct setting *setting)
{
    struct databases *list = field_of(setting);

    FOREACH (database, list)
        if (text_is(database->name, setting->name))
            return (void *)database;
    if (check_label("the name of a database", setting->name) < 0)
        return NULL;
    if (list->count == DATABASES_MAX) {
        (void)fail("a policy can have at most %d databases; remove some", DATABASES_MAX);
        return NULL;
    }
    list->items = xgrow(list->items, list->count, sizeof *list->items);
    list->items[list->count] = (struct database){
        .name = xstrdup(setting->name),
        .max_rows = DEFAULT_ROWS,
        .max_result_mb = DEFAULT_RESULT_MB,
        .timeout_s = DEFAULT_TIMEOUT_S,
        .place = xstrdup(setting->place),
    };
    return &list->items[list->count++];
}

static json_t *describe_databases(const struct key *key, const void *field)
{
    const struct databases *list = field;
    json_t *table = list->count ? json_object() : NULL;

    FOREACH (database, list)
        json_object_set_new(table, database->name, describe_section(database, key->path));
    return table;
}

/* Whatever else the text is, it may hold a password, so it is not quoted. */
static int set_database_source(const struct setting *setting)
{
    struct database_source *source = field_of(setting);
    const char *text = setting->words ? "" : setting->text, *rest = text_after(text, SQLITE_SCHEME);

    free(take(&source->sqlite));
    secret_source_free(&source->url);
    if (rest)
        return (source->sqlite = path_relative_to_policy(setting, sqlite_path(rest))) ? 0 : -1;
    if (!setting->words && !text_after(text, "env:") && !text_after(text, "file:"))
        return fail(
            "the only URL that `from` accepts is sqlite:PATH; for other databases, say where to "
            "read the URL, with env:NAME, file:PATH or [a, command, and, its, arguments]");
    return source_type.set(setting);
}

_Static_assert(offsetof(struct database_source, url) == 0, "source_type takes it for its own");

static json_t *describe_database_source(const struct key *key, const void *field)
{
    const struct database_source *source = field;
    AUTO_FREE char *text = source->sqlite ? xformat(SQLITE_SCHEME "%s", source->sqlite) : NULL;

    return text ? json_bytes(text) : source_type.describe(key, field);
}

static int set_view(const struct setting *setting)
{
    const char *name = setting->text;

    if (!*name || strlen(name) > VIEW_BYTES_MAX)
        return fail("the name of a view must be 1 to %d bytes long", VIEW_BYTES_MAX);
    if (strchr(name, '*'))
        return fail("`views` does not accept patterns; name each view that the box may read");
    return add_item(setting, name);
}

int finalize_databases(const struct policy *policy)
{
    FOREACH (database, &policy->data) {
        const struct secret_source *url = &database->from.url;

        if (!database->from.sqlite && !url->variable && !url->file && !url->command.count)
            return fail("%s: database '%s' has no source; add `from: env:NAME` or `from: "
                        "sqlite:PATH`",
                        database->place, database->name);
        if (!database->views.count)
            return fail("%s: database '%s' has no views; list those that the box may read",
                        database->place, database->name);
    }
    return 0;
}

// clang-format off
const struct type databases_type = {SHAPE_TABLE, NULL, describe_databases,
    named_entries_schema, open_database};
const struct type database_source_type = {SHAPE_COMMAND, set_database_source, describe_database_source,
    SCHEMA({"type": ["string", "array"], "pattern": "^(env|file|sqlite):.", "minItems": 1,
            "items": {"type": ["string", "number", "boolean"]}})};
const struct type views_type = {SHAPE_LIST, set_view, describe_list,
    SCHEMA({"type": ["array", "null"], "items": {"type": "string", "pattern": "^[^*]{1,255}$"}}),
    .release = release_list};
// clang-format on
