#include "dotfiles/settings.h"

#include "dotfiles/template.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "policy/types.h"

#include <fnmatch.h>

#define MERGED_KEY "mergedByMotte"

enum { KEYSTROKE_MAX = 24 };

/* Key paths */

typedef void member_visitor(void *context, json_t *object, const struct strv *names);

struct key_search {
    const char *workspace;
    member_visitor *visit; /* may delete the member, whose name is the last of `names` */
    void *context;
    struct strv patterns, names;
};

static const char *last_of(const struct strv *names)
{
    return names->items[names->count - 1];
}

static void search_in(struct key_search *search, json_t *object)
{
    const char *pattern = search->patterns.items[search->names.count], *name;
    json_t *value;
    void *next;

    json_object_foreach_safe (object, next, name, value) {
        if (text_is(pattern, TEMPLATE_WORKSPACE) ? !text_is(name, search->workspace)
                                                 : fnmatch(pattern, name, 0) != 0)
            continue;
        strv_add(&search->names, name);
        if (search->names.count == search->patterns.count)
            search->visit(search->context, object, &search->names);
        else
            search_in(search, value);
        free(take(&search->names.items[--search->names.count]));
    }
}

static void each_member(json_t *document, const char *key_path, struct key_search search)
{
    strv_split(&search.patterns, key_path, ".");
    search_in(&search, document);
    strv_free(&search.patterns);
    strv_free(&search.names);
}

/* The object of `document` that holds the last of `names`. It is made if need be. */
static json_t *holder_of(json_t *document, const struct strv *names)
{
    for (size_t i = 0; i + 1 < names->count; i++) {
        if (!json_is_object(json_object_get(document, names->items[i])))
            json_object_set_new(document, names->items[i], json_object());
        document = json_object_get(document, names->items[i]);
    }
    return document;
}

static void collect_member(void *list, json_t *object, const struct strv *names)
{
    json_array_append(list, json_object_get(object, last_of(names)));
}

json_t *settings_find(json_t *document, const char *key_path, const char *workspace)
{
    json_t *found = allocated(json_array());

    each_member(document, key_path, (struct key_search){workspace, collect_member, found});
    return found;
}

/* A table, such as that of servers, gains the members. Any other value is replaced. */
static void copy_member(void *document, json_t *object, const struct strv *names)
{
    json_t *holder = holder_of(document, names);
    json_auto_t *value = json_deep_copy(json_object_get(object, last_of(names)));

    if (json_object_update(json_object_get(holder, last_of(names)), value) < 0)
        json_object_set(holder, last_of(names), value);
}

json_t *settings_pick(json_t *document, const struct strv *key_paths, const char *workspace)
{
    json_t *picked = allocated(json_object());

    STRV_FOREACH (key_path, key_paths)
        each_member(document, key_path, (struct key_search){workspace, copy_member, picked});
    return picked;
}

static void take_back_member(void *document, json_t *object, const struct strv *names)
{
    json_t *holder = holder_of(document, names), *value = json_object_get(object, last_of(names));
    const char *name;
    json_t *unused;

    if (!json_is_object(value))
        json_object_del(holder, last_of(names));
    json_object_foreach (value, name, unused)
        json_object_del(json_object_get(holder, last_of(names)), name);
}

void settings_merge(json_t *own, json_t *picked, const struct strv *key_paths,
                    const char *workspace)
{
    json_auto_t *earlier = json_deep_copy(json_object_get(own, MERGED_KEY));

    STRV_FOREACH (key_path, key_paths) {
        each_member(earlier, key_path, (struct key_search){workspace, take_back_member, own});
        each_member(picked, key_path, (struct key_search){workspace, copy_member, own});
    }
    if (json_object_size(picked))
        json_object_set(own, MERGED_KEY, picked);
    else
        json_object_del(own, MERGED_KEY);
}

void settings_add_defaults(json_t *document, json_t *defaults)
{
    const char *name;
    json_t *value;

    json_object_foreach (defaults, name, value) {
        if (json_object_get(document, name))
            settings_add_defaults(json_object_get(document, name), value);
        else
            json_object_set_new(document, name, json_deep_copy(value));
    }
}

/* A name is the user's text too, and is about to be shown. */
static void note_key(const struct settings_filter *filter, struct strv *list, const char *key_path)
{
    AUTO_FREE char *shown = redaction_apply(key_path, SUSPECT_TOKENS, filter->brokered);

    strv_add_once(list, shown);
}

static void omit_member(void *context, json_t *object, const struct strv *names)
{
    struct settings_filter *filter = context;
    AUTO_FREE char *key_path = strv_join(names, ".");

    note_key(filter, &filter->omitted, key_path);
    json_object_del(object, last_of(names));
}

void settings_omit(json_t *document, const struct strv *key_paths, struct settings_filter *filter)
{
    STRV_FOREACH (key_path, key_paths)
        each_member(document, key_path,
                    (struct key_search){filter->workspace, omit_member, filter});
}

