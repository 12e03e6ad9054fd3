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

void cgroupfs_read_list(const char *dir, const char *file, struct strv *items)
{
    AUTO_FREE char *path = path_join(dir, file);

    read_parts(path, " \n", items);
}

bool cgroupfs_lists(const char *dir, const char *file, const char *item)
{
    AUTO_STRV struct strv items = {0};

    cgroupfs_read_list(dir, file, &items);
    return strv_has(&items, item);
}

uint64_t cgroupfs_number(const char *dir, const char *file, const char *key)
{
    AUTO_STRV struct strv items = {0};

    if (dir)
        cgroupfs_read_list(dir, file, &items);
    for (size_t i = 0; i < items.count; i++)
        if (!key || (i && text_is(items.items[i - 1], key)))
            return strtoull(items.items[i], NULL, 10);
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
