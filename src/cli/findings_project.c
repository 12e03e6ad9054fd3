/* A stranger may have written the project, so it only picks among what is written here. */
#include "cli/findings.h"
#include "cli/index_url.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/base/walk.h"
#include "policy/installed.h"
#include "state/state.h"
#include "workspace/git/tracked.h"
#include "workspace/secrets/recognise.h"

enum { DEPTH_MAX = 4, FILE_MAX = 1 << 20, SUGGESTED_MAX = 16 };

/* Lists are of words. */
static const struct project_language {
    const char *signs; /* files at the top of a project */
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
    AUTO_STRV struct strv signs = {0};

    strv_split(&signs, language->signs, " ");
    STRV_FOREACH (sign, &signs)
        if (any_matches(sign, names))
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

/* To hide such a file would only keep the program from starting. */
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
    installed_foreign(workspace, user_home(), &found->foreign);
    list_dir(top, "", &names);
    for (size_t i = 0; i < COUNT(languages); i++)
        if (is_used(&languages[i], &names))
            add_language(found, &languages[i]);
    walk_at(&(struct walk){find_secrets, found, DEPTH_MAX + 1, .listed = skip_virtual_environment},
            top, ".", "");
    for (size_t i = 0; i < COUNT(settings_files); i++)
        read_settings(found, top, settings_files[i]);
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
    strv_free(&found->foreign);
}
