#include "cli/init/findings.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/base/walk.h"
#include "lib/net/address.h"
#include "lib/net/host.h"
#include "lib/os/spawn.h"
#include "policy/installed.h"
#include "policy/types.h"
#include "state/state.h"
#include "workspace/git/tracked.h"
#include "workspace/secrets/recognise.h"

/* The URL of a package index, without any part that may be a credential */

enum { INDEX_URL_MAX = 512 };

/* Both texts are safe to put in YAML's double quotes, or in a comment. */
struct index_url {
    struct endpoint_text host; /* as a rule names it */
    char text[INDEX_URL_MAX];  /* empty if a part of its path may be a token */
    bool had_login;
};

/* Some services put the token in the path, where only its look gives it away. */
static bool may_hold_token(const char *path)
{
    enum { TOKEN_LEAST = 16 };
    AUTO_STRV struct strv parts = {0};

    strv_split(&parts, path, "/");
    STRV_FOREACH (part, &parts)
        if (strlen(part) >= TOKEN_LEAST && strpbrk(part, DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
            return true;
    return path[strspn(path, LETTERS DIGITS "/._~%@+-")];
}

static bool is_reachable(const char *host)
{
    struct in6_addr address;

    return !address_parse(host, &address) || address_classify(address).reach != REACH_NONE;
}

/* Takes the first http or https URL in `text`. */
static bool index_url_parse(const char *text, struct index_url *url)
{
    const char *scheme = strstr(text, "https://") ? "https://" : "http://";
    const char *start = strstr(text, scheme);
    struct endpoint endpoint;

    if (!start)
        return false;
    start += strlen(scheme);

    AUTO_FREE char *authority = xstrndup(start, strcspn(start, "/?#\"' \t"));
    const char *rest = start + strlen(authority), *at = strrchr(authority, '@');
    AUTO_FREE char *path = xstrndup(rest, strcspn(rest, "?#\"', \t"));
    /* If a login has a bare slash or quote, what looks like the host is a part of it. */
    if (strchr(rest, '@') && (strchr(authority, ':') || !strchr(authority, '.') || *rest != '/'))
        return false;
    if (endpoint_parse(at ? at + 1 : authority, &endpoint) < 0 || !is_reachable(endpoint.host))
        return false;

    *url = (struct index_url){endpoint_text(endpoint.host, endpoint.port)};
    url->had_login = at || rest[strlen(path)] == '?';
    if (may_hold_token(path) || snprintf(url->text, sizeof url->text, "%s%s%s", scheme,
                                         url->host.text, path) >= INDEX_URL_MAX)
        memset(url->text, 0, sizeof url->text);
    return true;
}

/* The user's registries. pip and npm are asked, since they know their defaults. */

enum { DEPTH_MAX = 4, FILE_MAX = 1 << 20, SUGGESTED_MAX = 16, ANSWER_S_MAX = 30 };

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
    AUTO_FREE char *program = installed_find(*argv, &found->untrusted, true);
    AUTO_FREE char *path = installed_search_path(&found->untrusted);
    char *answer = NULL;

    *argv = program; /* Python finds its library by this */
    if (program)
        spawn_capture(&(struct spawn){(char *const *)argv, .prepare = set_environment,
                                      .context = path,
                                      .fds = FDS(SPAWN_NULL, SPAWN_CAPTURED, SPAWN_NULL),
                                      .dir = "/", .seconds = ANSWER_S_MAX},
                      FILE_MAX, &answer, NULL);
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
        note(found,
             xformat("Your login for %s is left out; add it as a secret under `credentials`.",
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

    if (read_file(AT_FDCWD, path, FILE_MAX, &text, NULL) == 0)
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

static void find_python(struct findings *found)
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

static void find_node(struct findings *found)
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

static void find_rust(struct findings *found)
{
    AUTO_STRV struct strv urls = {0};

    values_at("CARGO_HOME", ".cargo", "config.toml", "registry", &urls);
    values_at("CARGO_HOME", ".cargo", "config.toml", "index", &urls);
    allow_all(found, &urls, NULL);
    if (urls.count)
        note(found, xstrdup("cargo cannot be given a mirror through an environment variable; name "
                            "yours with `--config`."));
    else
        note_unknown(found, "cargo");
}

static void find_go(struct findings *found)
{
    AUTO_STRV struct strv lines = {0}, proxies = {0};

    values_at("XDG_CONFIG_HOME", ".config", "go/env", "GOPROXY", &lines);
    strv_split(&proxies, getenv("GOPROXY") ?: first(&lines) ?: "", ",|");
    if (!proxies.count)
        note_unknown(found, "go");
    pass_on(found, "GOPROXY", first(&proxies));
}

static void find_apt(struct findings *found)
{
    AUTO_FREE char *answer = ask(found, (const char *[]){"apt-get", "indextargets", "--format",
                                                         "$(REPO_URI)", "--no-release-info", NULL});
    AUTO_STRV struct strv urls = {0};

    strv_split(&urls, answer, "\n");
    allow_all(found, &urls, NULL);
    if (!urls.count)
        note_unknown(found, "apt");
}

/* The project is untrusted, so its files only choose among the entries of these tables. */

/* Lists are of words. */
static const struct project_language {
    const char *markers; /* files at the top of a project */
    const char *preset;
    const char *folders; /* in the home, and with no token in them */
    void (*find)(struct findings *found);
} languages[] = {
    {"pyproject.toml requirements*.txt setup.py Pipfile *.py", "python", "", find_python},
    {"package.json", "node", "", find_node},
    {"Cargo.toml", NULL, ".cargo/bin .rustup", find_rust},
    {"go.mod", NULL, "sdk go/bin", find_go},
};

/* Not *.pem, which would take the roots from a virtual environment. */
static const char *const secret_names[] = {
    ".env",      ".env.local", ".env.*.local", ".env.prod*",       ".envrc",           "*.key",
    "*key*.pem", "*.p12",      "id_rsa",       "id_ecdsa",         "id_ed25519",       ".netrc",
    ".pypirc",   "*.tfstate",  "*.tfvars",     "credentials.json", ".git-credentials",
};

static const char *const settings_files[] = {
    ".npmrc",           ".yarnrc",        ".yarnrc.yml", "pip.conf",           "uv.toml",
    "requirements.txt", "pyproject.toml", "Pipfile",     ".cargo/config.toml",
};

static bool any_matches(const char *pattern, const struct strv *names)
{
    STRV_FOREACH (name, names)
        if (glob_matches(pattern, name))
            return true;
    return false;
}

static bool is_used(const struct project_language *language, const struct strv *names)
{
    AUTO_STRV struct strv markers = {0};

    strv_split(&markers, language->markers, " ");
    STRV_FOREACH (marker, &markers)
        if (any_matches(marker, names))
            return true;
    return false;
}

static void add_language(struct findings *found, const struct project_language *language)
{
    AUTO_STRV struct strv folders = {0};

    if (language->preset)
        strv_add(&found->presets, language->preset);
    strv_split(&folders, language->folders, " ");
    STRV_FOREACH (folder, &folders) {
        AUTO_FREE char *path = path_join(user_home(), folder);

        if (access(path, F_OK) == 0)
            strv_take(&found->installed, path_join("~", folder));
    }
    language->find(found);
}

/* Such a file gets placeholders anyway, and hiding it would only keep the program from starting. */
static bool gets_placeholders(const struct findings *found, const char *path)
{
    AUTO_FREE char *absolute = path_join(found->workspace, path);

    return is_settings_file(secret_file_of(path, 0, false)) &&
           !tracked_has(found->tracked, absolute);
}

static int find_secrets(void *context, const struct walk_entry *entry)
{
    struct findings *found = context;

    for (size_t i = 0; i < COUNT(secret_names); i++)
        if (glob_matches(secret_names[i], entry->name) && !gets_placeholders(found, entry->path))
            strv_add_once(&found->hide, secret_names[i]);
    return text_is(entry->name, ".git") || text_is(entry->name, "node_modules") ? WALK_SKIP : 0;
}

static int skip_virtual_environment(void *context __attribute__((unused)),
                                    const struct walk_entry *folder)
{
    return strv_has(&folder->names, "pyvenv.cfg") ? WALK_SKIP : 0;
}

static void read_line(struct findings *found, const char *file, const char *line)
{
    struct index_url url;

    if ((strstr(line, "_auth") || strstr(line, "_password") || strstr(line, "npmAuth")) &&
        *file == '.' && !strstr(line, "${") && !gets_placeholders(found, file))
        strv_add_once(&found->hide, file);
    if ((strcasestr(line, "registry") || strstr(line, "index") || text_after(line, "url")) &&
        index_url_parse(line, &url) && !strv_has(&found->hosts, url.host.text) &&
        found->suggested.count < SUGGESTED_MAX)
        strv_add_once(&found->suggested, url.host.text);
}

static void read_settings(struct findings *found, int top, const char *file)
{
    AUTO_FD int fd = open_beneath(top, file, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    AUTO_FREE char *text = NULL;
    AUTO_STRV struct strv lines = {0};

    if (fd < 0 || read_all(fd, FILE_MAX, &text, NULL) < 0)
        return;
    strv_split(&lines, text, "\r\n");
    STRV_FOREACH (line, &lines)
        read_line(found, file, line);
}

void findings_gather(struct findings *found, const char *workspace)
{
    AUTO_FD int top = open(workspace, O_PATH | O_CLOEXEC);
    AUTO_STRV struct strv names = {0};

    found->workspace = workspace;
    found->tracked = json_object();
    installed_list_untrusted(workspace, user_home(), &found->untrusted);
    list_dir(top, "", &names);
    for (size_t i = 0; i < COUNT(languages); i++)
        if (is_used(&languages[i], &names))
            add_language(found, &languages[i]);
    walk_at(&(struct walk){find_secrets, found, DEPTH_MAX + 1, .listed = skip_virtual_environment},
            top, ".", "");
    for (size_t i = 0; i < COUNT(settings_files); i++)
        read_settings(found, top, settings_files[i]);
}

void findings_gather_for_setup(struct findings *found, const char *workspace)
{
    found->workspace = workspace;
    installed_list_untrusted(workspace, user_home(), &found->untrusted);
    find_apt(found);
    find_python(found);
    find_node(found);
}

void findings_free(struct findings *found)
{
    strv_free(&found->presets);
    strv_free(&found->installed);
    strv_free(&found->hide);
    json_decref(found->tracked);
    strv_free(&found->variables);
    strv_free(&found->scopes);
    strv_free(&found->hosts);
    strv_free(&found->suggested);
    strv_free(&found->notes);
    strv_free(&found->untrusted);
}
