#include "policy/types.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "policy/document.h"
#include "policy/duration.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>

void *field_of(const struct setting *setting)
{
    return (char *)setting->record + setting->key->offset;
}

int set_member(const struct setting *outer, const char *name, const char *text)
{
    struct setting setting = *outer;

    setting.key = key_find(outer->key->path, name);
    setting.text = text;
    return setting.key->type->set(&setting);
}

void release_text(void *field)
{
    free(take(field));
}

void release_list(void *field)
{
    strv_free(field);
}

void release_section(void *record, const char *section)
{
    for (const struct key *key = policy_keys; key->path; key++) {
        bool is_section = key->type->shape == SHAPE_SECTION;

        if (!(is_section || key->type->release) || !key_is_in(key, section))
            continue;
        if (is_section)
            release_section(record, key->path);
        else
            key->type->release((char *)record + key->offset);
    }
}

/* Text, and true or false */

int set_text(const struct setting *setting)
{
    char **text = field_of(setting);

    free(*text);
    *text = xstrdup(setting->text);
    return 0;
}

json_t *describe_text(const struct key *key UNUSED, const void *field)
{
    const char *text = *(char *const *)field;

    return text ? json_bytes(text) : NULL;
}

static int set_nothing(const struct setting *setting UNUSED)
{
    return 0;
}

static int set_boolean(const struct setting *setting)
{
    *(bool *)field_of(setting) = strcasecmp(setting->text, "true") == 0;
    return 0;
}

static json_t *describe_boolean(const struct key *key UNUSED, const void *field)
{
    return *(const bool *)field ? json_true() : NULL;
}

/* Choices */

static int set_choice(const struct setting *setting)
{
    const struct key *key = setting->key;
    AUTO_STRV struct strv choices = {0};

    for (unsigned i = 0; key->choices[i]; i++) {
        if (strcasecmp(key->choices[i], setting->text) == 0) {
            *(unsigned *)field_of(setting) = i;
            return 0;
        }
        strv_add(&choices, key->choices[i]);
    }

    AUTO_FREE char *listed = strv_join(&choices, " or ");
    return fail("%s cannot be '%.64s'; use %s", key_name(key), setting->text, listed);
}

static json_t *describe_choice(const struct key *key, const void *field)
{
    return json_string(key->choices[*(const unsigned *)field]);
}

/* Numbers */

static int check_range(const struct setting *setting, double number)
{
    const struct key *key = setting->key;

    if (number >= key->least && number <= key->most)
        return 0;
    return fail("%s cannot be %.64s; give a number from %.15g to %.15g, or leave it out",
                key_name(key), setting->text, key->least, key->most);
}

/* How many MiB one of `unit` is, or 0. The keys say mb for MiB, so GB means GiB too. */
static double mib_in(const char *unit)
{
    static const char prefixes[] = "MGT";
    const char *prefix = *unit ? strchr(prefixes, toupper((uint8_t)*unit)) : NULL;

    if (!prefix || (unit[1] && strcasecmp(unit + 1, "B") != 0 && strcasecmp(unit + 1, "iB") != 0))
        return 0;
    return 1 << 10 * (prefix - prefixes);
}

static int parse_number(const struct setting *setting, double *number)
{
    const char *text = setting->text;
    bool is_size = strstr(setting->key->path, "_mb");
    char *end;

    *number = strtod(text, &end);

    double factor = !*end ? 1 : is_size ? mib_in(end + (*end == ' ')) : 0;
    if (end == text || end > text + strspn(text, DIGITS ".eE+-") || factor == 0)
        return fail("%s cannot be '%.64s'; give a number %s", key_name(setting->key), text,
                    is_size ? "of MiB, or one with a unit such as 4 GiB" : "with no unit");
    *number *= factor;
    return check_range(setting, *number);
}

static int set_number(const struct setting *setting)
{
    return parse_number(setting, field_of(setting));
}

