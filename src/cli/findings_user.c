/* pip and npm are asked, since they know their defaults. The others' settings are read. */
#include "cli/findings.h"
#include "cli/index_url.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/json.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"
#include "policy/installed.h"
#include "policy/types.h"
#include "state/state.h"

enum { SETTINGS_MAX = 1 << 20, ANSWER_S_MAX = 30 };

/* `pip config` shows neither the default index nor the host that has its files. */
#define ASK_PIP                                                            \
    "from pip._internal.commands import create_command\n"                  \
    "from pip._internal.models.index import PyPI as usual\n"               \
    "asked = create_command('install').parse_args([])[0]\n"                \
    "print('index', asked.index_url)\n"                                    \
    "for url in asked.extra_index_urls: print('extra', url)\n"             \
    "if usual.netloc in str([asked.index_url, asked.extra_index_urls]):\n" \
    "    print('files', 'https://' + usual.file_storage_domain)\n"

/* In /, and with a PATH that leads nowhere into the project, so that nothing there steers it. */
static int set_environment(void *path)
{
    if (setenv("PWD", "/", 1) < 0 || setenv("PATH", path, 1) < 0)
        return -1;
    return setenv("npm_config_update_notifier", "false", 1);
}

/* What one of the user's own programs prints; "" if it cannot be run. */
static char *ask(const struct findings *found, const char *argv[])
{
    AUTO_FREE char *program = installed_find(*argv, &found->foreign, true);
    AUTO_FREE char *path = installed_search_path(&found->foreign);
    char *answer = NULL;

    *argv = program; /* Python finds its library by this */
    if (program)
        spawn_capture(&(struct spawn){(char *const *)argv, .prepare = set_environment,
                                      .context = path,
                                      .fds = FDS(SPAWN_NULL, SPAWN_CAPTURED, SPAWN_NULL),
                                      .dir = "/", .seconds = ANSWER_S_MAX},
                      SETTINGS_MAX, &answer, NULL);
    return answer ?: xstrdup("");
}

static void note(struct findings *found, char *text)
{
    strv_add_once(&found->notes, text);
    free(text);
}

/* Allows the host of the URL in `text`. Returns the URL as the box may have it, or NULL. */
static char *allow(struct findings *found, const char *text)
{
    struct index_url url;

    if (!text || !strstr(text, "://"))
        return NULL;
    if (!index_url_parse(text, &url)) {
        note(found, xstrdup("A registry is left out, since its URL is not plain http or https."));
        return NULL;
    }
    strv_add_once(&found->hosts, url.host.text);
    if (url.had_login)
        note(found, xformat("Your login for %s is left out; broker it under `credentials`.",
                            url.host.text));
    if (!*url.text)
        note(found, xformat("Your URL for %s is left out, since its path may hold a token.",
                            url.host.text));
    return *url.text ? xstrdup(url.text) : NULL;
}

static void set(struct findings *found, const char *variable, const char *value)
{
    if (value && *value)
        strv_take(&found->variables, xformat("%s=%s", variable, value));
}

static void pass_on(struct findings *found, const char *variable, const char *text)
{
    AUTO_FREE char *url = allow(found, text);

    set(found, variable, url);
}

/* Adds what follows `key` on each line of `text` that starts with it. */
static void values_in(const char *text, const char *key, struct strv *values)
{
    AUTO_STRV struct strv lines = {0};

    strv_split(&lines, text, "\r\n");
    STRV_FOREACH (line, &lines) {
        const char *value = text_after(line, key);

        if (value && *value && strchr(" \t=:", *value))
            strv_add(values, value);
    }
}

/* The same for a file in the folder that `variable` names, or else in `usual` beneath the home. */
static void values_at(const char *variable, const char *usual, const char *file, const char *key,
                      struct strv *values)
{
    const char *named = variable ? getenv(variable) : NULL;
    AUTO_FREE char *folder =
        named && *named == '/' ? xstrdup(named) : path_join(user_home(), usual);
    AUTO_FREE char *path = path_join(folder, file), *text = NULL;

    if (read_file(AT_FDCWD, path, SETTINGS_MAX, &text, NULL) == 0)
        values_in(text, key, values);
}

static const char *first(const struct strv *values)
{
    return values->count ? *values->items : NULL;
}

static void allow_all(struct findings *found, const struct strv *texts, struct strv *urls)
{
    STRV_FOREACH (text, texts) {
        AUTO_FREE char *url = allow(found, text);

        if (url && urls)
            strv_add_once(urls, url);
    }
}

