#include "box/limits/cgroupfs.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

enum { SETTING_MAX = 1 << 20, NUMBER_MAX = 32 };

const char *const controller_names[CONTROLLER_COUNT] = {"memory", "pids", "cpu"};

static void read_parts(const char *path, const char *separators, struct strv *parts)
{
    AUTO_FREE char *text = NULL;

    if (read_file(AT_FDCWD, path, SETTING_MAX, &text, NULL) == 0)
        strv_split(parts, text, separators);
}

static char *find_folder(const struct strv *memberships, const char *controller)
{
    STRV_FOREACH (line, memberships) {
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

struct own_cgroups cgroupfs_own(void)
{
    struct own_cgroups own = {access(CGROUP_ROOT "/cgroup.controllers", F_OK) == 0};
    AUTO_STRV struct strv memberships = {0};

    read_parts("/proc/self/cgroup", "\n", &memberships);
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        own.dirs[i] = find_folder(&memberships, own.is_v2 ? NULL : controller_names[i]);
    return own;
}

void own_cgroups_free(struct own_cgroups *own)
{
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        free(take(&own->dirs[i]));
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

/* One read is enough for it, and every start reads several. */
static uint64_t first_number(const char *dir, const char *file)
{
    AUTO_FREE char *path = path_join(dir, file);
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[NUMBER_MAX] = "";

    return fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strtoull(text, NULL, 10) : 0;
}

uint64_t cgroupfs_number(const char *dir, const char *file, const char *key)
{
    AUTO_STRV struct strv items = {0};

    if (!dir || !key)
        return dir ? first_number(dir, file) : 0;
    cgroupfs_read_list(dir, file, &items);
    for (size_t i = 1; i < items.count; i++)
        if (text_is(items.items[i - 1], key))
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

int cgroupfs_make(const char *dir)
{
    return mkdir(dir, 0755) < 0 && errno != EEXIST ? fail_errno("cannot make the cgroup %s", dir)
                                                   : 0;
}

int cgroupfs_switch_controllers(const char *dir, char sign)
{
    AUTO_STRV struct strv changes = {0};

    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (cgroupfs_lists(dir, "cgroup.controllers", controller_names[i]))
            strv_take(&changes, xformat("%c%s", sign, controller_names[i]));

    AUTO_FREE char *text = strv_join(&changes, " ");
    return cgroupfs_set(dir, "cgroup.subtree_control", text);
}
