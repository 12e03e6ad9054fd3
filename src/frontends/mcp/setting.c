#include "frontends/mcp/setting.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/rules.h"

enum { NAMED_MAX = 20 }; /* clients cut long descriptions */

static const char *const modes[][2] = {
    {"copy_in", "You have a private copy of it: your changes do not reach the user's files until "
                "they run `motte apply`, and theirs do not reach you until they run `motte sync`."},
    {"read_only", "It is read-only."},
    {"live", "You have a copy of it that is kept in sync with the user's files. Your changes to "
             "sensitive files wait until the user applies them."},
    {"direct", "Your changes to it take effect at once, on the user's own files."},
};

static char *name_of_rule(const json_t *rule)
{
    json_int_t port = json_integer_value(json_object_get(rule, "port"));
    bool is_narrow = json_object_get(rule, "methods") || json_object_get(rule, "paths") ||
                     json_object_get(rule, "push");
    AUTO_FREE char *suffix = port ? xformat(":%lld", port) : xstrdup("");

    return xformat("%s%s%s", json_word(rule, "host"), suffix,
                   is_narrow ? " (some requests only)" : "");
}

static void add_names(struct strv *sentences, const char *lead, const struct strv *names)
{
    struct strv first = {names->items, names->count < NAMED_MAX ? names->count : NAMED_MAX};
    AUTO_STRV struct strv escaped = {0};

    for (size_t i = 0; i < first.count; i++)
        strv_take(&escaped, text_escape(first.items[i]));
    if (names->count > first.count)
        strv_take(&escaped, xformat("and %zu more", names->count - first.count));

    AUTO_FREE char *list = strv_join(&escaped, ", ");
    if (names->count)
        strv_take(sentences, xformat("%s: %s.", lead, list));
}

/* Of a list of strings, ports or rules, or the keys of a map; or, with `member`, that of each
 * value. */
static void add_list(struct strv *sentences, const char *lead, json_t *list, const char *member)
{
    AUTO_STRV struct strv names = {0};
    const char *key;
    const json_t *item;
    size_t i;

    json_array_foreach (list, i, item)
        strv_take(&names, json_is_integer(item) ? xformat("%lld", json_integer_value(item)) : json_to_bytes(item) ?: name_of_rule(item));
    json_object_foreach (list, key, item)
        if (!member || *json_word(item, member))
            strv_add(&names, member ? json_word(item, member) : key);
    add_names(sentences, lead, &names);
}

static void add_files(struct strv *sentences, const json_t *start, const json_t *files)
{
    AUTO_FREE char *path = text_escape(json_word(start, "workspace"));
    size_t i = 0;

    while (i < COUNT(modes) && !text_is(json_word(files, "inputs"), modes[i][0]))
        i++;
    if (i < COUNT(modes))
        strv_take(sentences, xformat("Commands start in the workspace, the user's folder %s. %s",
                                     path, modes[i][1]));
    else
        strv_add(sentences, "There is no workspace: commands start in the sandbox's own home.");
    add_list(sentences, "You can also read", json_object_get(files, "read"), NULL);
    add_list(sentences, "Writes here reach the user's machine at once",
             json_object_get(files, "write"), NULL);
    strv_add(sentences, "The user's other files are not accessible.");
}

static void add_network(struct strv *sentences, const json_t *network)
{
    json_t *allowed = json_object_get(network, "allow");
    json_t *public_only = json_object_get(network, PUBLIC_ONLY);
    bool is_public = text_is(json_word(network, "egress"), "public");

    if (public_only)
        add_list(sentences, "The network reaches these public hosts", public_only, NULL);
    else if (is_public)
        strv_add(sentences, "The network reaches any public host over TCP.");
    add_list(sentences, is_public ? "Rules apply to" : "The network reaches only", allowed, NULL);
    if (text_is(json_word(network, "egress"), "ask"))
        strv_add(sentences, "A connection to an unlisted host waits for the user to approve it.");
    else if (!is_public && !json_array_size(allowed))
        strv_add(sentences, "There is no network, so nothing can be downloaded or installed.");
    /* Its client may have replaced the narrowing since the start. */
    if (json_object_size(json_object_get(network, NARROWING)) &&
        (is_public || json_array_size(allowed)))
        strv_add(sentences,
                 "The sandbox's creator has restricted that further, perhaps to nothing.");
    add_list(sentences, "The user can open these ports on their localhost",
             json_object_get(network, "publish"), NULL);
}

char *setting_describe(const json_t *start)
{
    const json_t *sandbox = json_object_get(json_object_get(start, "policy"), "sandbox");
    double seconds =
        json_number_value(json_object_get(json_object_get(sandbox, "limits"), "wall_clock_s"));
    AUTO_STRV struct strv sentences = {0};

    add_files(&sentences, start, json_object_get(sandbox, "filesystem"));
    add_network(&sentences, json_object_get(sandbox, "network"));
    add_list(&sentences, "These variables hold placeholders that work as the real credentials",
             json_object_get(json_object_get(sandbox, "credentials"), "secrets"), "env");
    add_list(&sentences, "The tokens of these logins are placeholders that work as the real ones",
             json_object_get(json_object_get(sandbox, "credentials"), "logins"), NULL);
    add_list(&sentences, "These programs run in separate sandboxes with their own rules",
             json_object_get(sandbox, "tools"), NULL);
    add_list(&sentences, "An HTTP GET of $MOTTE_DATA_URL explains how to query these databases",
             json_object_get(sandbox, "data"), NULL);
    if (seconds > 0)
        strv_take(&sentences, xformat("The sandbox ends %g s after it started.", seconds));
    strv_add(&sentences, "You cannot change these rules; ask for more with request_access.");
    return strv_join(&sentences, " ");
}
