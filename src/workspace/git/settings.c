#include "workspace/git/settings.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/json.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "state/state.h"
#include "workspace/git/config.h"
#include "workspace/git/installation.h"
#include "workspace/git/program.h"

enum { CACHE_FORMAT = 1, CONFIG_MAX = 1 << 20 };

char *git_config_value(const char *file, const char *key)
{
    AUTO_STRV struct strv values = {0};

    git_run(&(struct git){0},
            &(struct git_call){WORDS("config", "-z", "--file", file, "--get", key),
                               .output = &values, .ends_in_nul = true});
    return values.count ? xstrdup(values.items[0]) : NULL;
}

static char *system_file(const char *name)
{
    AUTO_FREE char *prefix = git_prefix();

    return xformat("%s/etc/%s", prefix ?: "", name);
}

static void list_config_files(const char *top, const struct strv *git_folders, struct strv *files)
{
    const char *home = getenv("HOME"), *xdg = getenv("XDG_CONFIG_HOME");
    const char *global = getenv("GIT_CONFIG_GLOBAL");
    AUTO_FREE char *system = system_file("gitconfig");

    strv_add(files, getenv("GIT_CONFIG_SYSTEM") ?: system);
    strv_add_once(files, "/etc/gitconfig"); /* a git may be built to look there */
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

enum config_scope { CONFIG_IRRELEVANT, CONFIG_CACHEABLE, CONFIG_UNCACHEABLE };

/*
 * Starting git costs more than all the rest of preparing a small folder. Its answer depends only on
 * the text of its files, so that is the key of a cache, unless they could lead to other files.
 */
static enum config_scope hash_config(const struct strv *files, struct hash *key)
{
    AUTO_STRV struct strv texts = {0};
    enum config_scope config = CONFIG_IRRELEVANT;

    strv_take(&texts, config_keys());
    strv_add(&texts, MOTTE_VERSION);
    git_add_environment(&texts);
    STRV_FOREACH (file, files) {
        AUTO_FD int fd = open(file, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        AUTO_FREE char *text = NULL;

        if (fd < 0 && errno == ENOENT)
            continue;
        if (fd < 0 || read_all(fd, CONFIG_MAX, &text, NULL) < 0 || strcasestr(text, "[include"))
            return CONFIG_UNCACHEABLE;
        if (config_may_matter(text))
            config = CONFIG_CACHEABLE;
        strv_take(&texts, xformat("%s %zu %s", file, strlen(text), text));
    }

    AUTO_FREE char *all = strv_join(&texts, "\n");
    *key = hash_bytes(all, strlen(all));
    return config;
}

static json_t *query_settings(const char *dir)
{
    AUTO_STRV struct strv fields = {0};
    AUTO_FREE char *keys = config_keys();
    struct git_call call = {WORDS("config", "-z", "--show-scope", "--get-regexp", keys),
                            .output = &fields, .ends_in_nul = true, .allows_status_1 = true};

    /* A broken repository must not cost the box the user's filters. */
    if (git_run(&(struct git){.work_tree = dir}, &call) < 0 && git_run(&(struct git){0}, &call) < 0)
        return NULL;
    return config_digest(&fields, dir, user_home());
}

static json_t *cached_settings(const char *dir, int cache_dir, const struct hash *key)
{
    json_auto_t *cached = NULL;

    if (json_read_at(cache_dir, "git.json", CACHE_FORMAT, &cached) == 0 &&
        text_is(json_word(cached, "key"), key->hex))
        return json_incref(cached);

    json_t *values = query_settings(dir);
    if (values) {
        json_object_set_new(values, "version", json_integer(CACHE_FORMAT));
        json_object_set_new(values, "key", json_string(key->hex));
        json_write_at(cache_dir, "git.json", values); /* without it, the next run asks again */
    }
    return values;
}

/* A relative name would be a file of the repository. */
static char *find_rules(const json_t *values, const char *key, const char *usual_name)
{
    AUTO_FREE char *named = json_to_bytes(json_object_get(values, key));
    const char *xdg = getenv("XDG_CONFIG_HOME"), *home = user_home();

    if (named && *named == '/')
        return take(&named);
    if (named)
        return home && text_after(named, "~/") ? path_join(home, text_after(named, "~/")) : NULL;
    if (xdg && *xdg == '/')
        return xformat("%s/git/%s", xdg, usual_name);
    return home ? xformat("%s/.config/git/%s", home, usual_name) : NULL;
}

void git_read_settings(const char *workspace, const struct strv *git_folders, int cache_dir,
                       struct git_settings *settings)
{
    AUTO_FREE char *top = git_top(workspace);
    AUTO_STRV struct strv files = {0};
    const char *dir = top ? top : workspace;
    struct hash key;

    list_config_files(top, git_folders, &files);

    enum config_scope config = hash_config(&files, &key);
    json_auto_t *values = config == CONFIG_CACHEABLE     ? cached_settings(dir, cache_dir, &key)
                          : config == CONFIG_UNCACHEABLE ? query_settings(dir)
                                                         : NULL;
    AUTO_FREE char *hooks = json_to_bytes(json_object_get(values, "core.hookspath"));
    *settings = (struct git_settings){
        .text = json_to_bytes(json_object_get(values, "text")),
        .ignores = find_rules(values, "core.excludesfile", "ignore"),
        .attributes = find_rules(values, "core.attributesfile", "attributes"),
        .system_attributes = system_file("gitattributes"),
        .signs = json_object_get(values, "signs"),
        .has_lfs = json_object_get(values, "lfs"),
        .lfs_skips_smudge = json_object_get(values, "lfs_skips_smudge"),
    };
    if (hooks && text_after(hooks, "~/") && user_home())
        settings->hooks = path_join(user_home(), text_after(hooks, "~/"));
    else if (hooks)
        settings->hooks = path_join(*hooks == '/' ? "" : dir, hooks);
}

void git_settings_free(struct git_settings *settings)
{
    free(settings->text);
    free(settings->hooks);
    free(settings->ignores);
    free(settings->attributes);
    free(settings->system_attributes);
}
