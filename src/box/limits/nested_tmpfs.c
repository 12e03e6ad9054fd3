#include "box/limits/nested_tmpfs.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/mount_table.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/vfs.h>

static uint64_t bytes_at(int root, const char *path)
{
    AUTO_FD int top = open_resolved(root, path, O_PATH, 0, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    struct statfs system;

    if (top < 0 || fstatfs(top, &system) < 0 || system.f_type != TMPFS_MAGIC)
        return 0;
    return (system.f_blocks - system.f_bfree) * (uint64_t)system.f_bsize;
}

/* Adds the devices of a process's tmpfs mounts to `seen`, and returns what the new ones hold. */
static uint64_t add_mounts(int proc, const char *pid, struct strv *seen)
{
    AUTO_FREE char *table_path = xformat("%s/mountinfo", pid), *root_path = xformat("%s/root", pid);
    AUTO_FD int root = openat(proc, root_path, O_PATH | O_CLOEXEC);
    AUTO_STRV struct strv points = {0}, devices = {0};
    uint64_t bytes = 0;

    mount_table_read(proc, table_path, "tmpfs", &points, &devices);
    for (size_t i = 0; i < points.count; i++)
        if (!strv_has(seen, devices.items[i])) {
            strv_add(seen, devices.items[i]);
            bytes += bytes_at(root, points.items[i]);
        }
    return bytes;
}

uint64_t nested_tmpfs_bytes(int proc, const struct strv *pids)
{
    AUTO_STRV struct strv seen = {0}, namespaces = {0};
    uint64_t bytes = 0;

    add_mounts(proc, "1", &seen); /* the box's own tmpfs, and those of the host */
    STRV_FOREACH (pid, pids) {
        AUTO_FREE char *link = xformat("%s/ns/mnt", pid);
        char namespace[64] = "";

        if (readlinkat(proc, link, namespace, sizeof namespace - 1) < 0 ||
            strv_has(&namespaces, namespace))
            continue;
        strv_add(&namespaces, namespace);
        bytes += add_mounts(proc, pid, &seen);
    }
    return bytes;
}
