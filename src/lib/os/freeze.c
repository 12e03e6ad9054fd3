#include "lib/os/freeze.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/json.h"
#include "lib/os/channel.h"
#include "lib/os/process_tree.h"
#include "lib/os/spawn.h"

#include <poll.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* A thread in vfork, or one that waits for the supervisor, stops only once that call returns. */
enum { STOP_WAIT_MS = 50, STOP_POLL_US = 50, PASSES_MAX = 100 };

struct freeze_job {
    pid_t ancestor;
    int channel;
};

static pid_t id_of(const char *text)
{
    return (pid_t)strtol(text, NULL, 10);
}

static bool interrupt(pid_t thread)
{
    return ptrace(PTRACE_SEIZE, thread, 0, 0) == 0 && ptrace(PTRACE_INTERRUPT, thread, 0, 0) == 0;
}

/*
 * Returns false for one of motte's own processes, which may refuse to be traced, and for one that
 * is frozen already.
 */
static bool interrupt_threads(const char *pid, struct strv *interrupted)
{
    AUTO_FREE char *path = xformat("/proc/%s/task", pid);
    AUTO_FD int tasks = open(path, O_PATH | O_CLOEXEC);
    AUTO_STRV struct strv threads = {0};
    struct stat status;

    list_dir(tasks, "", &threads);
    STRV_FOREACH (thread, &threads)
        if (interrupt(id_of(thread)))
            strv_add(interrupted, thread);
    return fstatat(tasks, "../mem", &status, 0) == 0 && status.st_uid == geteuid() &&
           !strchr("tTZ", process_ids_of(id_of(pid)).state);
}

