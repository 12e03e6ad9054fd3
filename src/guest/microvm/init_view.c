/*
 * The view: the container's files in a guest whose memory can be saved. QEMU cannot save a guest
 * that has a 9p share mounted, since it would lose the files that the share has open. So only this
 * process uses the share, and serves it to the guest's kernel, read-only, by FUSE. It knows each
 * file by its path, and so can unmount the share at any time, and mount another run's in its place.
 */
#include "guest/microvm/init.h"
#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/os/channel.h"
#include "lib/os/spawn.h"

#include <dirent.h>
#include <linux/fuse.h>
#include <poll.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/uio.h>

#define SHARE "/" TAG_FIXED

enum { VALID_S = 1 << 30, READ_BYTES = 128 << 10, FILES_MAX = 1 << 20, DRAIN_MS = 10 };

enum view_request { VIEW_DETACH = 1, VIEW_ATTACH, VIEW_ATTACH_OTHER };

/* None is ever forgotten. There are no more than the share has files. */
struct view_node {
    char *path; /* beneath SHARE, with that in front */
    uint64_t id;
    struct stat status;
    int fd; /* opened when it is first read, or -1 */
    unsigned opens;
    struct buffer listing; /* while a folder is open */
};

static struct {
    struct view_node **items; /* by their ids, which start at 1 */
    size_t count;
    void *by_path;
} nodes;

static int device = -1, control = -1;

static int by_path(const void *left, const void *right)
{
    return strcmp(((const struct view_node *)left)->path, ((const struct view_node *)right)->path);
}

/* Takes `path`. Returns NULL, with errno, if there is no such file. */
static struct view_node *find_node(char *path)
{
    AUTO_FREE char *taken = path;
    struct view_node wanted = {taken, nodes.count + 1, .fd = -1};
    struct view_node **known = tfind(&wanted, &nodes.by_path, by_path);

    if (known)
        return *known;
    if (lstat(taken, &wanted.status) < 0)
        return NULL;

    struct view_node *node = memcpy(xalloc(sizeof wanted), &wanted, sizeof wanted);
    node->path = take(&taken);
    nodes.items = xgrow(nodes.items, nodes.count, sizeof(struct view_node *));
    nodes.items[nodes.count++] = node;
    allocated(tsearch(node, &nodes.by_path, by_path));
    return node;
}

/* Requests */

/* `code` is 0, a negative errno, or with no `unique` the kind of a notification. */
static int send_to_kernel(uint64_t unique, int code, const void *data, size_t size)
{
    struct fuse_out_header head = {(uint32_t)(sizeof head + size), code, unique};
    struct iovec parts[] = {{&head, sizeof head}, {(void *)data, size}};

    /* With ENOENT, the kernel has given up the request or forgotten the file. */
    return writev(device, parts, COUNT(parts)) < 0 && errno != ENOENT
               ? fail_errno("cannot serve the box's files")
               : 0;
}

static struct fuse_attr describe(const struct view_node *node)
{
    const struct stat *status = &node->status;

    return (struct fuse_attr){.ino = node->id,
                              .size = (uint64_t)status->st_size,
                              .blocks = (uint64_t)status->st_blocks,
                              .atime = (uint64_t)status->st_atim.tv_sec,
                              .mtime = (uint64_t)status->st_mtim.tv_sec,
                              .ctime = (uint64_t)status->st_ctim.tv_sec,
                              .mtimensec = (uint32_t)status->st_mtim.tv_nsec,
                              .mode = status->st_mode,
                              .nlink = S_ISDIR(status->st_mode) ? (uint32_t)status->st_nlink : 1,
                              .uid = status->st_uid,
                              .gid = status->st_gid};
}

static int look_up(uint64_t unique, const struct view_node *folder, const char *name)
{
    const struct view_node *node = find_node(path_join(folder->path, name));
    struct fuse_entry_out entry = {.entry_valid = VALID_S, .attr_valid = VALID_S};

    if (!node && errno != ENOENT)
        return -1;
    if (node) {
        entry.nodeid = node->id;
        entry.attr = describe(node);
    }
    return send_to_kernel(unique, 0, &entry, sizeof entry);
}

