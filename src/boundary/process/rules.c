/*
 * Landlock can only add rights, and a folder's reach all beneath it. So a folder that holds
 * something hidden is granted name by name, which will do only if nothing is to be made in it.
 */
#include "boundary/process/rules.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <linux/openat2.h>

enum { USE = LANDLOCK_READ | LANDLOCK_EXECUTE };

/* What a container has its own of. The rest of /proc would show the host's processes. */
static const char *const host_files[] = {
    "/etc/passwd",
    "/etc/group",
    "/etc/nsswitch.conf",
    "/etc/hosts",
    "/etc/shells",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/uptime",
    "/proc/loadavg",
    "/proc/version",
    "/proc/filesystems",
    "/proc/sys/vm",
    "/proc/sys/kernel/osrelease",
    "/proc/sys/kernel/random",
};

static int allow(const struct syscall_broker *broker, const char *path, unsigned rights,
                 bool follow)
{
    AUTO_FD int fd = open_resolved(AT_FDCWD, path, O_PATH, 0, follow ? 0 : RESOLVE_NO_SYMLINKS);

    if (fd < 0)
        return errno == ENOENT || errno == ELOOP || errno == EACCES
                   ? 0
                   : fail_errno("cannot open %s", path);
    return landlock_allow(&broker->rules, fd, rights) < 0 ? fail_errno("cannot grant %s", path) : 0;
}

/* The first node beneath `path` that takes something away, or NULL. */
static const struct mount *find_restriction(const struct mount_plan *mounts, const char *path,
                                            bool writable)
{
    for (const struct mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++)
        if (path_within(mount->path, path) &&
            (mount->kind == MOUNT_MASK || mount->withholds ||
             (writable && mount->kind == MOUNT_GRANT && !mount->writable)))
            return mount;
    return NULL;
}

/*
 * Root's box is root to the kernel's ordinary checks, so it is kept from what only root may read.
 */
static bool has_private(const char *path)
{
    AUTO_STRV struct strv names = {0};
    AUTO_FD int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fstat(fd, &status) < 0 || !(status.st_mode & S_IROTH))
        return true;
    list_dir(fd, "", &names);
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *inner = path_join(path, name);

        if (has_private(inner))
            return true;
    }
    return false;
}

static int allow_reading(const struct syscall_broker *broker, const struct mount_plan *mounts,
                         const char *path, bool only_public)
{
    const struct mount *restriction = find_restriction(mounts, path, false);
    AUTO_STRV struct strv names = {0};
    struct stat status;

    if (!restriction && !(only_public && has_private(path)))
        return allow(broker, path, USE, false);
    if ((restriction && text_is(restriction->path, path)) || lstat(path, &status) < 0 ||
        !S_ISDIR(status.st_mode) || (only_public && !(status.st_mode & S_IROTH)))
        return 0;

    AUTO_FD int folder = open(path, O_PATH | O_CLOEXEC);
    list_dir(folder, "", &names);
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *inner = path_join(path, name);

        if (allow_reading(broker, mounts, inner, only_public) < 0)
            return -1;
    }
    return allow(broker, path, LANDLOCK_LIST, false);
}

static int allow_writing(struct syscall_broker *broker, const char *path, bool is_own)
{
    strv_add(&broker->writable, path);
    if (is_own)
        strv_add(&broker->own, path);
    return allow(broker, path, USE | LANDLOCK_WRITE, false);
}

static int allow_grant(struct syscall_broker *broker, const struct mount_plan *mounts,
                       const struct mount *mount)
{
    const struct mount *restriction = find_restriction(mounts, mount->path, true);

    if (text_is(mount->path, "/proc")) /* whole, since its names come and go */
        return allow(broker, mount->path, LANDLOCK_READ, false);
    if (mount->socket)
        strv_add(&broker->sockets, mount->path);
    if (!mount->writable)
        return allow_reading(broker, mounts, mount->path, geteuid() == 0 && !mount->is_idmapped);
    if (restriction)
        return fail("it cannot let the box write in %s while protecting %s; grant the other "
                    "folders individually",
                    mount->path, restriction->path);
    return mount->socket ? 0 : allow_writing(broker, mount->path, false);
}

static int allow_node(struct syscall_broker *broker, const struct mount_plan *mounts,
                      const struct mount *mount)
{
    AUTO_FREE char *real = mount->kind == MOUNT_SYSTEM ? realpath(mount->path, NULL) : NULL;

    switch (mount->kind) {
    case MOUNT_GRANT:
        return allow_grant(broker, mounts, mount);
    case MOUNT_SYSTEM:
        return real ? allow_reading(broker, mounts, real, false) : 0;
    case MOUNT_DEVICE:
        return allow(broker, mount->path, LANDLOCK_READ | LANDLOCK_WRITE | LANDLOCK_DEVICE, true);
    case MOUNT_PTYS:
        return allow(broker, "/dev/ptmx", LANDLOCK_READ | LANDLOCK_WRITE | LANDLOCK_DEVICE, true);
    case MOUNT_OVERLAY:
    case MOUNT_OWN:
        return mount->writable ? allow_writing(broker, mount->source, true)
                               : allow(broker, mount->source, USE, false);
    default:
        return 0;
    }
}

int rules_from_mounts(struct syscall_broker *broker, const struct mount_plan *mounts)
{
    AUTO_FREE char *root = path_join(broker->folder, "root"),
                   *scratch = path_join(broker->folder, "tmp"),
                   *home = path_join(broker->folder, "home");

    if (landlock_begin(&broker->rules) < 0)
        return -1;
    for (size_t i = 0; i < mounts->count; i++)
        if (allow_node(broker, mounts, &mounts->items[i]) < 0)
            return -1;
    _Static_assert(COUNT(host_files) <= COUNT(broker->pins), "room for all");
    for (size_t i = 0; i < COUNT(host_files); i++) {
        broker->pins[broker->pin_count++] = open(host_files[i], O_PATH | O_CLOEXEC);
        if (!find_restriction(mounts, host_files[i], false) &&
            allow(broker, host_files[i], LANDLOCK_READ, true) < 0)
            return -1;
    }
    return allow(broker, root, USE, false) < 0 || allow_writing(broker, scratch, true) < 0
               ? -1
               : allow_writing(broker, home, true);
}