int parse_whole(const struct setting *setting, uint64_t *whole)
{
    double number;

    if (parse_number(setting, &number) < 0)
        return -1;
    if (number != (double)(uint64_t)number)
        return fail("%s cannot be %.64s; give a whole number", key_name(setting->key),
                    setting->text);
    *whole = (uint64_t)number;
    return 0;
}

static int set_whole(const struct setting *setting)
{
    return parse_whole(setting, field_of(setting));
}

static int set_seconds(const struct setting *setting)
{
    double *seconds = field_of(setting);

    if (!setting->text[strspn(setting->text, DIGITS ".eE+-")])
        return set_number(setting);
    return duration_parse(setting->text, seconds) < 0 ? -1 : check_range(setting, *seconds);
}

static int set_version(const struct setting *setting)
{
    char *end;
    double version = strtod(setting->text, &end);

    if (version > POLICY_VERSION)
        return fail("this policy has version %.64s, and this motte reads version %d; upgrade motte",
                    setting->text, POLICY_VERSION);
    if (version != POLICY_VERSION || *end)
        return fail("there is no version %.64s; write `version: %d`", setting->text,
                    POLICY_VERSION);
    return 0;
}

json_t *json_number_of(double number)
{
    json_int_t whole = (json_int_t)number;

    return (double)whole == number ? json_integer(whole) : json_real(number);
}

json_t *describe_whole(const struct key *key UNUSED, const void *field)
{
    uint64_t number = *(const uint64_t *)field;

    return number ? json_integer((json_int_t)number) : NULL;
}

static json_t *describe_number(const struct key *key UNUSED, const void *field)
{
    double number = *(const double *)field;

    return number > 0 ? json_number_of(number) : NULL;
}

static json_t *describe_version(const struct key *key, const void *field UNUSED)
{
    return json_number_of(key->most);
}

/* Paths and patterns */

int add_item(const struct setting *setting, const char *item)
{
    struct strv *list = field_of(setting);

    strv_add_once(list, item);
    if (list->count > LIST_MAX)
        return fail("%s adds up to more than %d entries; shorten it", key_name(setting->key),
                    LIST_MAX);
    return 0;
}

char *expand_home(const char *text, const char *home)
{
    if (text_after(text, "$HOME/") || text_after(text, "${HOME}/"))
        (void)fail("'%.64s': variables are not expanded; start with ~/ for the home folder", text);
    else if (*text != '~')
        return xstrdup(text);
    else if (text[1] && text[1] != '/')
        (void)fail("'%.64s': only ~ and ~/ are expanded; write the whole path, or start with ./ if "
                   "the ~ is part of a name",
                   text);
    else if (!home || *home != '/')
        (void)fail("cannot expand ~; set HOME to an absolute path");
    else
        return path_join(home, text + 1 + (text[1] == '/'));
    return NULL;
}

char *path_relative_to_policy(const struct setting *setting, const char *text)
{
    AUTO_FREE char *expanded = expand_home(text, setting->request->home);

    if (!expanded)
        return NULL;
    if (!*expanded)
        (void)fail("a path cannot be empty");
    else if (*expanded != '/' && !setting->folder)
        (void)fail("this policy was not read from a file, so a relative path cannot be resolved; "
                   "give an absolute path");
    else
        return *expanded == '/' ? take(&expanded) : path_join(setting->folder, expanded);
    return NULL;
}

static int set_path(const struct setting *setting)
{
    AUTO_FREE char *expanded = expand_home(setting->text, setting->request->home);

    if (!expanded)
        return -1;
    if (!*expanded)
        return fail("a path cannot be empty; write . for the workspace");

    AUTO_FREE char *path = path_absolute(setting->request->workspace, expanded);
    if (strlen(path) >= PATH_MAX)
        return fail("'%.64s...' is longer than a path can be; shorten it", path);
    return add_item(setting, path);
}

static int set_file(const struct setting *setting)
{
    char **path = field_of(setting);

    free(*path);
    return (*path = path_relative_to_policy(setting, setting->text)) ? 0 : -1;
}

