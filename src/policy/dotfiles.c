/* The types of the keys beneath `filesystem.dotfiles`. */
#include "policy/dotfiles.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "policy/types.h"

enum { DOTFILES_MAX = 128 };

enum dotfile_syntax dotfile_syntax_of(const char *path)
{
    const char *ending = strrchr(path, '.') ?: "";

    if (text_is(ending, ".json") || text_is(ending, ".jsonc"))
        return DOTFILE_JSON;
    return text_is(ending, ".toml") ? DOTFILE_TOML : DOTFILE_TEXT;
}

/* Entries merge by path. */
static void *open_dotfile(const struct setting *setting)
{
    struct dotfiles *dotfiles = field_of(setting);

    FOREACH (dotfile, dotfiles)
        if (text_is(dotfile->path, setting->name))
            return dotfile;
    if (check_home_path(setting->name) < 0)
        return NULL;
    if (dotfiles->count == DOTFILES_MAX) {
        (void)fail("a policy can have at most %d dotfiles; name their folders", DOTFILES_MAX);
        return NULL;
    }
    dotfiles->items = xgrow(dotfiles->items, dotfiles->count, sizeof *dotfiles->items);
    dotfiles->items[dotfiles->count] = (struct dotfile){xstrdup(setting->name)};
    return &dotfiles->items[dotfiles->count++];
}

static int check_dotfile(const struct setting *setting)
{
    const struct dotfile *dotfile = open_dotfile(setting);
    enum dotfile_syntax syntax = dotfile_syntax_of(dotfile->path);

    if (strchr(dotfile->path, '*') &&
        (dotfile->from.count || dotfile->merge.count || dotfile->defaults || dotfile->append))
        return fail("from, merge, defaults and append need a path with no *");
    if (syntax != DOTFILE_JSON && (dotfile->merge.count || dotfile->defaults))
        return fail("merge and defaults need a file whose name ends in .json");
    if (syntax == DOTFILE_TEXT && (dotfile->omit.count || dotfile->servers.count || dotfile->set))
        return fail("omit, servers and set need a file whose name ends in .json, .jsonc or .toml");
    if (syntax != DOTFILE_TEXT && dotfile->append)
        return fail("text cannot be appended to a JSON or TOML file");
    return 0;
}

static json_t *describe_dotfiles(const struct key *key, const void *field)
{
    const struct dotfiles *dotfiles = field;
    json_t *table = dotfiles->count ? json_object() : NULL;

    FOREACH (dotfile, dotfiles)
        json_object_set_new(table, dotfile->path, describe_section(dotfile, key->path));
    return table;
}

static void release_dotfiles(void *field)
{
    struct dotfiles *dotfiles = field;

    FOREACH (dotfile, dotfiles) {
        free(dotfile->path);
        release_section(dotfile, "sandbox.filesystem.dotfiles");
    }
    free(dotfiles->items);
}

/* The order matters, so a later list replaces an earlier one. */
static int set_sources(const struct setting *setting)
{
    AUTO_STRV struct strv one = {0};

    if (!setting->words)
        strv_add(&one, setting->text);
    strv_free(field_of(setting));
    STRV_FOREACH (path, setting->words ?: &one)
        if (check_home_path(path) < 0 || add_item(setting, path) < 0)
            return -1;
    return 0;
}

static int set_key_path(const struct setting *setting)
{
    AUTO_FREE char *framed = xformat(".%s.", setting->text);

    if (strstr(framed, ".."))
        return fail("'%.64s' has an empty name; write a key like env.TOKEN", setting->text);
    return add_item(setting, setting->text);
}

static int set_object(const struct setting *setting)
{
    json_t **object = field_of(setting);
    json_auto_t *more = json_loads(setting->text, JSON_REJECT_DUPLICATES, NULL);

    if (!json_is_object(more))
        return fail("%s must be a JSON object, as text", key_name(setting->key));
    *object = *object ?: json_object();
    return json_object_update_recursive(*object, more);
}

static json_t *describe_object(const struct key *key UNUSED, const void *field)
{
    AUTO_FREE char *text = json_dumps(*(json_t *const *)field, 0);

    return text ? json_string(text) : NULL;
}

static void release_object(void *field)
{
    json_decref(*(json_t **)field);
}

// clang-format off
const struct type dotfiles_type = {SHAPE_TABLE, NULL, describe_dotfiles,
    SCHEMA({"type": ["object", "null"], "propertyNames": {"pattern": "^[^/~]"},
            "additionalProperties": {"type": ["object", "null"], "additionalProperties": false, "properties": {}}}),
    open_dotfile, check_dotfile, release_dotfiles};
const struct type home_paths_type = {SHAPE_COMMAND, set_sources, describe_nonempty_list,
    SCHEMA({"type": ["string", "array"], "pattern": "^[^/~]", "minItems": 1,
            "items": {"type": "string", "pattern": "^[^/~]"}}),
    .release = release_list};
const struct type key_paths_type = {SHAPE_LIST, set_key_path, describe_nonempty_list,
    SCHEMA({"type": ["array", "null"], "items": {"type": "string", "minLength": 1}}),
    .release = release_list};
const struct type json_object_type = {SHAPE_TEXT, set_object, describe_object,
    SCHEMA({"type": "string"}), .release = release_object};
// clang-format on
