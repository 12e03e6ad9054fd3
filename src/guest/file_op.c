/*
 * Everything here uses plain paths: a link that the box has made leads only to what the box may
 * have.
 */
#include "guest/file_op.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"
#include "lib/proto/copy_stream.h"
#include "lib/proto/interpreter.h"

#include <ftw.h>
#include <signal.h>
#include <sys/xattr.h>

enum { OPEN_FOLDERS_MAX = 32 };

char *file_op_path(const char *path)
{
    AUTO_FREE char *here = getcwd(NULL, 0);

    if (*path == '~' && (!path[1] || path[1] == '/'))
        return path_absolute(getenv("HOME") ?: "/", path + strspn(path + 1, "/") + 1);
    return path_absolute(here ?: "/", path);
}

static int write_entry_of(const char *path, const char *unused __attribute__((unused)))
{
    struct stat status;

    return lstat(path, &status) < 0 ? fail_errno("%s", path)
                                    : entry_describe(STDOUT_FILENO, path, path, &status, 0);
}

/* What cannot be read further down is left out, as it may just have gone. */
static int list_one(FTS *tree, FTSENT *file, void *depth)
{
    if (!file->fts_level) {
        errno = file->fts_errno ?: ENOTDIR;
        return file->fts_info == FTS_D ? 0 : fail_errno("%s", file->fts_path);
    }
    if (file->fts_level >= *(long *)depth)
        fts_set(tree, file, FTS_SKIP);
    if (file->fts_errno)
        return 0;
    return entry_describe(STDOUT_FILENO, file->fts_path, file->fts_path, file->fts_statp, 0);
}

static int list(const char *path, const char *depth)
{
    return walk_paths(path, list_one, &(long){strtol(depth, NULL, 10)});
}

/* A pipe or a device might never end. */
static int open_plain(const char *path, int flags)
{
    AUTO_FD int fd = open(path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    return S_ISREG(status.st_mode) ? take_fd(&fd) : -1;
}

static int send_file(const char *path, const char *unused __attribute__((unused)))
{
    AUTO_FD int fd = open_plain(path, O_RDONLY);

    if (fd < 0 && errno == EINVAL)
        return fail("%s is a pipe or a device, not a file", path);
    return fd < 0 || copy_bytes(fd, STDOUT_FILENO, UINT64_MAX) < 0 ? fail_errno("%s", path) : 0;
}

static int make_parents(const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        AUTO_FREE char *folder = xstrndup(path, (size_t)(slash - path));

        if (access(folder, F_OK) < 0 && mkdir(folder, 0777) < 0 && errno != EEXIST)
            return fail_errno("%s", folder);
    }
    return 0;
}

static int replace_metadata(int fd, const char *lines)
{
    static char names[XATTR_LIST_MAX];
    AUTO_FREE char *copy = xstrdup(lines);
    ssize_t size = flistxattr(fd, names, sizeof names);

    for (const char *name = names; size > 0 && name < names + size; name += strlen(name) + 1)
        if (text_after(name, METADATA_XATTR) && fremovexattr(fd, name) < 0)
            return -1;
    for (char *rest = copy, *value; (value = strsep(&rest, "\n"));) {
        AUTO_FREE char *name = xformat(METADATA_XATTR "%s", strsep(&value, "="));

        if (value && fsetxattr(fd, name, value, strlen(value), 0) < 0)
            return -1;
    }
    return 0;
}

/* The metadata comes first, so that a file system without any leaves the file as it was. */
static int open_to_replace(const char *path, const char *metadata)
{
    AUTO_FD int fd = open_plain(path, O_WRONLY | O_CREAT | O_EXCL);
    bool is_new = fd >= 0;

    if (!is_new)
        fd = open_plain(path, O_WRONLY | O_CREAT);
    if (fd >= 0 && replace_metadata(fd, metadata) < 0) {
        int reason = errno;

        if (is_new)
            unlink(path);
        errno = reason;
        return fail_errno("cannot store metadata with %s", path);
    }
    return fd < 0 || (!is_new && ftruncate(fd, 0) < 0) ? fail_errno("%s", path) : take_fd(&fd);
}

