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

static int argument(const struct brokered_call *errand, size_t number)
{
    return (int)errand->call->data.args[number];
}

/* Files */

static int open_of_caller(const struct brokered_call *errand, int fd)
{
    pid_t pid = errand->memory.pid;
    AUTO_FREE char *link =
        fd == AT_FDCWD ? xformat("/proc/%d/cwd", pid) : xformat("/proc/%d/fd/%d", pid, fd);
    int opened = open(link, O_PATH | O_CLOEXEC);

    if (opened < 0 && errno == ENOENT)
        errno = EBADF;
    return opened;
}

/* From here, /proc/self would be the supervisor. libc names descriptors that way. */
int errand_open(const struct brokered_call *errand, int dir, const char *path, bool follow)
{
    const char *number = text_after(path, "/proc/self/fd/") ?: text_after(path, "/dev/fd/");
    char *rest;

    if (number) {
        dir = (int)strtol(number, &rest, 10);
        path = rest + (*rest == '/');
    }

    AUTO_FD int start = *path == '/' ? -1 : open_of_caller(errand, dir);
    AUTO_FD int found = !*path || (start < 0 && *path != '/')
                            ? take_fd(&start)
                            : open_resolved(start, path, O_PATH | (follow ? 0 : O_NOFOLLOW), 0,
                                            RESOLVE_NO_MAGICLINKS);
    /* Had the caller died, its number might be another's by now. */
    return found < 0 || ioctl(errand->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &errand->call->id) < 0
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

    /* A group lies within one session, and the box shares its sessions only with its process init.
     */
    if (group == broker->init)
        return false;
    if (process_descends(group, broker->init))
        return true;
    process_descendants(broker->init, &pids);
    STRV_FOREACH (pid, &pids)
        if (process_tree_of((pid_t)strtol(pid, NULL, 10)).group == group)
            return true;
    return false;
}

/* As kill(2) takes it. */
static int judge_target(const struct brokered_call *errand, pid_t target)
{
    const struct syscall_broker *broker = errand->broker;

    if (target == -1 || target == INT_MIN)
        return -EPERM;
    return !target || (target > 0 ? process_descends(target, broker->init)
                                  : is_own_group(broker, -target))
               ? GO_ON
               : -ESRCH;
}

static int judge_first(struct brokered_call *errand)
{
    return judge_target(errand, argument(errand, 0));
}

static int judge_owner(struct brokered_call *errand)
{
    return judge_target(errand, argument(errand, 2));
}

static int judge_priority(struct brokered_call *errand)
{
    int one = errand->call->data.nr == SYS_setpriority ? PRIO_PROCESS : IOPRIO_WHO_PROCESS;

    return argument(errand, 0) == one ? judge_target(errand, argument(errand, 1)) : -EPERM;
}

/* These wait here only so that, once the box is being ended, nothing can leave its group. */
static int judge_regrouping(struct brokered_call *errand)
{
    return errand->call->data.nr == SYS_setpgid && argument(errand, 1) == errand->broker->init
               ? -EPERM
               : GO_ON;
}

static int carry_out(struct brokered_call *errand)
{
    static const struct {
        int number;
        int (*serve)(struct brokered_call *errand);
    } services[] = {
        {SYS_kill, judge_first},
        {SYS_tkill, judge_first},
        {SYS_tgkill, judge_first},
        {SYS_rt_sigqueueinfo, judge_first},
        {SYS_rt_tgsigqueueinfo, judge_first},
        {SYS_pidfd_open, judge_first},
        {SYS_prlimit64, judge_first},
        {SYS_sched_setaffinity, judge_first},
        {SYS_sched_setparam, judge_first},
        {SYS_sched_setattr, judge_first},
        {SYS_sched_setscheduler, judge_first},
        {SYS_fcntl, judge_owner},
        {SYS_setpriority, judge_priority},
        {SYS_ioprio_set, judge_priority},
        {SYS_setsid, judge_regrouping},
        {SYS_setpgid, judge_regrouping},
        {SYS_socket, judge_socket},
        {SYS_bind, bind_socket},
        {SYS_connect, connect_socket},
        {SYS_ioctl, open_pty_peer},
    };

    for (size_t i = 0; i < COUNT(services); i++)
        if (services[i].number == errand->call->data.nr)
            return services[i].serve(errand);
    return change_attribute(errand);
}

struct departure syscall_broker_serve(void *broker, int listener, const struct syscall *call)
{
    struct departure departure = {-1};
    struct brokered_call errand = {broker, listener, call, {call->thread, 1}, &departure};
    int result = carry_out(&errand);

    if (result == GO_ON)
        seccomp_listener_allow(listener, call->id);
    else
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
              &(struct seccomp_notif_resp){call->id, MAX(result, 0), MIN(result, 0)});
    return departure;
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
