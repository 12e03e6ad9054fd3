#include "box/streams.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"

#include <limits.h>
#include <sys/mount.h>
#include <sys/pidfd.h>

static bool is_changeable_input(const struct stat *file, bool from_root)
{
    if (!S_ISREG(file->st_mode) || !file->st_nlink ||
        (fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) != O_RDONLY)
        return false;
    if (from_root)
        return file->st_mode & S_IWOTH;
    return file->st_uid == geteuid() || access(fd_path(STDIN_FILENO).text, W_OK) == 0;
}

int streams_open(struct streams *streams, bool from_root, bool relay_files)
{
    struct stat files[3];

    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fstat(fd, &files[fd]) < 0 ||
            (fd && relay_files && S_ISREG(files[fd].st_mode) && pipes_add(&streams->pipes, fd) < 0))
            return fail_errno("cannot pass %s to the box", stream_name(fd));
        if (S_ISDIR(files[fd].st_mode))
            return fail("%s is a folder, and passing it would give access outside the box; grant "
                        "it with --read",
                        stream_name(fd));

        /* Only someone who holds such a pipe can name it, so its mode protects nothing. */
        int given = streams->pipes.ends[fd] >= 0 ? streams->pipes.ends[fd] : fd;
        if (from_root && is_unnamed_pipe(given))
            fchmod(given, 0666);
    }
    streams->protects_input = is_changeable_input(&files[STDIN_FILENO], from_root);
    return 0;
}

/*
 * A descriptor that is open for reading still lets its owner change the file's mode and times, and
 * before Landlock 3 truncate it. So the box gets the same file through a read-only mount.
 */
int streams_protect_input(const struct streams *streams)
{
    char path[PATH_MAX] = "";
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    struct stat given, found;

    if (!streams->protects_input)
        return 0;

    AUTO_FD int tree = readlink(fd_path(STDIN_FILENO).text, path, sizeof path - 1) < 0
                           ? -1
                           : open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    AUTO_FD int fd = -1;
    if (tree < 0 || fstat(STDIN_FILENO, &given) < 0 || fstat(tree, &found) < 0 ||
        given.st_dev != found.st_dev || given.st_ino != found.st_ino ||
        mount_setattr(tree, "", AT_EMPTY_PATH, &read_only, sizeof read_only) < 0 ||
        (fd = open(fd_path(tree).text, O_RDONLY | O_CLOEXEC)) < 0 ||
        lseek(fd, lseek(STDIN_FILENO, 0, SEEK_CUR), SEEK_SET) < 0 || dup2(fd, STDIN_FILENO) < 0)
        return fail("cannot give the box %s as a read-only stdin; pipe it in with cat", path);
    return 0;
}

int streams_enter(const struct streams *streams, const struct landlock *rules)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (streams->pipes.ends[fd] >= 0 && dup2(streams->pipes.ends[fd], fd) < 0)
            return fail_errno("cannot pass %s to the box", stream_name(fd));

        int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
        /* EBADFD: a pipe or a socket, which Landlock does not govern. */
        if (landlock_allow(rules, fd, mode == O_RDONLY ? LANDLOCK_READ : LANDLOCK_WRITE) < 0 &&
            errno != EBADFD)
            return fail_errno("cannot pass %s to the box", stream_name(fd));
    }
    return 0;
}

void streams_hand_over(struct streams *streams, int box_pidfd)
{
    AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    if (streams->protects_input) {
        streams->input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
        streams->boxed_input = pidfd_getfd(box_pidfd, STDIN_FILENO, 0);
    }
    for (int fd = 0; fd < STDERR_FILENO; fd++)
        if (streams->pipes.ends[fd] < 0 && !isatty(fd))
            dup2(null, fd);
    pipes_hand_over(&streams->pipes);
}

void streams_finish(struct streams *streams)
{
    /* Whoever reads the file next goes on from where the command stopped. */
    if (streams->boxed_input >= 0)
        lseek(streams->input, lseek(streams->boxed_input, 0, SEEK_CUR), SEEK_SET);
    fd_close(&streams->boxed_input);
    fd_close(&streams->input);
    pipes_finish(&streams->pipes);
}
