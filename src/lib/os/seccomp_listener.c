#include "lib/os/seccomp_listener.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/process_memory.h"

#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#define NOTIF_SET_FLAGS SECCOMP_IOW(4, uint64_t) /* since Linux 6.6 */
#define NOTIF_SYNC_WAKE_UP 1UL

/* Since Linux 6.13, and under other names than the kernel's, which newer headers define. */
struct thread_info {
    uint64_t mask, cgroup;
    uint32_t pid, tgid, parent, rest[9];
};
#define OPEN_THREAD O_EXCL
#define GET_THREAD_INFO _IOWR(0xFF, 11, struct thread_info)
#define GET_PID_NAMESPACE _IO(0xFF, 5)
#define GET_TGID_IN_NAMESPACE _IOR(0xB7, 9, int)

enum { WORDS_MAX = 4096, STATUS_MAX = 1 << 16 };

/*
 * The kernel names a folder from the top of its mount namespace; gVisor's file server is beneath.
 */
static const char *beneath_root(pid_t pid, const char *path)
{
    AUTO_FREE char *link = xformat("/proc/%d/root", pid);
    char root[PATH_MAX] = "";

    if (readlink(link, root, sizeof root - 1) <= 1 || !path_within(path, root))
        return path;
    return path[strlen(root)] ? path + strlen(root) : "/";
}

/* A path argument, made absolute in the box. As given, if its starting point cannot be read. */
static char *peek_path(struct process_memory *memory, int dir, uint64_t address)
{
    AUTO_FREE char *path = process_memory_read_text(memory, address, PATH_MAX);
    char base[PATH_MAX] = "";

    if (!path || *path == '/')
        return take(&path);

    AUTO_FREE char *link = dir == AT_FDCWD ? xformat("/proc/%d/cwd", memory->pid)
                                           : xformat("/proc/%d/fd/%d", memory->pid, dir);
    if (readlink(link, base, sizeof base - 1) < 0)
        return take(&path);
    return path_join(beneath_root(memory->pid, base), text_after(path, "./") ?: path);
}

