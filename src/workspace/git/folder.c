#include "workspace/git/folder.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "workspace/git/program.h"

enum { CONFIG_MAX = 1 << 20 };

/* Each as its key, a newline and its value. */
static int list_settings(const char *config, struct strv *settings)
{
    return git_run(&(struct git){.is_own = true},
                   &(struct git_call){WORDS("config", "-z", "--list", "--file", config),
                                      .output = settings, .ends_in_nul = true});
}

struct git_format git_format_read(const char *config)
{
    AUTO_STRV struct strv settings = {0};
    AUTO_FREE char *text = NULL;

    if (read_file(AT_FDCWD, config, CONFIG_MAX, &text, NULL) == 0 && strcasestr(text, "extensions"))
        list_settings(config, &settings);
    return (struct git_format){strv_has(&settings, "extensions.objectformat\nsha256"),
                               strv_has(&settings, "extensions.refstorage\nreftable")};
}

bool git_config_is_plain(const char *config)
{
    AUTO_STRV struct strv settings = {0}, plain = {0};

    strv_split(&plain,
               "core.repositoryformatversion\n0 core.repositoryformatversion\n1 core.bare\nfalse "
               "core.filemode\ntrue core.logallrefupdates\ntrue extensions.objectformat\nsha256 "
               "extensions.refstorage\nreftable",
               " ");
    if (list_settings(config, &settings) < 0)
        return false;
    STRV_FOREACH (setting, &settings)
        if (!strv_has(&plain, setting))
            return false;
    return true;
}

static bool names_remote(const struct strv *settings, const char *name)
{
    AUTO_FREE char *key = xformat("remote.%s.url\n", name);

    STRV_FOREACH (setting, settings)
        if (text_after(setting, key))
            return true;
    return text_is(name, ".");
}

/* Any other `remote` would be taken as a path or a URL. */
static bool is_upstream(const struct strv *known, const char *setting)
{
    const char *end = strchr(setting, '\n');
    const char *key = end ? memrchr(setting, '.', (size_t)(end - setting)) : NULL;

    if (!key || !text_after(setting, "branch."))
        return false;
    return text_after(key, ".merge\nrefs/heads/") ||
           (text_after(key, ".remote\n") && names_remote(known, end + 1));
}

bool git_configs_differ_in_upstreams(const char *before, const char *after)
{
    AUTO_STRV struct strv old = {0}, new = {0};
    size_t i = 0, j = 0;

    if (list_settings(before, &old) < 0 || list_settings(after, &new) < 0)
        return false;
    for (;; i++, j++) { /* the order of the others matters too */
        while (i < old.count && is_upstream(&old, old.items[i]))
            i++;
        while (j < new.count && is_upstream(&old, new.items[j]))
            j++;
        if (i == old.count || j == new.count || !text_is(old.items[i], new.items[j]))
            return i == old.count && j == new.count;
    }
}

static int put(int dir, const char *name, const char *text)
{
    return replace_file(dir, name, text, strlen(text));
}

static int make(int dir, const char *path)
{
    AUTO_FD int fd = make_beneath(dir, path, ACCESSPERMS);

    return fd < 0 ? -1 : 0;
}

int git_folder_make(int dir, const char *path, struct git_format format, bool is_linked)
{
    AUTO_FD int fd = make_beneath(dir, path, ACCESSPERMS);

    /* The HEAD is a placeholder until git sets it. Beside a reftable, it must stay one. */
    if (fd < 0 || make(fd, "refs") < 0 || (format.is_reftable && make(fd, "reftable") < 0) ||
        put(fd, "HEAD",
            format.is_reftable ? "ref: refs/heads/.invalid\n" : "ref: refs/heads/unborn\n") < 0)
        return -1;
    return is_linked ? put(fd, "commondir", "../..\n") : make(fd, "objects/pack");
}

int git_folder_make_own(int dir, const char *path, struct git_format format)
{
    AUTO_FREE char *config =
        xformat("[core]\nrepositoryformatversion = 1\nbare = true\nlogAllRefUpdates = false\n"
                "bigFileThreshold = 32m\n[pack]\nwindowMemory = 256m\n[extensions]\n%s%s",
                format.is_sha256 ? "objectFormat = sha256\n" : "",
                format.is_reftable ? "refStorage = reftable\n" : "");

    if (git_folder_make(dir, path, format, false) < 0)
        return -1;

    AUTO_FD int fd = open_beneath(dir, path, O_PATH | O_DIRECTORY, 0);
    return put(fd, "config", config);
}
