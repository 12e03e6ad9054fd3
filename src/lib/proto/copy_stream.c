#include "lib/proto/copy_stream.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/proto/file_entry.h"

#include <sys/param.h>

enum { PIECE = 64 << 10, PERMISSIONS = 0777 };

int copy_bytes(int from, int to, uint64_t length)
{
    static char piece[PIECE];

    for (uint64_t done = 0; done < length;) {
        ssize_t got = read(from, piece, MIN(length - done, sizeof piece));

        if (got == 0) {
            errno = EPIPE;
            return length == UINT64_MAX ? 0 : -1;
        }
        if (got < 0 || write_all(to, piece, (size_t)got) < 0)
            return -1;
        done += (uint64_t)got;
    }
    return 0;
}

static int by_name(const FTSENT **left, const FTSENT **right)
{
    return strcmp((*left)->fts_name, (*right)->fts_name);
}

int walk_paths(const char *path, int (*visit)(FTS *tree, FTSENT *file, void *context),
               void *context)
{
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
                         by_name);
    int result = tree ? 0 : fail_errno("%s", path);

    for (FTSENT *file; result == 0 && (file = fts_read(tree));)
        if (file->fts_info != FTS_DP)
            result = visit(tree, file, context);

    int reason = errno;
    if (tree)
        fts_close(tree);
    errno = reason;
    return result;
}

struct packing {
    const char *top;
    int out;
    size_t unreadable;
};

static int pack_one(FTS *tree __attribute__((unused)), FTSENT *file, void *context)
{
    struct packing *packing = context;
    const char *name = file->fts_path + strlen(packing->top), *path = file->fts_path;
    const struct stat *status = file->fts_statp;
    AUTO_FD int fd = -1;

    if ((errno = file->fts_info == FTS_SLNONE && !file->fts_level ? ENOENT : file->fts_errno) ||
        (file->fts_info == FTS_F && (fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) < 0)) {
        if (!file->fts_level)
            return fail_errno("%s", path);
        say_problem("left out %s: %s", path, strerror(errno));
        packing->unreadable++;
        return 0;
    }
    if (file->fts_info == FTS_DEFAULT) {
        errno = EINVAL;
        if (!file->fts_level)
            return fail("%s is not a file, folder or link", path);
        say_problem("left out %s, which is not a file, folder or link", path);
        return 0;
    }
    if (entry_write(packing->out, name + (*name == '/'), path, status, 0) < 0)
        return -1;
    if (fd >= 0 && copy_bytes(fd, packing->out, (uint64_t)status->st_size) < 0)
        return errno == EPIPE ? fail("%s could not be sent completely; it may have shrunk", path)
                              : fail_errno("%s", path);
    return 0;
}

int copy_stream_pack(const char *path, int out)
{
    struct packing packing = {path, out};

    if (walk_paths(path, pack_one, &packing) < 0 ||
        entry_write(out, "", "", &(struct stat){0}, 0) < 0)
        return -1;
    errno = EACCES;
    return packing.unreadable
               ? fail("copied everything except %zu that could not be read", packing.unreadable)
               : 0;
}

int copy_stream_place(const char *path, const char *name, char **chosen)
{
    AUTO_FREE char *parent = path_parent(path);
    int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool is_into = dir >= 0 || !*path_name(path);

    *chosen = xstrdup(is_into ? name : path_name(path));
    if (!is_into)
        dir = open(*parent ? parent : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 ? fail_errno("%s", is_into ? path : parent) : dir;
}

/* A part at a time, since gVisor has no openat2. Leaves `name` at the last part. */
static int open_parent(int top, char *path, const char **name)
{
    AUTO_FD int dir = fcntl(top, F_DUPFD_CLOEXEC, 0);

    for (char *part; dir >= 0 && (part = strsep(&path, "/"));) {
        AUTO_FD int above = take_fd(&dir);

        errno = EBADMSG;
        if (!*part || text_is(part, ".."))
            return -1;
        *name = part;
        dir = path ? openat(above, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                   : take_fd(&above);
    }
    return take_fd(&dir);
}

static int make_folder(int dir, const char *name, mode_t mode)
{
    struct stat status;

    if (mkdirat(dir, name, mode | S_IRWXU) == 0)
        return 0;
    if (errno != EEXIST || fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    errno = ENOTDIR;
    return S_ISDIR(status.st_mode) ? 0 : -1;
}

/*
 * The file is written under a temporary name, so that a copy that is cut short destroys no existing
 * file.
 */
static int make_file(int in, int dir, const char *path, const struct entry *entry,
                     copy_stream_guard *keeps_old)
{
    const char *name = path_name(path);
    AUTO_FREE char *temporary = xformat(".motte-%d", getpid());
    AUTO_FD int fd = -1;
    mode_t mode = entry->head.mode;
    struct stat old;
    bool replaces = fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode);

    errno = EBADMSG;
    if (S_ISLNK(mode) ? symlinkat(entry->target, dir, temporary) < 0
                      : !S_ISREG(mode) || entry->head.size > INT64_MAX ||
                            (fd = openat(dir, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                         (replaces ? old.st_mode : mode) & PERMISSIONS)) < 0)
        return -1;
    if ((fd < 0 || copy_bytes(in, fd, entry->head.size) == 0) &&
        (replaces && keeps_old && keeps_old(dir, path, temporary)
             ? unlinkat(dir, temporary, 0)
             : renameat(dir, temporary, dir, name)) == 0)
        return 0;

    int reason = errno;
    unlinkat(dir, temporary, 0);
    errno = reason;
    return -1;
}

int copy_stream_unpack(int in, int dir, const char *name, copy_stream_guard *keeps_old)
{
    static struct entry entry;

    while (entry_read(in, &entry) == 0) {
        if (!entry.head.mode)
            return 0;

        AUTO_FREE char *path = xformat("%s%s%s", name, *entry.path ? "/" : "", entry.path);
        AUTO_FREE char *parts = xstrdup(path);
        const char *last = "";
        AUTO_FD int parent = open_parent(dir, parts, &last);
        if (parent < 0 ||
            (S_ISDIR(entry.head.mode) ? make_folder(parent, last, entry.head.mode & PERMISSIONS)
                                      : make_file(in, parent, path, &entry, keeps_old)) < 0)
            return errno == EPIPE ? fail("the copy was interrupted") : fail_errno("%s", path);
    }
    return -1;
}
