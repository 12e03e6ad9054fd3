#include "state/space.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <sys/vfs.h>

enum {
    FLOOR_SHARE = 8, /* an eighth of the disk, up to these: */
    FLOOR_BYTES = 256 << 20,
    FLOOR_INODES = 4096,
    RESERVE_SHARE = 16,
    RESERVE_BYTES = 16 << 20,
    RESERVE_INODES = 64,
};

#define RESERVE "reserve"

static bool was_released;

struct disk space_measure(int fd)
{
    struct statfs system;

    if (fstatfs(fd, &system) < 0)
        return (struct disk){0};

    uint64_t bytes = system.f_blocks * (uint64_t)system.f_frsize, inodes = system.f_files;
    return (struct disk){
        {system.f_bavail * (uint64_t)system.f_frsize, system.f_ffree},
        {MIN(bytes / FLOOR_SHARE, FLOOR_BYTES), MIN(inodes / FLOOR_SHARE, FLOOR_INODES)},
        {MIN(bytes / RESERVE_SHARE, RESERVE_BYTES), MIN(inodes / RESERVE_SHARE, RESERVE_INODES)},
    };
}

bool space_has_room(int fd, uint64_t bytes)
{
    struct disk disk = space_measure(fd);

    if ((!disk.reserve.bytes || disk.free.bytes >= bytes + disk.reserve.bytes / 2) &&
        disk.free.inodes >= disk.reserve.inodes / 2)
        return true;
    errno = ENOSPC;
    return false;
}

/* On a disk that is nearly full, a quarter of what is free stays so, for a small run. */
static uint64_t affordable(uint64_t free)
{
    return free - free / 4;
}

static void take_bytes(int dir, const struct disk *disk)
{
    AUTO_FD int fd = open_beneath(dir, "blocks", O_WRONLY | O_CREAT, 0600);
    struct stat status;
    struct rlimit largest; /* to pass it would kill this process */

    if (fd < 0 || fstat(fd, &status) < 0 || getrlimit(RLIMIT_FSIZE, &largest) < 0)
        return;

    uint64_t held = (uint64_t)status.st_size;
    uint64_t wanted = MIN(disk->reserve.bytes, held + affordable(disk->free.bytes));
    if (wanted > held && wanted <= largest.rlim_cur)
        fallocate(fd, 0, 0, (off_t)wanted);
}

/* They are made in order, so the last one stands for all. */
static void take_inodes(int dir, const struct disk *disk)
{
    AUTO_FREE char *last = xformat("%ju", (uintmax_t)disk->reserve.inodes);
    uint64_t allowed = affordable(disk->free.inodes);

    if (faccessat(dir, last, F_OK, 0) == 0)
        return;
    for (uint64_t number = 1; number <= disk->reserve.inodes && allowed; number++) {
        AUTO_FREE char *name = xformat("%ju", (uintmax_t)number);

        allowed -= mknodat(dir, name, S_IFREG | 0600, 0) == 0;
    }
}

void reserve_take(int state)
{
    AUTO_FD int dir = make_beneath(state, RESERVE, 0700);
    struct disk disk = space_measure(state);

    was_released = false;
    if (dir < 0)
        return;
    take_bytes(dir, &disk);
    take_inodes(dir, &disk);
}

void reserve_release_if_needed(int state)
{
    struct disk disk = space_measure(state);

    if (disk.free.bytes >= disk.reserve.bytes && disk.free.inodes >= disk.reserve.inodes)
        return;
    was_released = true;
    remove_tree(state, RESERVE);
}

void reserve_restore(int state)
{
    int saved = errno;

    if (was_released)
        reserve_take(state);
    errno = saved;
}
