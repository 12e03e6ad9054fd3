/* The guest's scratch space, on the disk that lib/qemu/scratch_disk.h describes. */
#include "guest/microvm/init.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"

#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>

#define DISK "/disk"

enum { DEVICE_TRIES = 5000, TRY_US = 2000, USUAL_FOLDERS = 4 };

static int disk = -1; /* opened early, since the final root does not have it */

/*
 * Makes the folders of a usual run and removes them again, so that the snapshot has the bitmaps
 * that each run would otherwise read. The disk is empty after that, as each run's is.
 */
static void warm_up(void)
{
    char name[] = "0";

    for (*name = '0'; *name < '0' + USUAL_FOLDERS; ++*name)
        mkdirat(disk, name, 0);
    for (*name = '0'; *name < '0' + USUAL_FOLDERS; ++*name)
        unlinkat(disk, name, AT_REMOVEDIR);
}

/* With `discard`, a file that the guest removes no longer takes room on the host. */
static int mount_disk(void)
{
    static const char options[] = "discard,nobarrier,noinit_itable,no_prefetch_block_bitmaps";

    if (mount("/dev/vda", DISK, "ext4", MS_NOSUID | MS_NODEV, options) < 0 ||
        (disk = open(DISK, O_RDONLY | O_CLOEXEC)) < 0)
        return fail_errno("cannot mount the disk for scratch space");
    return 0;
}

/* Nothing is left to be written, so a restored guest cannot damage the disk of an earlier run. */
int disk_prepare(void)
{
    for (int tries = 0; tries < DEVICE_TRIES && access("/dev/vda", F_OK) < 0; tries++)
        usleep(TRY_US);
    if (mkdir(DISK, 0) < 0 || mount_disk() < 0)
        return -1;
    warm_up();
    return syncfs(disk) < 0 ? fail_errno("cannot write to the disk for scratch space") : 0;
}

/* The unmount writes only the superblock, whose counts the mount takes anew from the groups. */
int disk_mount_again(void)
{
    fd_close(&disk);
    return umount(DISK) < 0 ? fail_errno("cannot change the disk for scratch space") : mount_disk();
}

void disk_release(void)
{
    fd_close(&disk);
}

int disk_send(int init)
{
    return channel_send(init, &(struct message){0}, &disk, 1);
}

int disk_receive(int agent)
{
    int fds[MESSAGE_FDS_MAX];

    return channel_receive(agent, &(struct message){0}, fds) <= 0 ? -1 : (disk = fds[0]);
}

/* What ext4 reserves in this way, not even root can use. */
int disk_limit(uint64_t bytes)
{
    struct statvfs system;

    if (!bytes || fstatvfs(disk, &system) < 0 || bytes / system.f_bsize >= system.f_bavail)
        return 0;

    AUTO_FREE char *reserved = xformat("%ju", (uintmax_t)(system.f_bfree - bytes / system.f_bsize));
    if (write_setting(AT_FDCWD, "/sys/fs/ext4/vda/reserved_clusters", reserved) < 0)
        return fail_errno("cannot limit the guest's scratch space");
    return 0;
}

/* It is named by the FNV-1a hash of its place, so a later run finds it again. */
static char *folder_for(const char *place, const char *ending)
{
    uint64_t hash = 0xcbf29ce484222325;

    for (const char *at = place; *at; at++)
        hash = (hash ^ (unsigned char)*at) * 0x100000001b3;
    return xformat(DISK "/%jx%s", (uintmax_t)hash, ending);
}

int disk_mount_folder(const char *place, mode_t mode)
{
    AUTO_FREE char *folder = folder_for(place, "");

    return mkdir(folder, mode) < 0 && errno != EEXIST ? -1
                                                      : mount(folder, place, NULL, MS_BIND, NULL);
}

/* The top of an overlay has the mode and the owner of its upper folder. */
int disk_mount_overlay(const char *lower, const char *place)
{
    AUTO_FREE char *upper = folder_for(place, "-upper"), *work = folder_for(place, "-work");
    AUTO_FD int fd = open(lower, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || (mkdir(work, 0) < 0 && errno != EEXIST) ||
        (mkdir(upper, status.st_mode) < 0 ? errno != EEXIST
                                          : chown(upper, status.st_uid, status.st_gid) < 0))
        return -1;

    AUTO_FREE char *options = xformat("lowerdir=%s,upperdir=%s,workdir=%s,redirect_dir=on",
                                      fd_path(fd).text, upper, work);
    return mount("overlay", place, "overlay", MS_NOSUID | MS_NODEV, options);
}

void disk_flush(void)
{
    syncfs(disk);
}

/* Since Linux 6.16, ext4 refuses a whole folio of up to 2 MiB if the last block of it does not fit.
 */
static uint64_t blocks_left_over(const struct statvfs *system)
{
    enum { FOLIO_MAX = 2 << 20 };
    struct utsname kernel;

    if (uname(&kernel) < 0 || strverscmp(kernel.release, "6.16") < 0)
        return 0;
    return MIN(FOLIO_MAX / system->f_bsize, (system->f_blocks - system->f_bfree) / 3);
}

bool disk_is_full(void)
{
    struct statvfs system;

    return fstatvfs(disk, &system) == 0 && system.f_bavail <= blocks_left_over(&system);
}