static int open_in_box(int root, const char *path, int flags)
{
    return open_resolved(root, path, O_PATH | flags, 0, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

/*
 * A search of PATH tries many files that are not there. In doubt the answer is no: /proc/self, for
 * one, means nothing from here, and must not be a way to stay out of the record.
 */
static bool is_absent(int root, const char *path)
{
    if (*path != '/' || text_is(path, "/"))
        return false;

    AUTO_FREE char *parent = path_parent(path);
    AUTO_FD int dir = open_in_box(root, parent, 0);
    struct statfs system;
    struct stat status;

    if (dir < 0)
        return errno == ENOENT && is_absent(root, parent);
    return fstatfs(dir, &system) == 0 && system.f_type != PROC_SUPER_MAGIC && *path_name(path) &&
           fstatat(dir, path_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT;
}

/* By the caller's own root. Opening that is slow, so the box's goes first if it is the same. */
static bool is_absent_for(pid_t pid, int same_root, const char *path)
{
    AUTO_FD int file = same_root < 0 ? -1 : open_in_box(same_root, path, 0);

    if (file >= 0)
        return false;

    AUTO_FREE char *link = xformat("/proc/%d/root", pid);
    AUTO_FD int root = open(link, O_PATH | O_CLOEXEC);
    return root >= 0 && is_absent(root, path);
}

/* This takes a fraction of the time that /proc does. */
static bool ask_for_ids(pid_t pid, struct syscall *call)
{
    AUTO_FD int thread = (int)syscall(SYS_pidfd_open, pid, OPEN_THREAD);
    struct thread_info info = {0};

    if (thread < 0 || ioctl(thread, GET_THREAD_INFO, &info) < 0)
        return false;

    AUTO_FD int namespace = ioctl(thread, GET_PID_NAMESPACE, 0);
    pid_t inside = namespace < 0 ? -1 : ioctl(namespace, GET_TGID_IN_NAMESPACE, (long)pid);
    if (inside <= 0)
        return false;
    call->pid = inside;
    call->host_parent = (pid_t)info.parent;
    return true;
}

static void read_ids(pid_t pid, struct syscall *call)
{
    AUTO_FREE char *path = xformat("/proc/%d/status", pid), *status = NULL;
    char *line = read_file(AT_FDCWD, path, STATUS_MAX, &status, NULL) < 0
                     ? NULL
                     : strstr(status, "\nNStgid:\t");

    if (!line)
        return;
    call->host_parent = (pid_t)strtol(strchr(strstr(status, "\nPPid:\t") ?: line, '\t'), NULL, 10);
    *strchrnul(line + 1, '\n') = '\0';
    call->pid = (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
}

static void peek_argv(struct process_memory *memory, uint64_t array, struct syscall *call)
{
    struct process_memory pointers = {.pid = memory->pid, .address = 1};

    for (size_t room = PEEK_TEXT_MAX; array; array += sizeof(void *)) {
        uintptr_t address = 1;
        char *word = NULL;

        if (process_memory_read(&pointers, array, &address, sizeof address) && !address)
            return;
        call->truncated = !room || call->argv.count == WORDS_MAX;
        call->unreadable =
            !call->truncated && !(word = process_memory_read_text(memory, address, room));
        if (!word)
            return;
        room -= strlen(word);
        call->truncated = !room;
        strv_take(&call->argv, word);
    }
}

static void read_exec(struct process_memory *memory, int same_root, const struct seccomp_data *data,
                      struct syscall *call)
{
    bool at = data->nr == SYS_execveat;
    int dir = at ? (int)data->args[0] : AT_FDCWD;

    call->path = peek_path(memory, dir, data->args[at]);
    /* Only a path that was given whole: a folder that is held open may have no name any more. */
    AUTO_FREE char *given = process_memory_read_text(memory, data->args[at], 1);
    if (call->path && given && *given == '/' && is_absent_for(memory->pid, same_root, call->path))
        return;
    call->kind = SYSCALL_EXEC;
    if (!ask_for_ids(memory->pid, call))
        read_ids(memory->pid, call);
    peek_argv(memory, data->args[at + 1], call);
    call->unreadable |= !call->path;
}

static void note_folder(struct process_memory *memory, int root, int dir, uint64_t address,
                        struct syscall *call)
{
    AUTO_FREE char *path = peek_path(memory, dir, address);
    AUTO_FD int folder = path ? open_in_box(root, path, O_DIRECTORY | O_NOFOLLOW) : -1;
    char real[PATH_MAX] = "";

    if (folder >= 0 && readlink(fd_path(folder).text, real, sizeof real - 1) > 0) {
        call->kind = SYSCALL_RENAME;
        strv_add(&call->folders, real);
    }
}

static void read_rename(struct process_memory *memory, int root, const struct seccomp_data *data,
                        struct syscall *call)
{
    bool at = data->nr == SYS_renameat || data->nr == SYS_renameat2;

    note_folder(memory, root, at ? (int)data->args[0] : AT_FDCWD, data->args[at], call);
    if (data->nr == SYS_renameat2 && (data->args[4] & RENAME_EXCHANGE))
        note_folder(memory, root, (int)data->args[2], data->args[3], call);
}

static void read_connect(struct process_memory *memory, const struct seccomp_data *data,
                         struct syscall *call)
{
    size_t length = (socklen_t)data->args[2];

    if (process_memory_read(memory, data->args[1], &call->place,
                            length < sizeof call->place ? length : sizeof call->place) &&
        (call->place.any.sa_family == AF_INET || call->place.any.sa_family == AF_INET6))
        call->kind = SYSCALL_CONNECT;
}

void seccomp_listener_begin(int listener)
{
    /* Hands the core straight from caller to listener and back. Only speed depends on it. */
    ioctl(listener, NOTIF_SET_FLAGS, NOTIF_SYNC_WAKE_UP);
}

static bool is_rename(int number)
{
#ifdef SYS_rename
    if (number == SYS_rename)
        return true;
#endif
    return number == SYS_renameat || number == SYS_renameat2;
}

bool syscall_is_exec(const struct syscall *call)
{
    return call->data.nr == SYS_execve || call->data.nr == SYS_execveat;
}

bool seccomp_listener_next(int listener, int root, bool is_nested, struct syscall *call)
{
    struct seccomp_notif notice = {0};

    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0)
        return false;

    struct process_memory memory = {.pid = (pid_t)notice.pid, .address = 1};
    call->id = notice.id;
    call->thread = memory.pid;
    call->data = notice.data;
    if (syscall_is_exec(call))
        read_exec(&memory, is_nested ? -1 : root, &notice.data, call);
    else if (notice.data.nr == SYS_connect)
        read_connect(&memory, &notice.data, call);
    else if (is_rename(notice.data.nr))
        read_rename(&memory, root, &notice.data, call);
    /* Had the process died, its number might be another's by now, and that one's memory read. */
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &notice.id) == 0;
}

void seccomp_listener_allow(int listener, uint64_t id)
{
    struct seccomp_notif_resp answer = {.id = id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};

    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

void syscall_free(struct syscall *call)
{
    free(call->path);
    strv_free(&call->argv);
    strv_free(&call->folders);
}