static int receive_file(const char *path, const char *metadata)
{
    errno = EISDIR;
    if (!*path_name(path))
        return fail_errno("%s", path);
    if (make_parents(path) < 0)
        return -1;

    AUTO_FD int fd = open_to_replace(path, metadata);
    if (fd < 0)
        return -1;
    return copy_bytes(STDIN_FILENO, fd, UINT64_MAX) < 0 ? fail_errno("%s", path)
                                                        : write_entry_of(path, NULL);
}

static int make_folder(const char *path, const char *unused)
{
    if (make_parents(path) < 0)
        return -1;
    return mkdir(path, 0777) < 0 ? fail_errno("%s", path) : write_entry_of(path, unused);
}

/* A box has many file systems where a machine has one, and mv knows how to cross them. */
static int move_across(const char *from, const char *to)
{
    char *const argv[] = {(char *)"mv", (char *)"-fT", (char *)from, (char *)to, NULL};
    int status = spawn_run(&(struct spawn){argv, .searches_path = true, .fds = FDS_STANDARD});

    errno = EXDEV;
    return status ? -1 : 0;
}

static int move(const char *path, const char *named)
{
    AUTO_FREE char *to = file_op_path(named);

    if (lstat(path, &(struct stat){0}) < 0)
        return fail_errno("%s", path);
    if (make_parents(to) < 0)
        return -1;
    if (rename(path, to) == 0)
        return write_entry_of(to, NULL);
    if (errno != EXDEV || move_across(path, to) < 0)
        return fail_errno("cannot move %s to %s", path, to);
    return write_entry_of(to, NULL);
}

static int remove_one(const char *path, const struct stat *status __attribute__((unused)),
                      int kind __attribute__((unused)), struct FTW *place __attribute__((unused)))
{
    return remove(path);
}

static int remove_all(const char *path, const char *unused __attribute__((unused)))
{
    return nftw(path, remove_one, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS) < 0
               ? fail_errno("cannot remove %s", path)
               : 0;
}

static int pack(const char *path, const char *unused __attribute__((unused)))
{
    return copy_stream_pack(path, STDOUT_FILENO);
}

static int unpack(const char *path, const char *name)
{
    AUTO_FREE char *chosen = NULL;

    if (make_parents(path) < 0)
        return -1;

    AUTO_FD int dir = copy_stream_place(path, name, &chosen);
    if (dir >= 0 && copy_stream_unpack(STDIN_FILENO, dir, chosen, NULL) < 0)
        return fail_context("cannot copy to %s", path);
    return dir < 0 ? -1 : 0;
}

int file_op_main(char *const argv[])
{
    static const struct {
        const char *verb;
        int (*run)(const char *path, const char *more);
    } operations[] = {
        {"stat", write_entry_of}, {"list", list},         {"read", send_file},
        {"write", receive_file},  {"mkdir", make_folder}, {"move", move},
        {"remove", remove_all},   {"pack", pack},         {"watch", file_watch},
        {"unpack", unpack},
    };
    size_t i = 0;

    if (text_is(*argv, INTERPRETER_OP))
        return interpreter_op();
    while (i < COUNT(operations) && !text_is(operations[i].verb, *argv))
        i++;
    if (i == COUNT(operations) || !argv[1])
        return EINVAL;
    signal(SIGXFSZ, SIG_IGN); /* so that the limit on a file's size has an errno */

    AUTO_FREE char *clean = file_op_path(argv[1]);
    /* Where a file is to go, a last slash names a folder. */
    bool is_folder =
        (operations[i].run == unpack || operations[i].run == receive_file) && !*path_name(argv[1]);
    AUTO_FREE char *path = xformat("%s%s", clean, is_folder ? "/" : "");
    if (operations[i].run(path, argv[2] ?: "") == 0)
        return 0;

    int reason = errno ?: EIO;
    fprintf(stderr, "%s\n", error_text());
    return reason;
}
