#include "workspace/changeset/node.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <limits.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <time.h>

enum { BLOCK = 4096, CHUNK = 16 * BLOCK, FINE_TICK_MS = 20, COARSE_TICK_MS = 2000 };

struct node node_of(const struct stat *status)
{
    mode_t mode = status->st_mode & ACCESSPERMS;

    switch (status->st_mode & S_IFMT) {
    case S_IFREG:
        return (struct node){KIND_FILE, mode, (uint64_t)status->st_size};
    case S_IFLNK:
        return (struct node){KIND_LINK, 0, (uint64_t)status->st_size};
    case S_IFDIR:
        return (struct node){KIND_DIR, mode};
    default:
        return (struct node){KIND_OTHER};
    }
}

struct node node_of_text(enum kind kind, mode_t mode, const char *text)
{
    return (struct node){kind, mode, strlen(text), hash_bytes(text, strlen(text))};
}

bool node_equal(const struct node *left, const struct node *right)
{
    return left->kind == right->kind && left->mode == right->mode && left->size == right->size &&
           text_is(left->hash.hex, right->hash.hex);
}

const char *kind_name(enum kind kind)
{
    static const char *const names[] = {"none", "file", "dir", "symlink", "other"};

    return names[kind];
}

int node_stat(int dir, const char *name, struct node *node, struct stat *status)
{
    *node = (struct node){0};
    *status = (struct stat){0};
    if (fstatat(dir, name, status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -1;
    *node = node_of(status);
    return 0;
}

int node_read(int dir, const char *name, struct node *node, struct stat *status)
{
    if (node_stat(dir, name, node, status) < 0)
        return -1;
    if (node->kind == KIND_LINK) {
        AUTO_FREE char *target = read_link(dir, name);

        if (!target)
            return -1;
        *node = node_of_text(KIND_LINK, 0, target);
    } else if (node->kind == KIND_FILE) {
        AUTO_FD int fd = open_regular(dir, name, status);

        if (fd < 0)
            return -1;
        *node = node_of(status);
        return content_copy(fd, -1, node);
    }
    return 0;
}

int open_regular(int dir, const char *path, struct stat *status)
{
    AUTO_FD int fd = open_beneath(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);

    if (fd < 0 || fstat(fd, status) < 0)
        return -1;
    if (S_ISREG(status->st_mode))
        return take_fd(&fd);
    errno = S_ISDIR(status->st_mode) ? EISDIR : EINVAL;
    return -1;
}

int read_regular(int dir, const char *path, size_t limit, char **text)
{
    struct stat status;
    AUTO_FD int fd = open_regular(dir, path, &status);

    return fd < 0 ? -1 : read_all(fd, limit, text, NULL);
}

int open_folder(int dir, const char *path)
{
    if (*path == '/')
        return open_resolved(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
    return open_beneath(dir, path, O_RDONLY | O_DIRECTORY, 0);
}

int open_parent(int dir, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);

    return open_beneath(dir, parent, O_PATH | O_DIRECTORY, 0);
}

char *read_link(int dir, const char *name)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(dir, name, target, sizeof target);

    return length < 0 ? NULL : xstrndup(target, (size_t)length);
}

static bool is_zero_block(const uint8_t *bytes, size_t length)
{
    return length >= BLOCK && bytes[0] == 0 && memcmp(bytes, bytes + 1, BLOCK - 1) == 0;
}

static int write_hole(int to, size_t length)
{
    off_t end = lseek(to, (off_t)length, SEEK_CUR);

    return end < 0 ? -1 : ftruncate(to, end);
}

/* A block of zeroes becomes a hole, so a sparse file stays sparse. */
static int write_chunk(int to, const uint8_t *chunk, size_t length)
{
    for (size_t start = 0, end = 0; start < length; start = end) {
        bool is_hole = is_zero_block(chunk + start, length - start);

        while (end < length && is_zero_block(chunk + end, length - end) == is_hole)
            end = MIN(end + BLOCK, length);
        if ((is_hole ? write_hole(to, end - start) : write_all(to, chunk + start, end - start)) < 0)
            return -1;
    }
    return 0;
}

int content_copy(int from, int to, struct node *node)
{
    uint8_t chunk[CHUNK];
    struct sha256_ctx context;
    struct stat clone;
    uint64_t done = 0;

    if (to >= 0 && node->size && ioctl(to, FICLONE, from) == 0) {
        if (fstat(to, &clone) < 0)
            return -1;
        if ((uint64_t)clone.st_size > node->size && ftruncate(to, (off_t)node->size) < 0)
            return -1;
        return content_copy(to, -1, node) < 0 ? -1 : CONTENT_CLONED;
    }
    sha256_init(&context);
    for (ssize_t got = 1; got > 0 && done < node->size; done += (uint64_t)got) {
        size_t wanted = node->size - done < CHUNK ? node->size - done : CHUNK;

        got = TEMP_FAILURE_RETRY(pread(from, chunk, wanted, (off_t)done));
        if (got < 0 || (to >= 0 && write_chunk(to, chunk, (size_t)got) < 0))
            return -1;
        sha256_update(&context, (size_t)got, chunk);
    }
    node->size = done;
    node->hash = hash_finish(&context);
    return 0;
}

int64_t file_time_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return timespec_ns(now);
}

int64_t file_time_of(const struct stat *status)
{
    struct timespec time = status->st_mtim;
    int64_t now = file_time_now();

    if (time.tv_sec < 0 || time.tv_sec > now / NS_PER_S)
        return time.tv_sec < 0 ? 1 : now;
    return MIN(time.tv_sec * NS_PER_S + time.tv_nsec, now) ?: 1;
}

struct signature signature_of(const struct stat *status)
{
    return (struct signature){status->st_dev,
                              status->st_ino,
                              (uint64_t)status->st_size,
                              status->st_mode,
                              (uint64_t)timespec_ns(status->st_mtim),
                              (uint64_t)timespec_ns(status->st_ctim)};
}

bool signature_equal(const struct signature *left, const struct signature *right)
{
    return memcmp(left, right, sizeof *left) == 0;
}

bool signature_is_racy(const struct signature *signature)
{
    /* A whole second suggests a file system that keeps nothing finer. */
    uint64_t tick_ms = signature->changed_ns % NS_PER_S ? FINE_TICK_MS : COARSE_TICK_MS;

    return signature->changed_ns + tick_ms * NS_PER_MS >= (uint64_t)file_time_now();
}

struct signature signature_to_remember(const struct stat *status)
{
    struct signature signature = signature_of(status);

    return !S_ISDIR(status->st_mode) && signature_is_racy(&signature) ? (struct signature){0}
                                                                      : signature;
}

char *file_identity(const char *path, int64_t *changed_ns)
{
    struct statx status;

    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME | STATX_CTIME, &status) <
        0)
        return NULL;

    const struct statx_timestamp *born =
        status.stx_mask & STATX_BTIME ? &status.stx_btime : &status.stx_mtime;
    *changed_ns = status.stx_ctime.tv_sec * NS_PER_S + status.stx_ctime.tv_nsec;
    return xformat("%u:%u %llu %lld.%u", status.stx_dev_major, status.stx_dev_minor, status.stx_ino,
                   born->tv_sec, born->tv_nsec);
}
