#include "box/streams.h"

#include "base/error.h"
#include "base/fs.h"
#include "base/say.h"

#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/vfs.h>

static const char *const names[] = {"stdin", "stdout", "stderr"};

static bool is_unnamed_pipe(int fd)
{
    struct statfs system;

    return fstatfs(fd, &system) == 0 && system.f_type == PIPEFS_MAGIC;
}

static int add_stand_in(struct streams *streams, int fd, const struct stat *files)
{
    int ends[2];

    /* After 2>&1 the two share one pipe, which keeps their order. */
    if (fd == STDERR_FILENO && streams->stand_ins[STDOUT_FILENO] >= 0 &&
        files[1].st_dev == files[2].st_dev && files[1].st_ino == files[2].st_ino) {
        streams->stand_ins[fd] = fcntl(streams->stand_ins[STDOUT_FILENO], F_DUPFD_CLOEXEC, 0);
        return streams->stand_ins[fd] < 0 ? -1 : 0;
    }
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    streams->stand_ins[fd] = ends[1];
    streams->relays[fd - 1].from = ends[0];
    return fcntl(ends[0], F_SETFL, O_NONBLOCK);
}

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
        if (fstat(fd, &files[fd]) < 0 || (fd && relay_files && S_ISREG(files[fd].st_mode) &&
                                          add_stand_in(streams, fd, files) < 0))
            return fail_errno("cannot pass %s to the box", names[fd]);
        if (S_ISDIR(files[fd].st_mode))
            return fail("%s is a folder, which would lead out of the box; grant it with --read",
                        names[fd]);

        /* Only someone who holds such a pipe can name it, so its mode protects nothing. */
        int given = streams->stand_ins[fd] >= 0 ? streams->stand_ins[fd] : fd;
        if (from_root && is_unnamed_pipe(given))
            fchmod(given, 0666);
    }
    streams->guards_input = is_changeable_input(&files[STDIN_FILENO], from_root);
    return 0;
}

/*
 * A descriptor that is open for reading still lets its owner change the file's mode and times, and
 * before Landlock 3 truncate it. So the box gets the same file through a read-only mount.
 */
int streams_guard_input(const struct streams *streams)
{
    char path[PATH_MAX] = "";
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    struct stat given, found;

    if (!streams->guards_input)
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
        if (streams->stand_ins[fd] >= 0 && dup2(streams->stand_ins[fd], fd) < 0)
            return fail_errno("cannot pass %s to the box", names[fd]);

        int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
        /* EBADFD: a pipe or a socket, which Landlock does not govern. */
        if (landlock_allow(rules, fd, mode == O_RDONLY ? LANDLOCK_READ : LANDLOCK_WRITE) < 0 &&
            errno != EBADFD)
            return fail_errno("cannot pass %s to the box", names[fd]);
    }
    return 0;
}

void streams_hand_over(struct streams *streams, int box_pidfd)
{
    AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    if (streams->guards_input) {
        streams->input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
        streams->boxed_input = pidfd_getfd(box_pidfd, STDIN_FILENO, 0);
    }
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fd != STDERR_FILENO && streams->stand_ins[fd] < 0 && !isatty(fd))
            dup2(null, fd);
        fd_close(&streams->stand_ins[fd]);
    }
}

void streams_waits(const struct streams *streams, struct pollfd *waits)
{
    for (size_t i = 0; i < STREAM_WAITS; i++)
        waits[i] = relay_wait(&streams->relays[i]);
}

/* On a failed write the pipe is closed, so that the program learns of it too. */
static bool move_some(struct relay *relay)
{
    ssize_t got = relay_fill(relay);

    if (got < 0 && errno == EAGAIN)
        return false;
    if (got > 0 && relay_flush(relay, true) == 0)
        return true;
    if (got > 0)
        say_problem("cannot write the box's %s: %s", names[relay->to], strerror(errno));
    fd_close(&relay->from);
    return false;
}

void streams_relay(struct streams *streams, const struct pollfd *waits)
{
    for (size_t i = 0; i < STREAM_WAITS; i++)
        if (waits[i].revents)
            move_some(&streams->relays[i]);
}

void streams_finish(struct streams *streams)
{
    /* Whoever reads the file next goes on from where the command stopped. */
    if (streams->boxed_input >= 0)
        lseek(streams->input, lseek(streams->boxed_input, 0, SEEK_CUR), SEEK_SET);
    fd_close(&streams->boxed_input);
    fd_close(&streams->input);
    for (size_t i = 0; i < STREAM_WAITS; i++) {
        while (streams->relays[i].from >= 0 && move_some(&streams->relays[i]))
            continue;
        fd_close(&streams->relays[i].from);
    }
}
