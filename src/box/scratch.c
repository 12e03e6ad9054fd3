#include "box/scratch.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <linux/magic.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#define PREFIX "scratch"

/*
 * Scratch space must run programs, hold sockets and be the upper layer of an overlay. Another tmpfs
 * would do all that, but the box's own is the one whose use is counted as memory.
 */
bool scratch_is_fit(int folder)
{
    static const uint32_t unfit[] = {
        TMPFS_MAGIC,      OVERLAYFS_SUPER_MAGIC, NFS_SUPER_MAGIC,  FUSE_SUPER_MAGIC,    V9FS_MAGIC,
        CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC,      CEPH_SUPER_MAGIC, ECRYPTFS_SUPER_MAGIC};
    struct statfs system;

    if (fstatfs(folder, &system) < 0 || (system.f_flags & ST_NOEXEC))
        return false;
    for (size_t i = 0; i < COUNT(unfit); i++)
        if ((uint32_t)system.f_type == unfit[i])
            return false;
    return true;
}

/* Each call of a tool is planned by a process of its own. */
void scratch_plan(struct mount_plan *mounts, const struct state *state, const struct run *run,
                  bool is_for_tool)
{
    if (scratch_is_fit(run->fd))
        mounts->scratch = is_for_tool
                              ? xformat("%s/runs/%s/" PREFIX "-%d", state->path, run->id, getpid())
                              : xformat("%s/runs/%s/" PREFIX, state->path, run->id);
}

static int make_for_box(int dir, const char *name, mode_t mode, const struct identity *identity)
{
    if (mkdirat(dir, name, mode) < 0)
        return errno == EEXIST ? 0 : -1;
    if (fchmodat(dir, name, mode, 0) < 0)
        return -1;
    return identity->from_root
               ? fchownat(dir, name, identity->host_uid, identity->host_gid, AT_SYMLINK_NOFOLLOW)
               : 0;
}

int scratch_create(const struct mount_plan *mounts, const struct identity *identity)
{
    if (!mounts->scratch)
        return 0;

    AUTO_FD int folder = make_for_box(AT_FDCWD, mounts->scratch, S_IRWXU, identity) < 0
                             ? -1
                             : open(mounts->scratch, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int result = folder;
    FOREACH (mount, mounts) {
        AUTO_FREE char *name = mount->kind == MOUNT_SCRATCH && scratch_is_on_disk(mounts, mount)
                                   ? scratch_name(mounts, mount)
                                   : NULL;

        if (name && result >= 0)
            result = make_for_box(folder, name, mount->mode, identity);
    }
    return result < 0 ? fail_errno("cannot make the box's scratch space in %s", mounts->scratch)
                      : 0;
}

/* /etc has dozens of small system folders, and a layer on disk for each would slow a run's start.
 */
bool scratch_is_on_disk(const struct mount_plan *mounts, const struct mount *mount)
{
    if (!mounts->scratch || !mount)
        return mounts->scratch && mounts->writable_root;
    if (mount->kind == MOUNT_SYSTEM)
        return mounts->is_lasting || !path_within(mount->path, "/etc");
    return !path_within(mount->path, "/dev/shm") && !path_within(mount->path, "/run/user");
}

char *scratch_name(const struct mount_plan *mounts, const struct mount *mount)
{
    if (mount && !mounts->is_lasting)
        return xformat("%td", mount - mounts->items);
    return scratch_name_of_place(mounts, mount ? mount->path : "/");
}

char *scratch_name_of_place(const struct mount_plan *mounts, const char *path)
{
    if (text_is(path, "/"))
        return xstrdup(mounts->image ? SCRATCH_WRITTEN "/" LAYER_ROOT : "root");
    return xformat("%.16s", hash_bytes(path, strlen(path)).hex);
}

char *scratch_locate(const struct mount_plan *mounts, const char *path, const char **inside)
{
    const struct mount *mount = mount_plan_find(mounts, path);

    if (mount && mount->kind == MOUNT_FOLDER)
        mount = NULL;

    bool is_system = mount && mount->kind == MOUNT_SYSTEM && mount->writable;
    if ((mount && mount->kind != MOUNT_SCRATCH && !is_system) || !scratch_is_on_disk(mounts, mount))
        return NULL;

    AUTO_FREE char *name = scratch_name(mounts, mount);
    *inside = path_within(path, mount ? mount->path : "/");
    return is_system ? path_join(name, SCRATCH_UPPER) : take(&name);
}

int scratch_open_parent(const struct mount_plan *mounts, const struct mount *mount, int tmpfs)
{
    return scratch_is_on_disk(mounts, mount)
               ? open(mounts->scratch, O_PATH | O_DIRECTORY | O_CLOEXEC)
               : fcntl(tmpfs, F_DUPFD_CLOEXEC, 0);
}

int scratch_remove_all(const struct run *run)
{
    AUTO_STRV struct strv names = {0};

    if (list_dir(run->fd, "", &names) < 0)
        return fail_errno("cannot list the folder of run %s", run->id);
    STRV_FOREACH (name, &names)
        if (text_after(name, PREFIX) && remove_tree(run->fd, name) < 0)
            return fail_errno("cannot remove the scratch space of run %s", run->id);
    return 0;
}