static void pass_all_on(struct findings *found, const char *variable, const struct strv *texts)
{
    AUTO_STRV struct strv urls = {0};

    allow_all(found, texts, &urls);

    AUTO_FREE char *joined = strv_join(&urls, " ");
    set(found, variable, joined);
}

static void note_unknown(struct findings *found, const char *tool)
{
    note(found, xformat("The registry of %s was not found; after a run, `motte suggest last` "
                        "names it.",
                        tool));
}

static void find_uv(struct findings *found, const char *pips)
{
    AUTO_STRV struct strv index = {0}, more = {0};

    values_at("XDG_CONFIG_HOME", ".config", "uv/uv.toml", "index-url", &index);
    strv_split(&more, getenv("UV_INDEX") ?: getenv("UV_EXTRA_INDEX_URL") ?: "", " ");
    values_at("XDG_CONFIG_HOME", ".config", "uv/uv.toml", "url", &more);
    pass_on(found, "UV_DEFAULT_INDEX",
            getenv("UV_DEFAULT_INDEX") ?: getenv("UV_INDEX_URL") ?: first(&index) ?: pips);
    pass_all_on(found, "UV_INDEX", &more);
}

void find_python(struct findings *found)
{
    AUTO_FREE char *answer = ask(found, (const char *[]){"python3", "-E", "-c", ASK_PIP, NULL});
    AUTO_STRV struct strv index = {0}, extra = {0}, files = {0};

    values_in(answer, "index", &index);
    values_in(answer, "extra", &extra);
    values_in(answer, "files", &files);
    if (!index.count)
        note_unknown(found, "pip");
    pass_on(found, "PIP_INDEX_URL", first(&index));
    pass_all_on(found, "PIP_EXTRA_INDEX_URL", &extra);
    allow_all(found, &files, NULL);
    find_uv(found, first(&index));
}

/* No variable that a shell passes on can name a scope, so those go in a file. */
static void find_scopes(struct findings *found, json_t *settings)
{
    const char *key;
    json_t *value;

    json_object_foreach (settings, key, value) {
        if (*key != '@' || !text_is(key + 1 + strspn(key + 1, LETTERS DIGITS "._-"), ":registry"))
            continue;

        AUTO_FREE char *url = allow(found, json_string_value(value));
        if (url)
            strv_take(&found->scopes, xformat("%s=%s", key, url));
    }
    if (found->scopes.count)
        set(found, "npm_config_globalconfig", "/etc/npm/npmrc");
}

void find_node(struct findings *found)
{
    AUTO_FREE char *answer = ask(found, (const char *[]){"npm", "config", "list", "--json", NULL});
    json_auto_t *settings = json_loads(answer, 0, NULL);
    AUTO_STRV struct strv npms = {0}, yarns = {0};

    /* npm does not show a URL that has a password. */
    values_at(NULL, "", ".npmrc", "registry", &npms);
    values_at(NULL, "", ".yarnrc.yml", "npmRegistryServer", &yarns);
    values_at(NULL, "", ".yarnrc", "registry", &yarns);

    const char *registry = json_string_value(json_object_get(settings, "registry"))
        ?: getenv("npm_config_registry") ?: getenv("NPM_CONFIG_REGISTRY") ?: first(&npms);
    if (!registry)
        note_unknown(found, "npm");
    pass_on(found, "npm_config_registry", registry);
    pass_on(found, "YARN_NPM_REGISTRY_SERVER",
            getenv("YARN_NPM_REGISTRY_SERVER") ?: first(&yarns) ?: registry);
    set(found, "npm_config_audit", "false"); /* a POST */
    find_scopes(found, settings);
}

void find_rust(struct findings *found)
{
    AUTO_STRV struct strv urls = {0};

    values_at("CARGO_HOME", ".cargo", "config.toml", "registry", &urls);
    values_at("CARGO_HOME", ".cargo", "config.toml", "index", &urls);
    allow_all(found, &urls, NULL);
    if (urls.count)
        note(found, xstrdup("cargo takes a mirror from no variable; name yours with `--config`."));
    else
        note_unknown(found, "cargo");
}

void find_go(struct findings *found)
{
    AUTO_STRV struct strv lines = {0}, proxies = {0};

    values_at("XDG_CONFIG_HOME", ".config", "go/env", "GOPROXY", &lines);
    strv_split(&proxies, getenv("GOPROXY") ?: first(&lines) ?: "", ",|");
    if (!proxies.count)
        note_unknown(found, "go");
    pass_on(found, "GOPROXY", first(&proxies));
}
