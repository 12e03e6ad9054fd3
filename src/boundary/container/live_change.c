#include "boundary/container/live_change.h"

#include "boundary/container/mounts.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/os/spawn.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

struct live_change {
    const struct container *container;
    struct listener *listener;
    const struct identity *identity;
    struct mount_plan *mounts;
    bool in_scratch;
    int mount_fd;
    const struct mount *mount;
    int (*make)(const struct live_change *change); /* returns a descriptor */
    int channel;
};

static int join(const struct live_change *change, int namespaces)
{
    return setns(change->container->pidfd, namespaces) < 0 ? fail_errno("cannot enter the box") : 0;
}

static int make_and_send(void *context)
{
    const struct live_change *change = context;
    int made = change->make(change);

    if (made < 0)
        guest_exit_with_error(change->channel);
    return channel_send(change->channel, &(struct message){.type = GUEST_READY}, &made, 1);
}

/* Calls `make` in a new process, and returns its descriptor. */
static int run_in_box(int (*make)(const struct live_change *change), struct live_change change)
{
    AUTO_FD int near = -1, far = -1;
    struct message message;
    int fds[MESSAGE_FDS_MAX];
    int paired = channel_pair(&near, &far);

    change.make = make;
    change.channel = far;

    struct spawn child = {.function = make_and_send, .context = &change, .keeps_all = true};
    pid_t pid = paired < 0 ? -1 : spawn(&child, NULL);
    if (pid < 0)
        return fail_errno("cannot start a process to change the box");
    fd_close(&far);

    int got = channel_receive(near, &message, fds);
    waitpid(pid, NULL, 0);
    return got > 0 && message.type == GUEST_READY
               ? fds[0]
               : fail("%s", got > 0 ? message.text : "the change to the box was interrupted");
}

static int make_listener(const struct live_change *change)
{
    if (join(change, CLONE_NEWUSER | CLONE_NEWNET) < 0)
        return -1;
    return listener_bind(change->listener) < 0
               ? fail_errno("cannot open port %u in the box",
                            socket_address_port(&change->listener->place))
               : change->listener->fd;
}

int live_open_listener(const struct container *container, struct listener *listener)
{
    return listener->fd = run_in_box(make_listener, (struct live_change){container, listener});
}

/* The root is read-only only as it is mounted. */
static int writable_copy(int root)
{
    AUTO_FD int copy = open_tree(root, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    struct mount_attr wanted = {.attr_clr = MOUNT_ATTR_RDONLY};

    if (copy < 0 || mount_setattr(copy, "", AT_EMPTY_PATH, &wanted, sizeof wanted) < 0)
        return -1;
    return take_fd(&copy);
}

/*
 * No link is followed, though a file may be mounted on one. A file that is made here stays after a
 * revocation, and is unreadable so as not to pass for an empty one.
 */
static int open_place(const struct live_change *change, const char *path, bool is_folder)
{
    const int *handles = change->container->handles;
    AUTO_FREE char *parent = path_parent(path + 1);
    AUTO_FD int copy = change->in_scratch ? -1 : writable_copy(handles[HANDLE_ROOT]);
    AUTO_FD int dir = make_beneath(change->in_scratch ? handles[HANDLE_ROOT] : copy, parent, 0755);
    const char *name = path_name(path);

    if (dir < 0 ||
        ((is_folder ? mkdirat(dir, name, 0755) : mknodat(dir, name, 0, 0)) < 0 && errno != EEXIST))
        return -1;
    return open_beneath(handles[HANDLE_ROOT], path + 1, O_PATH | (is_folder ? 0 : O_NOFOLLOW), 0);
}

/* An empty file, for the supervisor to fill. */
static int make_copy(const struct live_change *change, const struct mount *grant)
{
    AUTO_FREE char *parent = path_parent(grant->path + 1);
    AUTO_FD int dir = make_beneath(change->container->handles[HANDLE_ROOT], parent, 0755);
    AUTO_FD int file = open_beneath(dir, path_name(grant->path), O_RDONLY | O_CREAT | O_EXCL, 0600);

    if (file < 0 || fchmod(file, grant->mode) < 0)
        return fail_errno("cannot put %s in the box", grant->path);
    return take_fd(&file);
}

static int make_mount(const struct live_change *change)
{
    const struct mount *mount = change->mounts->items;
    bool from_root = change->identity->from_root;
    struct stat status;

    /*
     * As at the start, root opens the mount outside the box's user namespace, where it can id-map
     * it. Other users can do so only inside.
     */
    if ((from_root && mounts_open(change->mounts, change->identity) < 0) ||
        join(change, CLONE_NEWUSER) < 0)
        return -1;
    if (!from_root && unshare(CLONE_NEWNS) < 0)
        return fail_errno("cannot make a mount namespace");
    if ((!from_root && mounts_open(change->mounts, change->identity) < 0) ||
        join(change, CLONE_NEWNS) < 0 || identity_assume(change->identity) < 0)
        return -1;
    if (mount->is_copy)
        return make_copy(change, mount);

    AUTO_FD int place = fstat(mount->fd, &status) < 0
                            ? -1
                            : open_place(change, mount->path, S_ISDIR(status.st_mode));
    if (place < 0 ||
        move_mount(mount->fd, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return fail_errno("cannot put %s in the box", mount->path);
    return mount->fd;
}

int live_mount(const struct container *container, const struct identity *identity,
               struct mount_plan *mounts, bool in_scratch)
{
    return run_in_box(make_mount,
                      (struct live_change){container, NULL, identity, mounts, in_scratch});
}

/* By descriptor, since the box may have moved the folders above it. */
static int remove_mount(const struct live_change *change)
{
    AUTO_FD int own_fds = open("/proc/self/fd", O_PATH | O_CLOEXEC);

    if (join(change, CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return -1;
    if (fchdir(own_fds) < 0 || umount2(path_name(fd_path(change->mount_fd).text), MNT_DETACH) < 0)
        return fail_errno("cannot remove the mount from the box");
    return change->mount_fd;
}

int live_unmount(const struct container *container, int mount_fd)
{
    AUTO_FD int same =
        run_in_box(remove_mount, (struct live_change){container, .mount_fd = mount_fd});

    return same < 0 ? -1 : 0;
}

static int copy_out(const struct live_change *change)
{
    const struct mount *mount = change->mount;

    if (join(change, CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return -1;

    int copy = mounts_copy(change->container->handles[HANDLE_ROOT], mount->path, mount->writable);
    return copy < 0 ? fail_errno("cannot take %s from the agent's box", mount->path) : copy;
}

int live_share(const struct container *container, struct mount *mount)
{
    return mount->fd = run_in_box(copy_out, (struct live_change){container, .mount = mount});
}

static int clone_alone(const struct live_change *change)
{
    const char *path = change->mount->path;

    if (join(change, CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return -1;

    AUTO_FD int place =
        open_beneath(change->container->handles[HANDLE_ROOT], path + 1, O_PATH | O_DIRECTORY, 0);
    int copy = open_tree(place, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    return copy < 0 ? fail_errno("cannot open %s in the box", path) : copy;
}

int live_open_mount(const struct container *container, const struct mount *mount)
{
    return run_in_box(clone_alone, (struct live_change){container, .mount = mount});
}