/* A pattern that can never match would hide nothing, and nobody would notice. */
static int check_pattern(const char *pattern)
{
    AUTO_FREE char *framed = xformat("/%s/", pattern);

    if (!*pattern || strlen(pattern) >= PATH_MAX)
        return fail("a pattern must have from 1 to %d bytes; write one like *.pem", PATH_MAX - 1);
    if (*pattern == '!')
        return fail("'%.64s': patterns cannot be negated with !; narrow the other patterns instead",
                    pattern);
    if (strstr(framed, "/../") || strstr(framed + 1, "/./") || strstr(pattern, "//"))
        return fail("'%.64s' has a part that is empty, . or ..; write the path without it",
                    pattern);
    if (fnmatch("*[!\\\\]{*,*}*", framed, 0) == 0)
        return fail("'%.64s': braces are not expanded; write a pattern for each", pattern);
    if (!pattern[strspn(pattern, "./")] && strlen(pattern) <= strlen("./"))
        return fail("'%s' is the whole workspace; use `inputs: none` for that", pattern);
    return 0;
}

/* A path as a pattern that matches only itself. */
static char *literal_pattern(const char *path)
{
    AUTO_FREE char *clean = path_absolute("/", path);

    return glob_escape(clean);
}

void policy_hide(struct policy *policy, const char *path)
{
    AUTO_FREE char *pattern = literal_pattern(path);

    strv_add_once(&policy->hide, pattern);
}

void policy_hide_all_starting(struct policy *policy, const char *path)
{
    AUTO_FREE char *start = literal_pattern(path), *pattern = xformat("%s*", start);

    strv_add_once(&policy->hide, pattern);
}

static int set_pattern(const struct setting *setting)
{
    const char *given = setting->request->home;
    AUTO_FREE char *home = given && *given == '/' ? literal_pattern(given) : NULL;

    if (check_pattern(setting->text) < 0)
        return -1;

    AUTO_FREE char *pattern = expand_home(setting->text, home);
    return pattern ? add_item(setting, pattern) : -1;
}

json_t *describe_list(const struct key *key UNUSED, const void *field)
{
    return json_bytes_list(((const struct strv *)field)->items);
}

json_t *describe_nonempty_list(const struct key *key, const void *field)
{
    return ((const struct strv *)field)->count ? describe_list(key, field) : NULL;
}

/* The home */

int check_label(const char *what, const char *name)
{
    enum { LABEL_MAX = 64 };

    if (strspn(name, LETTERS DIGITS "_") && !name[strspn(name, LETTERS DIGITS "._-")] &&
        strlen(name) <= LABEL_MAX)
        return 0;
    return fail("%s cannot be '%.64s'; use up to %d letters, digits and ._-, with no . or - first",
                what, name, LABEL_MAX);
}

int check_home_path(const char *path)
{
    AUTO_FREE char *framed = xformat("/%s/", path);

    if (strstr(framed, "//") || strstr(framed, "/./") || strstr(framed, "/../") || *path == '~')
        return fail(
            "'%.64s' is not a plain path inside the home folder; write one like .tool/auth.json",
            path);
    return 0;
}

static int set_user(const struct setting *setting)
{
    enum { USER_NAME_MAX = 32 };

    if (check_label("user", setting->text) < 0)
        return -1;
    if (text_is(setting->text, "root") || strlen(setting->text) > USER_NAME_MAX)
        return fail(
            "user cannot be root, or have more than %d characters; for sudo, set `root: true`",
            USER_NAME_MAX);
    return set_text(setting);
}

static int set_home(const struct setting *setting)
{
    const char *name = setting->text;
    char **home = field_of(setting);

    if (check_label("home", name) < 0)
        return -1;
    /* Taken as a name, this would keep what its author meant to throw away. */
    if (strcasecmp(name, "fresh") == 0 && !text_is(name, "fresh"))
        return fail("home cannot be '%s'; write fresh in lower case, or choose another name", name);
    free(*home);
    *home = text_is(name, "fresh") ? NULL : xstrdup(name);
    return 0;
}

