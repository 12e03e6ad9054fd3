#include "lib/base/fs.h"

#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* remove_tree holds one descriptor a level, so it moves deeper folders up instead of descending. */
enum { REMOVE_DEPTH_MAX = 64, RESOLVE_TRIES = 64 };

int open_resolved(int dir, const char *path, int flags, mode_t mode, uint64_t resolve)
{
    struct open_how how = {
        .flags = (unsigned)flags | O_CLOEXEC,
        .mode = flags & O_CREAT ? mode : 0,
        .resolve = resolve,
    };
    long fd;
    int tries = 0;

    /* A rename or mount anywhere on the machine makes the kernel give up on a guarded "..". */
    do
        fd = syscall(SYS_openat2, dir, path, &how, sizeof how);
    while (fd < 0 && errno == EAGAIN && ++tries < RESOLVE_TRIES);
    return (int)fd;
}

int open_beneath(int dir, const char *path, int flags, mode_t mode)
{
    return open_resolved(dir, *path ? path : ".", flags, mode,
                         RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

int make_beneath(int dir, const char *path, mode_t mode)
{
    int fd = open_beneath(dir, path, O_RDONLY | O_DIRECTORY, 0);

    if (fd >= 0 || errno != ENOENT || !*path)
        return fd;

    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    AUTO_FREE char *above = xstrndup(path, slash ? (size_t)(slash - path) : 0);
    AUTO_FD int parent = make_beneath(dir, above, mode);
    if (parent < 0 || (mkdirat(parent, name, mode) < 0 && errno != EEXIST))
        return -1;
    return open_beneath(parent, name, O_RDONLY | O_DIRECTORY, 0);
}

int lock_folder(int dir, const char *path, int how)
{
    AUTO_FD int fd = open_beneath(dir, path, O_RDONLY | O_DIRECTORY, 0);

    return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, how)) < 0 ? -1 : take_fd(&fd);
}

int open_if_regular(const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
}

int write_all(int fd, const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, length - done));

        if (wrote < 0)
            return -1;
        done += (size_t)wrote;
    }
    return 0;
}

int read_all(int fd, size_t limit, char **data, size_t *length)
{
    size_t used = 0, room = 4096;
    AUTO_FREE char *buffer = allocated(malloc(room));

    for (ssize_t got = 1; got > 0; used += (size_t)got) {
        if (used > limit) {
            errno = EFBIG;
            return -1;
        }
        if (used + 1 == room)
            buffer = allocated(realloc(buffer, room *= 2));
        got = TEMP_FAILURE_RETRY(read(fd, buffer + used, room - used - 1));
        if (got < 0)
            return -1;
    }
    buffer[used] = '\0';
    *data = take(&buffer);
    if (length)
        *length = used;
    return 0;
}

int read_file(int dir, const char *path, size_t limit, char **data, size_t *length)
{
    AUTO_FD int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    return fd < 0 ? -1 : read_all(fd, limit, data, length);
}

int write_setting(int dir, const char *path, const char *text)
{
    AUTO_FD int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);

    return fd < 0 ? -1 : write_all(fd, text, strlen(text));
}

int memory_file(const void *data, size_t length)
{
    AUTO_FD int fd = memfd_create("motte", MFD_CLOEXEC);

    return fd < 0 || write_all(fd, data, length) < 0 || lseek(fd, 0, SEEK_SET) < 0 ? -1
                                                                                   : take_fd(&fd);
}

int replace_file(int dir, const char *name, const void *data, size_t length)
{
    AUTO_FREE char *draft = xformat(".motte-draft-%d-%jx", getpid(), (uintmax_t)clock_ns());
    AUTO_FD int fd = open_beneath(dir, draft, O_WRONLY | O_CREAT | O_EXCL, 0666);

    if (fd >= 0 && write_all(fd, data, length) == 0 && renameat(dir, draft, dir, name) == 0)
        return 0;

    int reason = errno;
    unlinkat(dir, draft, 0);
    errno = reason;
    return -1;
}

