#include "lib/os/spawn.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { FDS_MAX = 24 }; /* in a spec's two lists together */

/* A child's failure. It lies in shared memory, so it takes no descriptor and an exec drops it. */
struct report {
    int reason;
    char text[ERROR_MAX];
};

struct start {
    const struct spawn *spec;
    int output; /* for SPAWN_CAPTURED */
    struct report *report;
    pid_t parent;
    sigset_t mask;
};

static const char *subject(const struct spawn *spec)
{
    return spec->argv ? spec->program ?: *spec->argv : spec->name ?: "a process";
}

/* The child. Without a callback it may be in its parent's memory, so nothing here allocates. */

/* The parent may have ended first. A new PID namespace hides the parent, and gives 0. */
static int tie_to_parent(const struct start *start)
{
    if (start->spec->outlives_parent)
        return 0;
    if (prctl(PR_SET_PDEATHSIG, start->spec->death_signal ?: SIGKILL) < 0)
        return fail_errno("cannot tie %s to its parent", subject(start->spec));

    pid_t parent = getppid();
    return parent && parent != start->parent ? fail("its parent has ended") : 0;
}

static void set_signals(const struct start *start)
{
    sigset_t none;

    sigemptyset(&none);
    for (int number = 1; start->spec->signals == SIGNALS_RESET && number < NSIG; number++)
        signal(number, SIG_DFL);
    if (start->spec->signals != SIGNALS_BLOCKED)
        sigprocmask(SIG_SETMASK, start->spec->signals == SIGNALS_INHERITED ? &start->mask : &none,
                    NULL);
}

static int set_up(const struct start *start)
{
    const struct spawn *spec = start->spec;

    if (spec->name)
        prctl(PR_SET_NAME, spec->name);
    if (spec->seconds)
        alarm(spec->seconds);
    if (tie_to_parent(start) < 0)
        return -1;
    if (spec->group && (spec->group == GROUP_NEW ? setpgid(0, 0) : setsid()) < 0)
        return fail_errno("cannot give %s a process group", subject(spec));
    if (spec->dir && chdir(spec->dir) < 0)
        return fail_errno("cannot start %s in %s", subject(spec), spec->dir);
    if (!spec->prepare)
        return 0;
    /* A change of user clears the death signal. */
    return spec->prepare(spec->context) < 0 ? -1 : tie_to_parent(start);
}

/* Above all the places, so that filling one overwrites no source of another. */
static int set_aside(const struct start *start, int aside[])
{
    struct fd_list fds = start->spec->fds;

    for (int i = 0; i < (int)fds.count; i++) {
        int fd = fds.items[i] == SPAWN_CAPTURED ? start->output : fds.items[i];
        AUTO_FD int null = fd == SPAWN_NULL ? (fd = open("/dev/null", O_RDWR | O_CLOEXEC)) : -1;

        aside[i] = fds.items[i] == i ? i : fcntl(fd, F_DUPFD_CLOEXEC, (int)fds.count);
        if (aside[i] < 0)
            return fail_errno("cannot give %s descriptor %d", subject(start->spec), i);
    }
    return 0;
}

static int place(const struct spawn *spec, const int aside[])
{
    int kept[FDS_MAX];
    size_t count = 0;

    for (int i = 0; i < (int)spec->fds.count; i++) {
        bool is_private = spec->function && i > STDERR_FILENO;

        if (aside[i] == i) /* a standard stream that is closed stays so */
            fcntl(i, F_SETFD, is_private ? FD_CLOEXEC : 0);
        else if (dup3(aside[i], i, is_private ? O_CLOEXEC : 0) < 0 || close(aside[i]) < 0)
            return fail_errno("cannot give %s descriptor %d", subject(spec), i);
        kept[count++] = i;
    }
    for (size_t i = 0; i < spec->keep.count; i++)
        if ((size_t)(kept[count++] = spec->keep.items[i]) < spec->fds.count)
            return fail("%s cannot keep descriptor %d", subject(spec), spec->keep.items[i]);
    if (!spec->keeps_all)
        close_all_but(kept, count);
    return 0;
}

static int run_child(const struct start *start)
{
    const struct spawn *spec = start->spec;
    int aside[FDS_MAX];

    if (set_aside(start, aside) < 0)
        return -1;

    /* Placed after a failure too, so that the message goes to the child's own stderr. */
    int result = set_up(start), reason = errno;
    if (place(spec, aside) < 0)
        return -1;
    errno = reason;
    if (result < 0)
        return -1;
    set_signals(start);
    if (spec->function)
        return spec->function(spec->context);
    (spec->searches_path ? execvpe : execve)(subject(spec), spec->argv, spec->env ?: environ);
    return fail_errno("cannot start %s", subject(spec));
}

