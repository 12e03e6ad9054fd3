#include "guest/sudo/environment.h"

#include "guest/sudo/protocol.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

#include <fnmatch.h>
#include <unistd.h>

enum { COMMAND_SHOWN_MAX = 4096 };

/* What sudo usually keeps, and what tells programs of the run's certificates. */
static const char *const always_kept[] = {
    "TERM",          "TERMINFO*",  "COLORTERM", "NO_COLOR",    "LS_COLORS",
    "LANG",          "LANGUAGE",   "LC_*",      "TZ",          "DISPLAY",
    "XAUTHORITY",    "MOTTE_*",    "*_CAINFO",  "*_CA_BUNDLE", "*_ROOTS_FILE_PATH",
    "SSL_CERT_FILE", "*_CA_CERTS", "PIP_CERT",  "DENO_CERT",
};

static bool is_kept(const struct sudo_options *options, const char *name)
{
    for (size_t i = 0; i < COUNT(always_kept); i++)
        if (fnmatch(always_kept[i], name, 0) == 0)
            return true;
    return options->keeps_environment || (options->is_su && !options->is_login);
}

/* The caller's own, so that an image's toolchain is found, and then the system's folders. */
static void set_path(struct strv *env)
{
    AUTO_STRV struct strv all = {0}, folders = {0};

    strv_split(&all, getenv("PATH") ?: "", ":");
    strv_split(&all, SUDO_SYSTEM_PATH, ":");
    STRV_FOREACH (folder, &all)
        strv_add_once(&folders, folder);

    AUTO_FREE char *path = strv_join(&folders, ":");
    strv_set(env, "PATH", path);
}

static void describe_caller(const struct sudo_options *options, const struct unix_account *caller,
                            struct strv *env)
{
    AUTO_FREE char *uid = xformat("%u", getuid()), *gid = xformat("%u", getgid());
    AUTO_FREE char *command = strv_join(&options->words, " ");

    command[strnlen(command, COMMAND_SHOWN_MAX)] = '\0';
    strv_set(env, "SUDO_USER", caller->name);
    strv_set(env, "SUDO_UID", uid);
    strv_set(env, "SUDO_GID", gid);
    strv_set(env, "SUDO_COMMAND", command);
}

static char *name_of(const char *setting)
{
    return xstrndup(setting, strcspn(setting, "="));
}

void sudo_environment(const struct sudo_options *options, const struct unix_account *caller,
                      const struct unix_account *target, struct strv *env)
{
    for (char **setting = environ; *setting; setting++) {
        AUTO_FREE char *name = name_of(*setting);

        if (is_kept(options, name))
            strv_add(env, *setting);
    }
    if (!options->keeps_environment || options->is_login) {
        set_path(env);
        strv_set(env, "SHELL", options->shell ?: target->shell);
        strv_set(env, "USER", target->name);
        strv_set(env, "LOGNAME", target->name);
    }
    if (!options->keeps_environment || options->is_login || options->sets_home)
        strv_set(env, "HOME", target->home);
    if (!options->is_su && !options->omits_caller)
        describe_caller(options, caller, env);
    STRV_FOREACH (name, &options->kept)
        strv_set(env, name, getenv(name));
    strv_set_all(env, &options->settings);
}