static json_t *describe_home(const struct key *key UNUSED, const void *field)
{
    return json_string(*(char *const *)field ?: "fresh");
}

/* Variables */

int check_variable(const char *name)
{
    /* What follows an = may be a secret, so the message stops there. */
    int shown = (int)strcspn(name, "=");

    if (strspn(name, LETTERS "_") && !name[strspn(name, LETTERS DIGITS "_")])
        return 0;
    return fail("'%.*s%s' is not the name of a variable; use letters, digits and _, and no digit "
                "first",
                shown < 64 ? shown : 64, name, name[shown] ? "=..." : "");
}

/* Removes NAME or NAME=VALUE from a list that has it at most once. */
static void forget_variable(struct strv *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++) {
        const char *rest = text_after(list->items[i], name);

        if (rest && (!*rest || *rest == '=')) {
            free(list->items[i]);
            memmove(list->items + i, list->items + i + 1, (list->count-- - i) * sizeof(char *));
            return;
        }
    }
}

/* For both `pass` and `set`. The last setting of a variable replaces any earlier one. */
static int set_variable(const struct setting *setting)
{
    const char *name = setting->name ?: setting->text;
    AUTO_FREE char *item = setting->name ? xformat("%s=%s", name, setting->text) : xstrdup(name);

    if (check_variable(name) < 0)
        return -1;
    forget_variable(&setting->policy->env_pass, name);
    forget_variable(&setting->policy->env_set, name);
    return add_item(setting, item);
}

static json_t *describe_variables(const struct key *key UNUSED, const void *field)
{
    json_t *table = json_object();

    STRV_FOREACH (item, (const struct strv *)field)
        json_object_setn_new(table, item, strcspn(item, "="), json_string("[redacted]"));
    return table;
}

/* `filesystem.etc`: settings for programs that take them from no variable. */

enum { ETC_TEXT_MAX = 4096 };

/* In a folder, so that it is none of the files that motte writes there itself. */
static int check_etc_name(const char *name)
{
    const char *slash = strchr(name, '/');

    if (!slash)
        return fail("'%.64s' must include a folder; write it like tool/config.toml", name);

    AUTO_FREE char *folder = xstrndup(name, (size_t)(slash - name));
    return check_label("a folder in etc", folder) < 0 ? -1
                                                      : check_label("a file in etc", slash + 1);
}

static int set_etc(const struct setting *setting)
{
    struct strv *files = field_of(setting);
    AUTO_FREE char *start = xformat("%s=", setting->name);
    AUTO_FREE char *file = xformat("%s%s", start, setting->text);

    if (check_etc_name(setting->name) < 0)
        return -1;
    if (strlen(setting->text) > ETC_TEXT_MAX)
        return fail("a file in `etc` can be at most %d bytes; grant a larger one with `read`",
                    ETC_TEXT_MAX);
    for (size_t i = 0; i < files->count; i++)
        if (text_after(files->items[i], start)) {
            free(files->items[i]);
            files->items[i] = take(&file);
            return 0;
        }
    return add_item(setting, file);
}

static json_t *describe_etc(const struct key *key, const void *field)
{
    return ((const struct strv *)field)->count ? variables_type.describe(key, field) : NULL;
}

// clang-format off
const struct type section_type = {SHAPE_SECTION, NULL, NULL,
    SCHEMA({"type": ["object", "null"], "additionalProperties": false, "properties": {}})};
const struct type version_type = {SHAPE_NUMBER, set_version, describe_version,
    SCHEMA({"type": "integer"})};
const struct type hint_type = {SHAPE_TEXT, set_nothing, NULL, SCHEMA({"type": "string"})};
/* The loader follows these itself. */
const struct type extends_type = {SHAPE_LIST, NULL, NULL,
    SCHEMA({"type": ["array", "null"],
            "items": {"type": "string", "pattern": "[./]|^(caches|claude|codex|gemini|gh|git|node|opencode|python)$"}})};
