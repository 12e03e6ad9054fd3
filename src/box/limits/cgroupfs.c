#include "box/limits/cgroupfs.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

enum { SETTING_MAX = 1 << 20 };

static void read_parts(const char *path, const char *separators, struct strv *parts)
{
    AUTO_FREE char *text = NULL;

    if (read_file(AT_FDCWD, path, SETTING_MAX, &text, NULL) == 0)
        strv_split(parts, text, separators);
}

char *cgroupfs_own(const char *controller)
{
    AUTO_STRV struct strv memberships = {0};

    read_parts("/proc/self/cgroup", "\n", &memberships);
    STRV_FOREACH (line, &memberships) {
        const char *names = strchrnul(line, ':'), *path = *names ? strchr(++names, ':') : NULL;
        AUTO_FREE char *hierarchy = xstrndup(names, path ? (size_t)(path - names) : 0);
        AUTO_STRV struct strv list = {0};

        strv_split(&list, hierarchy, ",");
        if (path && !strstr(path, "/..") &&
            (controller ? strv_has(&list, controller) : !list.count)) {
            AUTO_FREE char *whole = xformat(CGROUP_ROOT "/%s%s", hierarchy, path + 1);
            return path_absolute("/", whole);
        }
    }
    return NULL;
}

void cgroupfs_words(const char *dir, const char *file, struct strv *words)
{
    AUTO_FREE char *path = path_join(dir, file);

    read_parts(path, " \n", words);
}

bool cgroupfs_lists(const char *dir, const char *file, const char *word)
{
    AUTO_STRV struct strv words = {0};

    cgroupfs_words(dir, file, &words);
    return strv_has(&words, word);
}

uint64_t cgroupfs_number(const char *dir, const char *file, const char *key)
{
    AUTO_STRV struct strv words = {0};

    if (dir)
        cgroupfs_words(dir, file, &words);
    for (size_t i = 0; i < words.count; i++)
        if (!key || (i && text_is(words.items[i - 1], key)))
            return strtoull(words.items[i], NULL, 10);
    return 0;
}

int cgroupfs_set(const char *dir, const char *file, const char *text)
{
    AUTO_FREE char *path = path_join(dir, file);

    return write_setting(AT_FDCWD, path, text) < 0 ? fail_errno("cannot set %s", path) : 0;
}

int cgroupfs_set_number(const char *dir, const char *file, uint64_t number)
{
    AUTO_FREE char *text = xformat("%ju", (uintmax_t)number);

    return cgroupfs_set(dir, file, text);
}
