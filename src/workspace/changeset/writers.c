/*
 * A store through a memory map changes a file's times only if the page is clean. So a file that has
 * a writer must be read again each time, or have its pages written back, which makes them clean.
 */
#include "workspace/changeset/writers.h"

#include "workspace/changeset/node.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/vfs.h>
#include <unistd.h>

/* To read a smaller file again is quicker than to wait for the disk. */
enum { WRITTEN_BACK_BYTES_MIN = 256 << 10 };

bool is_being_written(int fd)
{
    /* Whoever opens it during the instant of the lease makes the kernel send a signal. */
    if (fcntl(fd, F_SETSIG, SIGURG) < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return false;
}

static bool write_back(int fd)
{
    lseek(fd, 0, SEEK_DATA); /* this waits for a write that has set the times, and is still going */
    return lseek(fd, 0, SEEK_SET) == 0 &&
           sync_file_range(fd, 0, 0,
                           SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE |
                               SYNC_FILE_RANGE_WAIT_AFTER) == 0;
}

bool file_settle(int fd, const struct stat *status)
{
    struct signature signature = signature_of(status);
    struct statfs system;

    if (signature_is_racy(&signature))
        return false;
    if (!is_being_written(fd))
        return true;
    switch (fstatfs(fd, &system) < 0 ? 0 : (uint32_t)system.f_type) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
        return status->st_size >= WRITTEN_BACK_BYTES_MIN && write_back(fd);
    case NFS_SUPER_MAGIC: /* these refuse a lease on files that have no writer too */
    case CIFS_SUPER_MAGIC:
    case SMB2_SUPER_MAGIC:
        return true;
    default:
        return false;
    }
}
