#include "builder/pull_login.h"

#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"
#include "policy/installed.h"
#include "state/state.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { LOGINS_BYTES_MAX = 1 << 20 };

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

char *containers_setting(const char *path)
{
    return variable("XDG_CONFIG_HOME")
               ? xformat("%s/containers/%s", getenv("XDG_CONFIG_HOME"), path)
               : xformat("%s/.config/containers/%s", user_home(), path);
}

/* In the order in which skopeo reads them. */
static void list_login_files(struct strv *files)
{
    if (variable("REGISTRY_AUTH_FILE"))
        strv_add(files, getenv("REGISTRY_AUTH_FILE"));
    else if (variable("XDG_RUNTIME_DIR"))
        strv_take(files, path_join(getenv("XDG_RUNTIME_DIR"), "containers/auth.json"));
    else
        strv_take(files, xformat("/run/containers/%u/auth.json", getuid()));
    strv_take(files, containers_setting("auth.json"));
    strv_take(files, variable("DOCKER_CONFIG") ? path_join(getenv("DOCKER_CONFIG"), "config.json")
                                               : path_join(user_home(), ".docker/config.json"));
}

/*
 * A key is a host, perhaps with some of the path, or else a URL of which only the host counts.
 * Docker's URL for its default registry has `index.` before that host.
 */
static size_t fit_of_key(const char *key, const char *repository)
{
    const char *url = text_after(key, "https://") ?: text_after(key, "http://");

    if (!url)
        return *key && path_within(repository, key) ? 1 + strlen(key) : 0;

    AUTO_FREE char *host = xstrndup(url, strcspn(url, "/"));
    const char *plain = text_is(url + strlen(host), "/v1/") ? text_after(host, "index.") : NULL;
    return (*host && path_within(repository, host)) ||
           (plain && *plain && path_within(repository, plain));
}

const char *registry_login_key(json_t *table, const char *repository)
{
    const char *key, *best = NULL;
    size_t best_fit = 0;
    json_t *value;

    json_object_foreach (table, key, value)
        if (fit_of_key(key, repository) > best_fit) {
            best_fit = fit_of_key(key, repository);
            best = key;
        }
    return best;
}

static json_t *make_login(const char *user, const char *secret)
{
    bool is_token = text_is(user, "<token>");
    AUTO_FREE char *pair = xformat("%s:%s", user, is_token ? "" : secret);
    AUTO_BUFFER struct buffer encoded = {0};

    buffer_add_base64(&encoded, pair, strlen(pair));

    struct span text = buffer_span(&encoded);
    return json_pack("{ss% ss*}", "auth", text.data, text.length, "identitytoken",
                     is_token ? secret : NULL);
}

/* A public image must not need a helper that works, so a failure is only reported. */
static json_t *ask_helper(const char *helper, const char *key, const struct strv *untrusted)
{
    AUTO_FREE char *name = xformat("docker-credential-%s", helper), *output = NULL;
    AUTO_FREE char *program = strchr(name, '/') ? NULL : installed_find(name, untrusted, true);
    AUTO_FD int question = memory_file(key, strlen(key));
    int status =
        program
            ? spawn_capture(&(struct spawn){(char *[]){name, (char[]){"get"}, NULL},
                                            .program = program, .dir = "/",
                                            .fds = FDS(question, SPAWN_CAPTURED, STDERR_FILENO)},
                            LOGINS_BYTES_MAX, &output, NULL)
            : -1;
    json_auto_t *answer = status == 0 ? json_loads(output, 0, NULL) : NULL;

    if (*json_word(answer, "Secret"))
        return make_login(json_word(answer, "Username"), json_word(answer, "Secret"));
    if (!answer && !(output && strstr(output, "credentials not found")))
        say_problem("%s %s, so this pull has no login for %s", name,
                    program ? "failed" : "is not on your PATH", key);
    return NULL;
}

static json_t *login_in(json_t *settings, const char *repository, const struct strv *untrusted)
{
    json_t *helpers = json_object_get(settings, "credHelpers");
    json_t *logins = json_object_get(settings, "auths");
    const char *key = registry_login_key(helpers, repository);

    if (key && *json_word(helpers, key))
        return ask_helper(json_word(helpers, key), key, untrusted);
    if (!(key = registry_login_key(logins, repository)))
        return NULL;

    const json_t *login = json_object_get(logins, key);
    if (*json_word(login, "auth") || *json_word(login, "identitytoken"))
        return json_pack("{ss ss}", "auth", json_word(login, "auth"), "identitytoken",
                         json_word(login, "identitytoken"));
    if (*json_word(login, "password"))
        return make_login(json_word(login, "username"), json_word(login, "password"));
    return *json_word(settings, "credsStore")
               ? ask_helper(json_word(settings, "credsStore"), key, untrusted)
               : NULL;
}

json_t *registry_login(const char *repository, const struct strv *untrusted)
{
    AUTO_STRV struct strv files = {0};

    list_login_files(&files);
    STRV_FOREACH (file, &files) {
        AUTO_FREE char *text = NULL;

        if (read_file(AT_FDCWD, file, LOGINS_BYTES_MAX, &text, NULL) < 0 || !*text)
            continue;

        /* The parser's own message could quote a secret. */
        json_auto_t *settings = json_loads(text_after(text, BYTE_ORDER_MARK) ?: text, 0, NULL);
        json_t *login = login_in(settings, repository, untrusted);
        if (!settings)
            say_problem("%s is not valid JSON, so this pull has none of its logins", file);
        if (login)
            return login;
    }
    return NULL;
}