int list_dir(int dir, const char *path, struct strv *names)
{
    AUTO_FD int fd = open_beneath(dir, path, O_RDONLY | O_DIRECTORY, 0);
    char buffer[16384] __attribute__((aligned(8)));
    ssize_t got = -1;

    while (fd >= 0 && (got = getdents64(fd, buffer, sizeof buffer)) > 0)
        for (char *at = buffer; at < buffer + got;) {
            const struct dirent64 *entry = (void *)at;

            if (!text_is(entry->d_name, ".") && !text_is(entry->d_name, ".."))
                strv_add(names, entry->d_name);
            at += entry->d_reclen;
        }
    strv_sort(names);
    return got < 0 ? -1 : 0;
}

/* Opens a folder that is about to be emptied, whatever its mode. */
static int open_for_removal(int dir, const char *name, struct stat *status)
{
    AUTO_FD int fd = open_beneath(dir, name, O_PATH | O_DIRECTORY, 0);

    if (fd < 0 || fstat(fd, status) < 0)
        return -1;
    if ((status->st_mode & S_IRWXU) != S_IRWXU && chmod(fd_path(fd).text, S_IRWXU) < 0)
        return -1;
    return take_fd(&fd);
}

static int remove_entry(int dir, const char *name, int top, int depth)
{
    struct stat status;

    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -1;
    if (unlinkat(dir, name, AT_REMOVEDIR) == 0)
        return 0;

    AUTO_FD int fd = open_for_removal(dir, name, &status);
    if (fd < 0)
        return -1;
    if (depth == REMOVE_DEPTH_MAX) {
        AUTO_FREE char *raised =
            xformat(".raised-%ju-%jd", (uintmax_t)status.st_ino, (intmax_t)clock_ns());
        return renameat(dir, name, top, raised);
    }
    for (;;) {
        AUTO_STRV struct strv names = {0};

        if (list_dir(fd, "", &names) < 0)
            return -1;
        STRV_FOREACH (child, &names)
            if (remove_entry(fd, child, depth ? top : fd, depth + 1) < 0)
                return -1;
        if (unlinkat(dir, name, AT_REMOVEDIR) == 0)
            return 0;
        if (errno != ENOTEMPTY || !names.count)
            return -1;
    }
}

int remove_tree(int dir, const char *name)
{
    return remove_entry(dir, name, -1, 0);
}

struct fd_path fd_path(int fd)
{
    struct fd_path path;

    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

void close_all_but(const int *keep, size_t count)
{
    for (unsigned from = 0;;) {
        unsigned next = ~0U;

        for (size_t i = 0; i < count; i++)
            if (keep[i] >= (int)from && (unsigned)keep[i] < next)
                next = (unsigned)keep[i];
        if (next == ~0U) {
            closefrom((int)from); /* unlike close_range, it cannot fail and leave them open */
            return;
        }
        if (next > from)
            close_range(from, next - 1, 0);
        from = next + 1;
    }
}

int strings_file(const void *head, size_t size, char *const first[], char *const second[])
{
    AUTO_BUFFER struct buffer all = {0};

    buffer_add(&all, head, size);
    for (; *first; first++)
        buffer_add(&all, *first, strlen(*first) + 1);
    for (; *second; second++)
        buffer_add(&all, *second, strlen(*second) + 1);
    return memory_file(all.data, buffer_length(&all));
}

int strings_read(int fd, size_t limit, void *head, size_t size, struct strv *words)
{
    AUTO_FREE char *data = NULL;
    size_t length;

    if (read_all(fd, limit, &data, &length) < 0)
        return -1;
    errno = EBADMSG;
    if (length < size)
        return -1;
    memcpy(head, data, size);
    for (size_t at = size; at < length; at += strlen(data + at) + 1)
        strv_add(words, data + at);
    return 0;
}