const struct type choice_type = {SHAPE_TEXT, set_choice, describe_choice,
    SCHEMA({"type": "string"})};
const struct type whole_type = {SHAPE_NUMBER, set_whole, describe_whole,
    SCHEMA({"type": "integer"})};
const struct type number_type = {SHAPE_NUMBER, set_number, describe_number,
    SCHEMA({"type": "number"})};
const struct type seconds_type = {SHAPE_NUMBER, set_seconds, describe_number,
    SCHEMA({"type": "number"})};
const struct type paths_type = {SHAPE_LIST, set_path, describe_list,
    SCHEMA({"type": ["array", "null"], "items": {"type": "string", "pattern": "^([^~]|~/|~$)"}}),
    .release = release_list};
const struct type caches_type = {SHAPE_LIST, set_path, describe_nonempty_list,
    SCHEMA({"type": ["array", "null"], "items": {"type": "string", "pattern": "^([^~]|~/|~$)"}}),
    .release = release_list};
const struct type file_type = {SHAPE_TEXT, set_file, describe_text,
    SCHEMA({"type": "string", "minLength": 1}), .release = release_text};
const char named_entries_schema[] =
    SCHEMA({"type": ["object", "null"], "propertyNames": {"pattern": "^[A-Za-z0-9_][A-Za-z0-9._-]{0,63}$"},
            "additionalProperties": {"type": ["object", "null"], "additionalProperties": false, "properties": {}}});

static const char patterns_schema[] =
    SCHEMA({"type": ["array", "null"],
            "items": {"type": "string", "pattern": "^([^~!]|~/|~$)",
                      "not": {"pattern": "(^|/)[.][.](/|$)|/[.](/|$)|//|^[.]/?$"}}});
const struct type patterns_type = {SHAPE_LIST, set_pattern, describe_list, patterns_schema,
    .release = release_list};
const struct type show_patterns_type = {SHAPE_LIST, set_pattern, describe_nonempty_list, patterns_schema,
    .release = release_list};
const struct type home_type = {SHAPE_TEXT, set_home, describe_home,
    SCHEMA({"type": "string", "pattern": "^[A-Za-z0-9_][A-Za-z0-9._-]{0,63}$",
            "not": {"pattern": "^(?!fresh)[Ff][Rr][Ee][Ss][Hh]$"}}), .release = release_text};
const struct type user_type = {SHAPE_TEXT, set_user, describe_text,
    SCHEMA({"type": "string", "pattern": "^[A-Za-z0-9_][A-Za-z0-9._-]{0,31}$",
            "not": {"const": "root"}}), .release = release_text};
const struct type names_type = {SHAPE_LIST, set_variable, describe_list,
    SCHEMA({"type": ["array", "null"],
            "items": {"type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_]*$"}}),
    .release = release_list};
const struct type variables_type = {SHAPE_TABLE, set_variable, describe_variables,
    SCHEMA({"type": ["object", "null"], "propertyNames": {"pattern": "^[A-Za-z_][A-Za-z0-9_]*$"},
            "additionalProperties": {"type": ["string", "number", "boolean"]}}),
    .release = release_list};
const struct type boolean_type = {SHAPE_BOOLEAN, set_boolean, describe_boolean,
    SCHEMA({"type": "boolean"})};
const struct type text_type = {SHAPE_TEXT, set_text, describe_text,
    SCHEMA({"type": "string"}), .release = release_text};
const struct type etc_type = {SHAPE_TABLE, set_etc, describe_etc,
    SCHEMA({"type": ["object", "null"],
            "propertyNames": {"pattern": "^[A-Za-z0-9_][A-Za-z0-9._-]{0,63}/[A-Za-z0-9_][A-Za-z0-9._-]{0,63}$"},
            "additionalProperties": {"type": ["string", "number", "boolean"]}}),
    .release = release_list};
// clang-format on
