#include "git/settings.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "git/program.h"
#include "state/state.h"

enum { CACHE_FORMAT = 1, CONFIG_MAX = 1 << 20 };

static const char keys[] = "^(user\\.(name|email)|core\\.(hookspath|excludesfile))$";

char *git_config_value(const char *file, const char *key)
{
    AUTO_STRV struct strv values = {0};

    git_run(&(struct git){0},
            &(struct git_call){WORDS("config", "-z", "--file", file, "--get", key),
                               .output = &values, .ends_in_nul = true});
    return values.count ? xstrdup(values.items[0]) : NULL;
}

static void list_config_files(const char *top, const struct strv *git_folders, struct strv *files)
{
    const char *home = getenv("HOME"), *xdg = getenv("XDG_CONFIG_HOME");
    const char *global = getenv("GIT_CONFIG_GLOBAL");

    strv_add(files, getenv("GIT_CONFIG_SYSTEM") ?: "/etc/gitconfig");
    strv_add(files, "/usr/local/etc/gitconfig");
    if (global)
        strv_add(files, global);
    if (xdg)
        strv_take(files, path_join(xdg, "git/config"));
    if (home) {
        strv_take(files, path_join(home, ".gitconfig"));
        strv_take(files, path_join(home, ".config/git/config"));
    }
    STRV_FOREACH (folder, git_folders) {
        strv_take(files, path_join(folder, "config"));
        strv_take(files, path_join(folder, "config.worktree"));
    }
    if (top && !git_folders->count) {
        strv_take(files, path_join(top, ".git/config"));
        strv_take(files, path_join(top, ".git/config.worktree"));
    }
}

enum config { CONFIG_SILENT, CONFIG_KNOWN, CONFIG_UNKNOWN };

/*
 * Starting git costs more than all the rest of preparing a small folder. Its answer depends only on
 * the text of its files, so that is the key of a cache, unless they could lead to other files.
 */
static enum config hash_config(const struct strv *files, struct hash *key)
{
    AUTO_STRV struct strv texts = {0};
    enum config config = CONFIG_SILENT;

    strv_add(&texts, keys);
    git_add_environment(&texts);
    STRV_FOREACH (file, files) {
        AUTO_FD int fd = open(file, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        AUTO_FREE char *text = NULL;

        if (fd < 0 && errno == ENOENT)
            continue;
        if (fd < 0 || read_all(fd, CONFIG_MAX, &text, NULL) < 0 || strcasestr(text, "[include"))
            return CONFIG_UNKNOWN;
        if (strcasestr(text, "[user") || strcasestr(text, "hookspath") ||
            strcasestr(text, "excludesfile"))
            config = CONFIG_KNOWN;
        strv_take(&texts, xformat("%s %zu %s", file, strlen(text), text));
    }

    AUTO_FREE char *all = strv_join(&texts, "\n");
    *key = hash_bytes(all, strlen(all));
    return config;
}

/* Each setting follows its scope. A file that a repository names must not get into a box. */
static json_t *parse_settings(const struct strv *fields)
{
    json_t *values = json_object();
    const char *scope = "";

    STRV_FOREACH (field, fields) {
        size_t key_length = strcspn(field, "\n");
        bool is_users = text_is(scope, "global") || text_is(scope, "system");

        if (field[key_length] && !text_is(scope, "command") && /* which are motte's own */
            (is_users || !text_after(field, "core.excludesfile")))
            json_object_setn_new(values, field, key_length, json_bytes(field + key_length + 1));
        scope = field;
    }
    return values;
}

static json_t *ask_settings(const char *dir)
{
    AUTO_STRV struct strv fields = {0};
    struct git_call call = {WORDS("config", "-z", "--show-scope", "--get-regexp", keys),
                            .output = &fields, .ends_in_nul = true, .may_say_no = true};

    return git_run(&(struct git){.work_tree = dir}, &call) < 0 ? NULL : parse_settings(&fields);
}

static json_t *recall_settings(const char *dir, int cache_dir, const struct hash *key)
{
    json_auto_t *cached = NULL;

    if (json_read_at(cache_dir, "git.json", CACHE_FORMAT, &cached) == 0 &&
        text_is(json_word(cached, "key"), key->hex))
        return json_incref(cached);

    json_t *values = ask_settings(dir);
    if (values) {
        json_object_set_new(values, "version", json_integer(CACHE_FORMAT));
        json_object_set_new(values, "key", json_string(key->hex));
        json_write_at(cache_dir, "git.json", values); /* without it, the next run asks again */
    }
    return values;
}

/* A relative name would be a file of the repository. */
static char *find_ignores(const json_t *values)
{
    AUTO_FREE char *named = json_to_bytes(json_object_get(values, "core.excludesfile"));
    const char *xdg = getenv("XDG_CONFIG_HOME");
    const char *in_home = named ? text_after(named, "~/") : ".config/git/ignore";

    if (named && *named == '/')
        return take(&named);
    if (!named && xdg && *xdg == '/')
        return path_join(xdg, "git/ignore");
    return in_home && user_home() ? path_join(user_home(), in_home) : NULL;
}

void git_read_settings(const char *workspace, const struct strv *git_folders, int cache_dir,
                       struct git_settings *settings)
{
    AUTO_FREE char *top = git_top(workspace);
    AUTO_STRV struct strv files = {0};
    const char *dir = top ? top : workspace;
    struct hash key;

    list_config_files(top, git_folders, &files);

    enum config config = hash_config(&files, &key);
    json_auto_t *values = config == CONFIG_KNOWN     ? recall_settings(dir, cache_dir, &key)
                          : config == CONFIG_UNKNOWN ? ask_settings(dir)
                                                     : NULL;
    AUTO_FREE char *hooks = json_to_bytes(json_object_get(values, "core.hookspath"));
    settings->name = json_to_bytes(json_object_get(values, "user.name"));
    settings->email = json_to_bytes(json_object_get(values, "user.email"));
    settings->ignores = find_ignores(values);
    if (hooks && text_after(hooks, "~/") && user_home())
        settings->hooks = path_join(user_home(), text_after(hooks, "~/"));
    else if (hooks)
        settings->hooks = path_join(*hooks == '/' ? "" : dir, hooks);
}

void git_settings_free(struct git_settings *settings)
{
    free(settings->name);
    free(settings->email);
    free(settings->hooks);
    free(settings->ignores);
}
