#include "workspace/git.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "confine/helper.h"
#include "state/state.h"
#include "workspace/node.h"

enum { CACHE_FORMAT = 1, CONFIG_MAX = 1 << 20, ANSWER_MAX = 1 << 28 };

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The variables that say where the user's own settings are. */
static const char *const passed[] = {
    "HOME",    "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM",
    "SUDO_UID"};

static const char keys[] = "^(user\\.(name|email)|core\\.(hookspath|excludesfile))$";

struct question {
    const char *dir;
    const char *const *words;
    const char *variable; /* one more, or NULL */
    const char *input;
    size_t input_length;
};

static void add_environment(struct strv *env)
{
    for (size_t i = 0; i < COUNT(passed); i++)
        if (getenv(passed[i]))
            strv_take(env, xformat("%s=%s", passed[i], getenv(passed[i])));
}

static int start(const struct question *question, struct helper *helper)
{
    AUTO_STRV struct strv argv = {0}, env = {0};

    /* fsmonitor names a program to run. The user chose this folder, whoever owns it. */
    strv_split(&argv, "git --no-optional-locks -c core.fsmonitor= -c", " ");
    strv_take(&argv, xformat("safe.directory=%s", question->dir));
    for (const char *const *word = question->words; *word; word++)
        strv_add(&argv, *word);
    add_environment(&env);
    strv_add(&env, "GIT_FLUSH=0");
    if (question->variable)
        strv_add(&env, question->variable);
    return helper_start(&(struct helper_spec){(const char *const *)argv.items,
                                              (const char *const *)env.items, question->dir,
                                              question->input, question->input_length},
                        helper);
}

/* What git printed, or NULL if it failed. Status 1 only means that it found nothing. */
static char *ask(const struct question *question, size_t *length)
{
    struct helper helper;
    AUTO_FREE char *answer = NULL;

    *length = 0;
    if (start(question, &helper) < 0)
        return NULL;

    int status = helper_finish(&helper, ANSWER_MAX, &answer, length);
    return status == 0 || status == 1 ? take(&answer) : NULL;
}

char *git_top(const char *path)
{
    AUTO_FREE char *dot_git = path_join(path, ".git"), *parent = path_parent(path);

    if (access(dot_git, F_OK) == 0)
        return xstrdup(path);
    return text_is(path, "/") ? NULL : git_top(parent);
}

char *git_config_value(const char *file, const char *key)
{
    size_t length;
    AUTO_FREE char *value =
        ask(&(struct question){"/", WORDS("config", "-z", "--file", file, "--get", key)}, &length);

    return length ? take(&value) : NULL;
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
    add_environment(&texts);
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
static json_t *parse_settings(const char *answer, size_t length)
{
    json_t *values = json_object();
    bool is_users = false;

    for (const char *field = answer; field < answer + length; field += strlen(field) + 1) {
        size_t key_length = strcspn(field, "\n");

        if (field[key_length] && (is_users || !text_after(field, "core.excludesfile")))
            json_object_setn_new(values, field, key_length, json_bytes(field + key_length + 1));
        is_users = text_is(field, "global") || text_is(field, "system");
    }
    return values;
}

static json_t *ask_settings(const char *dir)
{
    struct question scoped = {dir, WORDS("config", "-z", "--show-scope", "--get-regexp", keys)};
    struct question plain = {dir, WORDS("config", "-z", "--get-regexp", keys)}; /* before 2.26 */
    size_t length;
    AUTO_FREE char *answer = ask(&scoped, &length) ?: ask(&plain, &length);

    return answer ? parse_settings(answer, length) : NULL;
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

/* "./" keeps a name that starts with a colon from being read as a pathspec. */
static char *as_fields(const struct strv *paths, size_t *length)
{
    char *fields;
    FILE *out = allocated(open_memstream(&fields, length));

    STRV_FOREACH (path, paths)
        fprintf(out, "./%s%c", path, '\0');
    fclose(out);
    return fields;
}

/* Left to consult the index itself, check-ignore would go through all of it for each path. */
json_t *git_ignored(const char *workspace, const struct strv *paths)
{
    struct question matching = {workspace, WORDS("check-ignore", "--no-index", "-z", "--stdin")};
    struct question tracking = {workspace, WORDS("ls-files", "-zci", "--exclude-standard")};
    AUTO_FREE char *input = as_fields(paths, &matching.input_length);
    json_t *ignored = allocated(json_object());
    size_t matched_length, tracked_length;

    matching.input = input;

    AUTO_FREE char *matched = ask(&matching, &matched_length);
    AUTO_FREE char *tracked = matched && matched_length ? ask(&tracking, &tracked_length) : NULL;
    if (!tracked)
        return ignored;
    for (char *path = matched; path < matched + matched_length; path += strlen(path) + 1)
        json_object_set_new_nocheck(ignored, text_after(path, "./") ?: path, json_true());
    for (char *path = tracked; path < tracked + tracked_length; path += strlen(path) + 1)
        json_object_del(ignored, path);
    return ignored;
}

void git_tracked(const char *workspace, struct strv *paths)
{
    size_t length;
    AUTO_FREE char *answer = ask(&(struct question){workspace, WORDS("ls-files", "-z")}, &length);

    for (char *path = answer; answer && path < answer + length; path += strlen(path) + 1)
        strv_add(paths, path);
}

bool git_reaches(const char *git_folder, const char *tip, const char *ancestor)
{
    struct question question = {
        "/", WORDS("--git-dir", git_folder, "merge-base", "--is-ancestor", ancestor, tip)};
    struct helper helper;

    return start(&question, &helper) == 0 && helper_finish(&helper, 0, NULL, NULL) == 0;
}

struct hash git_index_entries(const char *git_folder, const char *index)
{
    AUTO_FREE char *variable = xformat("GIT_INDEX_FILE=%s", index);
    struct question question = {
        "/", WORDS("--git-dir", git_folder, "--work-tree=/", "ls-files", "--stage", "-vz"),
        variable};
    struct helper helper;
    struct sha256_ctx digest;
    uint8_t chunk[16384];
    ssize_t got;

    /* To git, a missing index is an empty one. */
    if (access(index, R_OK) < 0 || start(&question, &helper) < 0)
        return (struct hash){0};
    sha256_init(&digest);
    while ((got = TEMP_FAILURE_RETRY(read(helper.output, chunk, sizeof chunk))) > 0)
        sha256_update(&digest, (size_t)got, chunk);
    if (helper_finish(&helper, 0, NULL, NULL) != 0 || got < 0)
        return (struct hash){0};
    return hash_finish(&digest);
}
