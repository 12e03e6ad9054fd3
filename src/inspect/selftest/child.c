#include "inspect/selftest/child.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { OUTPUT_MAX = 1 << 20, POLL_MS = 5 };

static sigset_t callers_mask;
static int interruptions = -1; /* never read, so that the signal stays pending */

int children_begin(void)
{
    static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    struct sigaction action;
    sigset_t held;

    sigemptyset(&held);
    for (size_t i = 0; i < COUNT(stop_signals); i++)
        if (sigaction(stop_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&held, stop_signals[i]);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    if (sigprocmask(SIG_BLOCK, &held, &callers_mask) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        (interruptions = signalfd(-1, &held, SFD_CLOEXEC)) < 0)
        return fail_errno("cannot prepare to watch processes");
    return 0;
}

bool children_interrupted(void)
{
    return poll(&(struct pollfd){interruptions, POLLIN}, 1, 0) > 0;
}

bool children_remain(int timeout_ms)
{
    int64_t end = clock_ns() + (int64_t)timeout_ms * NS_PER_MS;

    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG | __WALL)) >= 0;) {
        if (!ended && clock_ns() >= end)
            return true;
        if (!ended)
            poll(NULL, 0, POLL_MS);
    }
    return false;
}

/* A child's number cannot pass to another process until it is reaped here. */
void children_end(int timeout_ms)
{
    for (int wait_ms = timeout_ms; children_remain(wait_ms); wait_ms = POLL_MS) {
        AUTO_FREE char *listed = NULL;
        AUTO_STRV struct strv pids = {0};

        if (read_file(AT_FDCWD, "/proc/thread-self/children", OUTPUT_MAX, &listed, NULL) < 0)
            return;
        strv_split(&pids, listed, " \n");
        STRV_FOREACH (pid, &pids)
            kill((pid_t)strtol(pid, NULL, 10), SIGKILL);
    }
}

void children_release(void)
{
    fd_close(&interruptions);
    signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_SETMASK, &callers_mask, NULL);
}

bool becomes_readable(int fd, int timeout_ms)
{
    struct pollfd waits[] = {{fd, POLLIN}, {interruptions, POLLIN}};

    return poll(waits, COUNT(waits), timeout_ms) > 0 && !waits[1].revents;
}

static int disable_seccomp(void *context __attribute__((unused)))
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_seccomp, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(code), code}) < 0)
        return fail_errno("cannot take seccomp away");
    return 0;
}

static int open_pipe(int *from, int *to)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *from = ends[0];
    *to = ends[1];
    return 0;
}

int child_start(struct child *child, const struct child_spec *spec)
{
    AUTO_FD int its_input = -1, input = -1, its_output = -1, output = -1;
    AUTO_FD int errors = memory_file("", 0);
    int pidfd;

    if (errors < 0 || open_pipe(&its_input, &input) < 0 || open_pipe(&output, &its_output) < 0)
        return fail_errno("cannot start %s", *spec->argv);

    /* In a session of its own it has no terminal, so motte asks nothing there. */
    pid_t pid = spawn(&(struct spawn){spec->argv, spec->env, .no_wait = true,
                                      .prepare = spec->lacks_seccomp ? disable_seccomp : NULL,
                                      .fds = FDS(spec->input ?: its_input, its_output, errors),
                                      .dir = spec->directory, .group = GROUP_NEW_SESSION,
                                      .signals = SIGNALS_RESET},
                      &pidfd);
    if (pid < 0)
        return -1;
    *child = (struct child){
        pid, pidfd, take_fd(&input), take_fd(&output), take_fd(&errors), STILL_RUNNING};
    return 0;
}

char *child_line(struct child *child, int timeout_ms)
{
    char *end;

    while (!(end = memchr(child->held, '\n', child->held_length))) {
        ssize_t count = becomes_readable(child->output, timeout_ms)
                            ? read(child->output, child->held + child->held_length,
                                   sizeof child->held - child->held_length)
                            : 0;

        if (count <= 0)
            return NULL;
        child->held_length += (size_t)count;
    }

    char *line = xstrndup(child->held, (size_t)(end++ - child->held));
    child->held_length -= (size_t)(end - child->held);
    memmove(child->held, end, child->held_length);
    return line;
}

int child_wait(struct child *child, int timeout_ms)
{
    if (child->status == STILL_RUNNING && becomes_readable(child->pidfd, timeout_ms))
        child->status = spawn_wait(child->pid);
    return child->status;
}

char *child_last_error(const struct child *child)
{
    AUTO_FREE char *all = NULL;
    AUTO_STRV struct strv lines = {0};

    if (read_file(AT_FDCWD, fd_path(child->errors).text, OUTPUT_MAX, &all, NULL) == 0)
        strv_split(&lines, all, "\n");

    const char *last = lines.count ? lines.items[lines.count - 1] : "";
    return xstrdup(text_after(last, "motte: ") ?: last);
}

void child_signal(const struct child *child, int number)
{
    pidfd_send_signal(child->pidfd, number, NULL, 0);
}

void child_close(struct child *child)
{
    if (!child->pid)
        return;
    child_signal(child, SIGKILL);
    if (child->status == STILL_RUNNING)
        waitpid(child->pid, NULL, 0);
    fd_close(&child->pidfd);
    fd_close(&child->input);
    fd_close(&child->output);
    fd_close(&child->errors);
    child->pid = 0;
}