__attribute__((noreturn)) static void child_main(const struct start *start)
{
    int status = run_child(start), reason = errno;

    if (status >= 0)
        _exit(status);
    if (start->report) {
        start->report->reason = reason ?: EIO;
        snprintf(start->report->text, ERROR_MAX, "%s", error_text());
    } else if (start->spec->argv)
        write_all(STDERR_FILENO, error_text(), strlen(error_text()));
    _exit(start->spec->function ? EXIT_ERROR : reason == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* The parent */

static int start_on_own_stack(void *start)
{
    child_main(start);
}

/* vfork would take no flags. */
static pid_t clone_in_place(const struct start *start)
{
    static char stack[64 << 10] __attribute__((aligned(16)));

    return clone(start_on_own_stack, stack + sizeof stack,
                 (int)start->spec->clone_flags | CLONE_VM | CLONE_VFORK | SIGCHLD, (void *)start);
}

/* A callback has a copy unless it asks, since MADV_WIPEONFORK works only on a copy. */
__attribute__((noinline)) static pid_t create(const struct start *start)
{
    const struct spawn *spec = start->spec;
    unsigned long flags = spec->clone_flags | (spec->argv && !spec->no_wait ? CLONE_VFORK : 0);
    pid_t pid;

    if (spec->shares_memory && flags)
        return clone_in_place(start);
    if (spec->shares_memory || (flags == CLONE_VFORK && !spec->prepare))
        pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    else
        pid = flags ? (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL) : fork();
    if (pid == 0)
        child_main(start); // NOLINT(clang-analyzer-unix.Vfork)
    return pid;
}

static void report_free(struct start *start)
{
    if (start->report)
        munmap(start->report, sizeof *start->report);
}

/* The child may have handled untrusted input, so its text may have no end. */
static int report_fail(const struct report *report)
{
    errno = report->reason;
    return fail("%.*s", ERROR_MAX - 1, report->text);
}

static pid_t begin(struct start *start, bool reports)
{
    const struct spawn *spec = start->spec;
    void *shared = reports ? mmap(NULL, sizeof *start->report, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_ANONYMOUS, -1, 0)
                           : NULL;
    sigset_t all;

    if (shared == MAP_FAILED)
        return fail_errno("cannot start %s", subject(spec));
    start->report = shared;
    start->parent = getpid();
    if (spec->fds.count + spec->keep.count > FDS_MAX)
        return fail("too many descriptors for %s", subject(spec));
    /* Until the child is set up, no signal may stop it or run a handler in it. */
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &start->mask);

    pid_t pid = create(start);
    sigprocmask(SIG_SETMASK, &start->mask, NULL);
    if (pid < 0)
        return fail_errno("cannot start %s", subject(spec));
    if (spec->group == GROUP_NEW)
        setpgid(pid, pid); /* on both sides, so that no signal to the group comes too early */
    return pid;
}

static pid_t spawn_with_output(const struct spawn *spec, int output)
{
    SCOPED(report_free) struct start start = {spec, output};
    pid_t pid = begin(&start, spec->argv && !spec->no_wait);

    if (pid < 0 || !start.report || !start.report->reason)
        return pid;
    spawn_wait(pid);
    return report_fail(start.report);
}

pid_t spawn(const struct spawn *spec, int *pidfd)
{
    pid_t pid = spawn_with_output(spec, -1);

    if (pid < 0 || !pidfd || (*pidfd = (int)syscall(SYS_pidfd_open, pid, 0)) >= 0)
        return pid;
    spawn_kill(pid, SIGKILL);
    return fail_errno("cannot watch %s", subject(spec));
}

int spawn_wait(pid_t pid)
{
    int status;

    if (pid < 0)
        return -1;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno("cannot wait for a process");
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
}

int spawn_run(const struct spawn *spec)
{
    return spawn_wait(spawn(spec, NULL));
}

int spawn_capture(const struct spawn *spec, size_t limit, char **output, size_t *length)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("cannot start %s", subject(spec));

    AUTO_FD int reading = ends[0];
    pid_t pid = spawn_with_output(spec, ends[1]);
    fd_close(&ends[1]);
    if (pid < 0 || read_all(reading, limit, output, length) == 0)
        return spawn_wait(pid);
    fd_close(&reading);
    spawn_kill(pid, SIGKILL);
    return fail_errno("cannot read what %s prints", subject(spec));
}

int spawn_call(const struct spawn *spec)
{
    SCOPED(report_free) struct start start = {spec, -1};
    int status = spawn_wait(begin(&start, true));

    if (status <= 0)
        return status;
    if (status > EXIT_SIGNAL_BASE)
        return fail("a helper process was killed by SIG%s",
                    sigabbrev_np(status - EXIT_SIGNAL_BASE) ?: "?");
    return start.report->reason ? report_fail(start.report)
                                : fail("a helper process exited with status %d", status);
}

void spawn_kill(pid_t pid, int signal_number)
{
    int saved = errno;

    if (pid > 0) {
        kill(pid, signal_number);
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    }
    errno = saved;
}