static int list_folder(struct view_node *node)
{
    DIR *folder = opendir(node->path);

    if (!folder)
        return -1;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        size_t length = strlen(entry->d_name), size = FUSE_DIRENT_ALIGN(FUSE_NAME_OFFSET + length);
        struct fuse_dirent head = {UINT32_MAX, buffer_length(&node->listing) + size,
                                   (uint32_t)length, entry->d_type};

        buffer_add(&node->listing, &head, FUSE_NAME_OFFSET);
        buffer_add(&node->listing, entry->d_name, length);
        buffer_add(&node->listing, &(uint64_t){0}, size - FUSE_NAME_OFFSET - length);
    }
    return closedir(folder);
}

/* The kernel passes over an entry that is cut short, and asks again from there. */
static int read_node(uint64_t unique, struct view_node *node, const struct fuse_read_in *wanted)
{
    static char bytes[READ_BYTES];
    size_t size = MIN(wanted->size, sizeof bytes);

    if (S_ISDIR(node->status.st_mode)) {
        if (!buffer_length(&node->listing) && list_folder(node) < 0)
            return -1;

        struct span all = buffer_span(&node->listing);
        size_t start = MIN(wanted->offset, all.length);
        return send_to_kernel(unique, 0, all.data + start, MIN(size, all.length - start));
    }
    /* The guest's kernel caches the view, and need not cache the share too. */
    if (node->fd < 0 &&
        (node->fd = open(node->path, O_RDONLY | O_DIRECT | O_NOFOLLOW | O_CLOEXEC)) < 0)
        return -1;

    ssize_t got = pread(node->fd, bytes, size, (off_t)wanted->offset);
    return got < 0 ? -1 : send_to_kernel(unique, 0, bytes, (size_t)got);
}

static int read_target(uint64_t unique, const struct view_node *node)
{
    char target[PATH_MAX];
    ssize_t length = readlink(node->path, target, sizeof target);

    return length < 0 ? -1 : send_to_kernel(unique, 0, target, (size_t)length);
}

/* Returns -1 with errno for the caller to send. */
static int serve(const struct fuse_in_header *head, const void *body)
{
    struct view_node *node =
        nodes.items[head->nodeid && head->nodeid <= nodes.count ? head->nodeid - 1 : 0];

    switch (head->opcode) {
    case FUSE_INIT:
        return send_to_kernel(head->unique, 0,
                              &(struct fuse_init_out){FUSE_KERNEL_VERSION, 31, READ_BYTES,
                                                      FUSE_ASYNC_READ | FUSE_PARALLEL_DIROPS},
                              sizeof(struct fuse_init_out));
    case FUSE_LOOKUP:
        return look_up(head->unique, node, body);
    case FUSE_GETATTR:
        return send_to_kernel(head->unique, 0,
                              &(struct fuse_attr_out){VALID_S, .attr = describe(node)},
                              sizeof(struct fuse_attr_out));
    case FUSE_READLINK:
        return read_target(head->unique, node);
    case FUSE_OPEN:
    case FUSE_OPENDIR:
        node->opens++;
        return send_to_kernel(
            head->unique, 0,
            &(struct fuse_open_out){.open_flags = FOPEN_KEEP_CACHE | FOPEN_CACHE_DIR},
            sizeof(struct fuse_open_out));
    case FUSE_READ:
    case FUSE_READDIR:
        return read_node(head->unique, node, body);
    case FUSE_RELEASE:
    case FUSE_RELEASEDIR:
        if (--node->opens == 0) {
            fd_close(&node->fd);
            buffer_free(&node->listing);
        }
        return send_to_kernel(head->unique, 0, NULL, 0);
    case FUSE_STATFS:
        return send_to_kernel(head->unique, 0,
                              &(struct fuse_statfs_out){{.bsize = 4096, .namelen = NAME_MAX}},
                              sizeof(struct fuse_statfs_out));
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
        return 0;
    default:
        errno = head->opcode == FUSE_IOCTL ? ENOTTY : ENOSYS;
        return -1;
    }
}

static void serve_next(void)
{
    static struct {
        struct fuse_in_header head;
        char body[2 * FUSE_MIN_READ_BUFFER];
    } request;

    if (read(device, &request, sizeof request) > 0 && serve(&request.head, request.body) < 0)
        send_to_kernel(request.head.unique, -errno, NULL, 0);
}

/* The share */