/* Credentials */

/* A value, and what leads to it. */
struct setting_place {
    const char *key_path;
    const char *name; /* of the member; in a list, of the flag before it or else of the list */
    enum { IN_SETTINGS, IN_VARIABLES, IN_HEADERS } table;
};

static bool is_one_of(const char *name, const char *patterns)
{
    return fnmatch(patterns, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static enum key_kind kind_of_key(const char *name)
{
    return key_kind_of(name, strlen(name));
}

/* No name or shape gives away every credential in a variable or a header, so few values stay. */
static bool is_plain_variable(const char *name, const char *value)
{
    if (redaction_is_indirect(value))
        return true;
    if (kind_of_key(name) >= KEY_SECRET)
        return false;
    return is_ordinary_word(value) || is_one_of(name, "@(*_model|accept|content-type)") ||
           (is_one_of(name, "*_@(path|dir|file|home|root)") && *value == '/');
}

static bool is_plain_setting(struct setting_place place, const char *value)
{
    /* As in Codex's env_key, the name of a variable that holds the credential. */
    bool is_name = strcasestr(place.key_path, "env") && strchr(value, '_') &&
                   !value[strspn(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_")];

    const char *key = strrchr(value, '+') ?: value; /* as in "key": "ctrl+enter" */
    bool is_keystroke = text_is(place.name, "key") && strlen(value) <= KEYSTROKE_MAX &&
                        (strlen(key) <= strlen("+f12") || is_ordinary_word(key + (key > value)));

    return is_name || is_keystroke || redaction_is_indirect(value) ||
           !is_secret_value(kind_of_key(place.name), value, strlen(value));
}

static const char *value_in(const struct strv *env, const char *name)
{
    STRV_FOREACH (variable, env)
        if (*(text_after(variable, name) ?: "") == '=')
            return variable + strlen(name) + 1;
    return NULL;
}

/* Returns false if the whole string must go. */
static bool filter_string(json_t *string, struct setting_place place,
                          struct settings_filter *filter)
{
    const char *value = json_string_value(string);
    enum suspicion suspicion = filter->is_shown                        ? SUSPECT_NOTHING
                               : kind_of_key(place.name) == KEY_PUBLIC ? SUSPECT_TOKENS
                                                                       : SUSPECT_ANYTHING;
    AUTO_FREE char *clean = redaction_apply(value, suspicion, filter->brokered);
    const char *boxs = place.table == IN_VARIABLES ? value_in(filter->env, place.name) : NULL;
    bool is_plain =
        filter->is_shown ||
        (!holds_key(value, strlen(value)) &&
         (place.table ? is_plain_variable(place.name, clean) : is_plain_setting(place, clean)));

    if (!is_plain && boxs && json_string_set(string, boxs) == 0)
        return true;
    if (!is_plain || strstr(clean, LEFT_OUT))
        note_key(filter, &filter->withheld, place.key_path);
    return json_string_set(string, is_plain ? clean : LEFT_OUT) == 0 && is_plain;
}

static bool filter_value(json_t *value, struct setting_place place, struct settings_filter *filter);

static void filter_members(json_t *object, struct setting_place outer,
                           struct settings_filter *filter)
{
    struct setting_place place = {
        .table = is_one_of(outer.name, "@(env|environment|set)")            ? IN_VARIABLES
                 : is_one_of(outer.name, "@(?(http_)headers|query_params)") ? IN_HEADERS
                                                                            : outer.table};
    json_t *value;
    void *next;

    json_object_foreach_safe (object, next, place.name, value) {
        AUTO_FREE char *key_path =
            xformat("%s%s%s", outer.key_path, *outer.key_path ? "." : "", place.name);
        AUTO_FREE char *name = redaction_apply(place.name, SUSPECT_TOKENS, filter->brokered);
        bool is_secret = !text_is(name, place.name) ||
                         (json_is_number(value) && !filter->is_shown &&
                          kind_of_key(name) >= (place.table ? KEY_SECRET : KEY_PASSWORD));

        place.key_path = key_path;
        if (is_secret)
            note_key(filter, &filter->withheld, key_path);
        if (is_secret || !filter_value(value, place, filter))
            json_object_del(object, place.name);
    }
}

/* Returns false if it must go. In a list it has become LEFT_OUT, and the others keep their place.
 */
static bool filter_value(json_t *value, struct setting_place place, struct settings_filter *filter)
{
    for (size_t i = 0; i < json_array_size(value); i++) {
        const char *before = json_string_value(json_array_get(value, i - 1)) ?: "";
        struct setting_place item = place;

        item.name = *before == '-' && !strchr(before, '=') ? before : place.name;
        filter_value(json_array_get(value, i), item, filter);
    }
    if (json_is_object(value))
        filter_members(value, place, filter);
    return !json_is_string(value) || filter_string(value, place, filter);
}

void settings_withhold_credentials(json_t *document, struct settings_filter *filter)
{
    filter_value(document, (struct setting_place){"", ""}, filter);
}
