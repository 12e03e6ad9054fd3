#include "lib/os/freeze.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"
#include "lib/os/process_tree.h"
#include "lib/os/spawn.h"

#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* A thread in vfork, or one that waits for the supervisor, stops only once that call returns. */
enum { STOP_WAIT_MS = 50, STOP_POLL_US = 50, PASSES_MAX = 100 };

struct freeze_job {
    pid_t ancestor;
    int channel;
};

/* Returns false for one of motte's own processes, which may refuse to be traced. */
static bool interrupt_threads(const char *pid, struct strv *interrupted)
{
    AUTO_FREE char *path = xformat("/proc/%s/task", pid);
    AUTO_FD int tasks = open(path, O_PATH | O_CLOEXEC);
    AUTO_STRV struct strv threads = {0};
    struct stat status;

    list_dir(tasks, "", &threads);
    STRV_FOREACH (thread, &threads) {
        pid_t id = (pid_t)strtol(thread, NULL, 10);

        if (ptrace(PTRACE_SEIZE, id, 0, 0) == 0 && ptrace(PTRACE_INTERRUPT, id, 0, 0) == 0)
            strv_add(interrupted, thread);
    }
    return fstatat(tasks, "../mem", &status, 0) == 0 && status.st_uid == geteuid();
}

/* The stop is not consumed, so a signal that the thread was about to get is delivered later. */
static void await_stop(const char *thread, int64_t deadline_ns)
{
    siginfo_t info = {0};

    while (waitid(P_PID, (id_t)strtol(thread, NULL, 10), &info,
                  WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 &&
           !info.si_pid && clock_ns() < deadline_ns)
        usleep(STOP_POLL_US);
}

/* Returns whether it found any thread that was not frozen yet, and so may have forked. */
static bool freeze_once(pid_t ancestor, int64_t deadline_ns, bool *has_workload)
{
    AUTO_STRV struct strv pids = {0}, interrupted = {0};

    process_descendants(ancestor, &pids);
    STRV_FOREACH (pid, &pids)
        *has_workload |= interrupt_threads(pid, &interrupted);
    STRV_FOREACH (thread, &interrupted)
        await_stop(thread, deadline_ns);
    return interrupted.count;
}

static int hold_frozen(void *context)
{
    const struct freeze_job *job = context;
    int64_t deadline_ns = clock_ns() + (int64_t)STOP_WAIT_MS * NS_PER_MS;
    bool has_workload = false;
    int passes = 0;

    while (passes < PASSES_MAX && freeze_once(job->ancestor, deadline_ns, &has_workload))
        passes++;
    channel_send_value(job->channel, 0, passes || !has_workload);
    return pause();
}

pid_t freeze_descendants(pid_t ancestor)
{
    AUTO_FD int ours = -1, theirs = -1;
    struct message message;

    if (channel_pair(&ours, &theirs) < 0)
        return fail_errno("cannot pause the box");

    pid_t freezer = spawn(&(struct spawn){.function = hold_frozen,
                                          .name = "motte-freezer",
                                          .context = &(struct freeze_job){ancestor, theirs},
                                          .keep = FDS(theirs)},
                          NULL);
    fd_close(&theirs);
    if (freezer < 0 || (channel_receive(ours, &message, NULL) > 0 && message.value))
        return freezer;
    thaw(&freezer);
    return fail(
        "cannot pause the box, because this system does not let motte use ptrace on it; see "
        "kernel.yama.ptrace_scope");
}

void thaw(pid_t *freezer)
{
    int saved = errno;

    spawn_kill(*freezer, SIGKILL);
    *freezer = 0;
    errno = saved;
}