static int attach(void)
{
    return root_mount_share(true, MS_RDONLY) < 0 ? fail_errno("cannot mount the box's files") : 0;
}

static int detach(void)
{
    while (poll(&(struct pollfd){device, POLLIN}, 1, DRAIN_MS) > 0)
        serve_next();
    FOREACH (node, &nodes)
        fd_close(&(*node)->fd);
    return umount(SHARE) < 0 ? fail_errno("cannot unmount the box's files") : 0;
}

/*
 * Each run has its own certificates and settings, which programs read whole. But one that has part
 * of a program or a library in memory cannot go on with the rest of another.
 */
static int follow_change(struct view_node *node)
{
    const char *path = node->path + strlen(SHARE);
    struct stat now = {.st_mode = node->status.st_mode};

    lstat(node->path, &now);
    if (now.st_size == node->status.st_size && now.st_mtim.tv_sec == node->status.st_mtim.tv_sec &&
        now.st_mtim.tv_nsec == node->status.st_mtim.tv_nsec)
        return 0;
    if (node->opens && S_ISREG(node->status.st_mode) && !path_within(path, "/etc") &&
        !path_within(path, "/.motte"))
        return fail(
            "its saved processes were using %s, which has changed; start it with --no-memory",
            path);
    if ((now.st_mode & S_IFMT) == (node->status.st_mode & S_IFMT))
        node->status = now;
    return send_to_kernel(0, FUSE_NOTIFY_INVAL_INODE,
                          &(struct fuse_notify_inval_inode_out){node->id},
                          sizeof(struct fuse_notify_inval_inode_out));
}

static int obey(enum view_request request)
{
    if (request == VIEW_DETACH)
        return detach();
    if (attach() < 0)
        return -1;
    for (size_t i = 0; request == VIEW_ATTACH_OTHER && i < nodes.count; i++)
        if (follow_change(nodes.items[i]) < 0)
            return -1;
    return 0;
}

static int view_main(void *context)
{
    struct pollfd waits[] = {{*(int *)context, POLLIN}, {device, POLLIN}};
    struct message message;

    setrlimit(RLIMIT_NOFILE, &(struct rlimit){FILES_MAX, FILES_MAX});
    while (poll(waits, COUNT(waits), -1) > 0) {
        if (waits[1].revents)
            serve_next();
        if (!waits[0].revents)
            continue;
        if (channel_receive(waits[0].fd, &message, NULL) <= 0)
            break;
        message.value = obey((enum view_request)message.type);
        waits[1].fd = message.type == VIEW_DETACH && message.value == 0 ? -1 : device;
        snprintf(message.text, sizeof message.text, "%s", message.value ? error_text() : "");
        channel_send(waits[0].fd, &message, NULL, 0);
    }
    return -1;
}

/* The guest agent's side */

int view_start(void)
{
    AUTO_FD int far_end = -1;

    if (attach() < 0)
        return -1;
    if (!find_node(xstrdup(SHARE)) || mkdir(VIEW, 0) < 0 || channel_pair(&control, &far_end) < 0 ||
        (device = open("/dev/fuse", O_RDWR | O_NONBLOCK | O_CLOEXEC)) < 0)
        return fail_errno("cannot serve the box's files");

    AUTO_FREE char *options = xformat(
        "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions", device);
    if (mount("motte", VIEW, "fuse", MS_RDONLY | MS_NOSUID | MS_NODEV, options) < 0 ||
        write_setting(AT_FDCWD, "/proc/self/oom_score_adj", "-1000") < 0 ||
        spawn(&(struct spawn){.function = view_main,
                              .context = &far_end,
                              .keep = FDS(far_end, device),
                              .outlives_parent = true},
              NULL) < 0)
        return fail_errno("cannot serve the box's files");
    fd_close(&device);
    return 0;
}

static int ask_view(enum view_request request)
{
    struct message reply;

    if (channel_send_value(control, (int)request, 0) < 0 ||
        channel_receive(control, &reply, NULL) <= 0)
        return fail("the process that serves the box's files has gone");
    return reply.value < 0 ? fail("%s", reply.text) : 0;
}

int view_detach(void)
{
    return ask_view(VIEW_DETACH);
}

int view_attach(bool is_other_run)
{
    return ask_view(is_other_run ? VIEW_ATTACH_OTHER : VIEW_ATTACH);
}
