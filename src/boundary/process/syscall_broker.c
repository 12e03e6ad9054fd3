#include "boundary/process/syscall_broker.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/process_tree.h"

#include <linux/ioprio.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>

static int argument(const struct brokered_call *brokered, size_t number)
{
    return (int)brokered->call->data.args[number];
}

/* Files */

static int open_of_caller(const struct brokered_call *brokered, int fd)
{
    pid_t pid = brokered->memory.pid;
    AUTO_FREE char *link =
        fd == AT_FDCWD ? xformat("/proc/%d/cwd", pid) : xformat("/proc/%d/fd/%d", pid, fd);
    int opened = open(link, O_PATH | O_CLOEXEC);

    if (opened < 0 && errno == ENOENT)
        errno = EBADF;
    return opened;
}

/* In this process, /proc/self would be the supervisor. libc names descriptors that way. */
int brokered_open(const struct brokered_call *brokered, int dir, const char *path, bool follow)
{
    const char *number = text_after(path, "/proc/self/fd/") ?: text_after(path, "/dev/fd/");
    char *rest;

    if (number) {
        dir = (int)strtol(number, &rest, 10);
        path = rest + (*rest == '/');
    }

    AUTO_FD int start = *path == '/' ? -1 : open_of_caller(brokered, dir);
    AUTO_FD int found = !*path || (start < 0 && *path != '/')
                            ? take_fd(&start)
                            : open_resolved(start, path, O_PATH | (follow ? 0 : O_NOFOLLOW), 0,
                                            RESOLVE_NO_MAGICLINKS);
    /* If the caller has died, its pid may have been reused. */
    return found < 0 ||
                   ioctl(brokered->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &brokered->call->id) < 0
               ? -1
               : take_fd(&found);
}

char *path_of_fd(int fd)
{
    char path[PATH_MAX] = "";

    return xstrdup(readlink(fd_path(fd).text, path, sizeof path - 1) < 0 ? "/" : path);
}

/* Processes */

static bool is_own_group(const struct syscall_broker *broker, pid_t group)
{
    AUTO_STRV struct strv pids = {0};

    /* A group lies within one session, and the box shares its sessions only with its init. */
    if (group == broker->init)
        return false;
    if (process_descends(group, broker->init))
        return true;
    process_descendants(broker->init, &pids);
    STRV_FOREACH (pid, &pids)
        if (process_ids_of((pid_t)strtol(pid, NULL, 10)).group == group)
            return true;
    return false;
}

/* As kill(2) takes it. */
static int check_target(const struct brokered_call *brokered, pid_t target)
{
    const struct syscall_broker *broker = brokered->broker;

    if (target == -1 || target == INT_MIN)
        return -EPERM;
    return !target || (target > 0 ? process_descends(target, broker->init)
                                  : is_own_group(broker, -target))
               ? SYSCALL_CONTINUE
               : -ESRCH;
}

static int check_first_argument(struct brokered_call *brokered)
{
    return check_target(brokered, argument(brokered, 0));
}

static int check_owner(struct brokered_call *brokered)
{
    return check_target(brokered, argument(brokered, 2));
}

static int check_priority(struct brokered_call *brokered)
{
    int one = brokered->call->data.nr == SYS_setpriority ? PRIO_PROCESS : IOPRIO_WHO_PROCESS;

    return argument(brokered, 0) == one ? check_target(brokered, argument(brokered, 1)) : -EPERM;
}

/* These wait here only so that, once the box is being ended, nothing can leave its group. */
static int check_group_change(struct brokered_call *brokered)
{
    return brokered->call->data.nr == SYS_setpgid && argument(brokered, 1) == brokered->broker->init
               ? -EPERM
               : SYSCALL_CONTINUE;
}

static int dispatch(struct brokered_call *brokered)
{
    static const struct {
        int number;
        int (*serve)(struct brokered_call *brokered);
    } services[] = {
        {SYS_kill, check_first_argument},
        {SYS_tkill, check_first_argument},
        {SYS_tgkill, check_first_argument},
        {SYS_rt_sigqueueinfo, check_first_argument},
        {SYS_rt_tgsigqueueinfo, check_first_argument},
        {SYS_pidfd_open, check_first_argument},
        {SYS_prlimit64, check_first_argument},
        {SYS_sched_setaffinity, check_first_argument},
        {SYS_sched_setparam, check_first_argument},
        {SYS_sched_setattr, check_first_argument},
        {SYS_sched_setscheduler, check_first_argument},
        {SYS_fcntl, check_owner},
        {SYS_setpriority, check_priority},
        {SYS_ioprio_set, check_priority},
        {SYS_setsid, check_group_change},
        {SYS_setpgid, check_group_change},
        {SYS_socket, check_socket},
        {SYS_bind, bind_socket},
        {SYS_connect, connect_socket},
        {SYS_ioctl, open_pty_peer},
    };

    for (size_t i = 0; i < COUNT(services); i++)
        if (services[i].number == brokered->call->data.nr)
            return services[i].serve(brokered);
    return change_attribute(brokered);
}

struct syscall_outcome syscall_broker_serve(void *broker, int listener, const struct syscall *call)
{
    struct syscall_outcome outcome = {-1};
    struct brokered_call brokered = {broker, listener, call, {call->thread, 1}, &outcome};
    int result = dispatch(&brokered);

    if (result == SYSCALL_CONTINUE)
        seccomp_listener_allow(listener, call->id);
    else
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
              &(struct seccomp_notif_resp){call->id, MAX(result, 0), MIN(result, 0)});
    return outcome;
}

void syscall_broker_free(void *data)
{
    AUTO_FREE struct syscall_broker *broker = data;

    free(broker->folder);
    free(broker->directory);
    fd_close(&broker->rules.fd);
    while (broker->pin_count)
        fd_close(&broker->pins[--broker->pin_count]);
    strv_free(&broker->writable);
    strv_free(&broker->own);
    strv_free(&broker->sockets);
}