/* The stop is not consumed, so a signal that the thread was about to get is delivered later. */
static void await_stop(const char *thread, int64_t deadline_ns)
{
    siginfo_t info = {0};

    while (waitid(P_PID, (id_t)id_of(thread), &info,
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

/* For any length of time */

/*
 * A thread that is in the kernel, as in a long write, is given time to return. It runs no more code
 * of its own in any case.
 */
enum { SETTLE_MS = 2000, GIVE_UP_MS = 20000, STATUS_MAX = 1 << 16 };

struct lasting_freeze {
    const pid_t *ancestors;
    size_t count;
    int channel;
    json_t *traced;      /* threads, as keys */
    struct strv stopped; /* by a signal; each process comes after its parent */
};

enum thread_state { THREAD_FROZEN, THREAD_STOPPING, THREAD_FREE };

/* Whether it is held for a moment by a tracer that is not being frozen. */
static bool is_held_from_outside(const struct lasting_freeze *freeze, const char *thread)
{
    AUTO_FREE char *path = xformat("/proc/%s/status", thread), *text = NULL;
    const char *label = "\nTracerPid:";
    const char *line =
        read_file(AT_FDCWD, path, STATUS_MAX, &text, NULL) < 0 ? NULL : strstr(text, label);
    pid_t tracer = line ? id_of(line + strlen(label)) : 0;

    for (size_t i = 0; tracer && i < freeze->count; i++)
        if (process_descends(tracer, freeze->ancestors[i]))
            return false;
    return tracer;
}

/* Parents are stopped first and resumed last, so no shell sees that its job had stopped. */
static enum thread_state freeze_thread(struct lasting_freeze *freeze, const char *pid,
                                       const char *thread)
{
    bool is_traced = json_object_get(freeze->traced, thread);

    if (!is_traced && interrupt(id_of(thread))) {
        json_object_set_new(freeze->traced, thread, json_true());
        return THREAD_FREE;
    }
    if (!is_traced && is_held_from_outside(freeze, thread))
        return THREAD_FREE;
    if (strchr("tTZX", process_ids_of(id_of(thread)).state))
        return THREAD_FROZEN;
    if (is_traced)
        return THREAD_STOPPING;

    bool is_new = !strv_has(&freeze->stopped, pid);
    strv_add_once(&freeze->stopped, pid);
    return tgkill(id_of(pid), id_of(thread), SIGSTOP) < 0 || is_new ? THREAD_FREE : THREAD_STOPPING;
}

/* Returns the worst state that it found. */
static enum thread_state freeze_all(struct lasting_freeze *freeze)
{
    AUTO_STRV struct strv pids = {0};
    enum thread_state worst = THREAD_FROZEN;

    for (size_t i = 0; i < freeze->count; i++)
        process_descendants(freeze->ancestors[i], &pids);
    STRV_FOREACH (pid, &pids) {
        AUTO_FREE char *path = xformat("/proc/%s/task", pid);
        AUTO_FD int tasks = open(path, O_PATH | O_CLOEXEC);
        AUTO_STRV struct strv threads = {0};

        list_dir(tasks, "", &threads);
        STRV_FOREACH (thread, &threads) {
            enum thread_state state = freeze_thread(freeze, pid, thread);

            worst = state > worst ? state : worst;
        }
    }
    return worst;
}

/* A traced thread that dies is not gone until its tracer has seen that. Stops are left alone. */
static void reap_dead(const struct lasting_freeze *freeze)
{
    const char *thread;
    json_t *value;
    void *next;

    json_object_foreach_safe (freeze->traced, next, thread, value) {
        siginfo_t info = {0};
        id_t id = (id_t)id_of(thread);

        if (waitid(P_PID, id, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 ||
            (info.si_pid && info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED &&
             waitid(P_PID, id, &info, WEXITED | WNOHANG | __WALL) == 0))
            json_object_del(freeze->traced, thread);
    }
}

/* It takes two quiet passes, since a thread may have forked just before the first looked at it. */
static bool settle(struct lasting_freeze *freeze)
{
    int64_t began_ns = clock_ns();

    for (int quiet = 0; quiet < 2;) {
        enum thread_state state = freeze_all(freeze);
        int64_t took_ms = (clock_ns() - began_ns) / NS_PER_MS;
        bool is_quiet = state == THREAD_FROZEN || (state == THREAD_STOPPING && took_ms > SETTLE_MS);

        quiet = is_quiet ? quiet + 1 : 0;
        if (is_quiet)
            continue;
        if (took_ms > GIVE_UP_MS || poll(&(struct pollfd){freeze->channel, POLLIN}, 1, 0) > 0)
            return false;
        reap_dead(freeze);
        usleep(STOP_POLL_US + (useconds_t)took_ms);
    }
    return true;
}

static int hold_until_released(void *context)
{
    struct lasting_freeze *freeze = context;
    struct signalfd_siginfo info;
    sigset_t children;

    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);

    struct pollfd waits[] = {{freeze->channel, POLLIN}, {signalfd(-1, &children, 0), POLLIN}};
    freeze->traced = allocated(json_object());
    channel_send_value(freeze->channel, 0, waits[1].fd >= 0 && settle(freeze));
    while (poll(waits, COUNT(waits), -1) > 0 && !waits[0].revents)
        if (read(waits[1].fd, &info, sizeof info) > 0)
            reap_dead(freeze);
    for (size_t i = freeze->stopped.count; i-- > 0;)
        kill(id_of(freeze->stopped.items[i]), SIGCONT);
    return 0;
}

int freezer_start(struct freezer *freezer, const pid_t *ancestors, size_t count)
{
    AUTO_FD int ours = -1, theirs = -1;

    if (channel_pair(&ours, &theirs) < 0)
        return fail_errno("cannot pause the box");

    pid_t pid = spawn(&(struct spawn){.function = hold_until_released,
                                      .name = "motte-freezer",
                                      .context = &(struct lasting_freeze){ancestors, count, theirs},
                                      .keep = FDS(theirs),
                                      .signals = SIGNALS_BLOCKED},
                      NULL);
    if (pid < 0)
        return fail_context("cannot pause the box");
    *freezer = (struct freezer){pid, take_fd(&ours)};
    return 0;
}

void freezer_release(struct freezer *freezer)
{
    if (!freezer->pid)
        return;
    shutdown(freezer->channel, SHUT_WR);
    TEMP_FAILURE_RETRY(waitpid(freezer->pid, NULL, 0));
    fd_close(&freezer->channel);
    freezer->pid = 0;
}
