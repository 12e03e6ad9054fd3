#include "boundary/process/init.h"

#include "lib/base/fs.h"
#include "lib/os/process_tree.h"
#include "lib/os/spawn.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { REQUEST_MAX = 64 << 20 };

struct init {
    const struct container_spec *spec;
    struct syscall_broker *broker;
    int channel, signals, terminal;
    pid_t command;
    int supervisors_end; /* of the channel */
};

/* The command */

/* Only the first process can have these: a rule needs a file that exists. Not net/, the host's. */
static void allow_own_proc_files(const struct landlock *rules)
{
    static const char *const names[] = {"auxv",  "cmdline", "fd",    "limits", "maps",
                                        "smaps", "stat",    "statm", "status"};
    AUTO_FD int self = open("/proc/self", O_PATH | O_CLOEXEC);

    for (size_t i = 0; i < COUNT(names); i++) {
        AUTO_FD int fd = openat(self, names[i], O_PATH | O_CLOEXEC);

        landlock_allow(rules, fd, LANDLOCK_READ);
    }
}

static int confine(const struct init *init)
{
    struct landlock *rules = &init->broker->rules;
    allow_own_proc_files(rules);
    /* Under no_new_privs, not even root gets a capability back at an exec. */
    if (streams_enter(init->spec->streams, rules) < 0 || landlock_enforce(rules) < 0)
        return -1;
    if (capabilities_clear() < 0)
        return fail_errno("cannot drop the capabilities");
    if ((geteuid() == 0 && filter_load(FILTER_NO_SETID) < 0) ||
        (init->spec->limits->of[LIMIT_CPU].by == BY_AFFINITY &&
         filter_load(FILTER_FIXED_CORES) < 0))
        return -1;
    return filter_load(FILTER_BOX);
}

static int become_command(const struct init *init, int request)
{
    struct guest_start start;
    struct strv words = {0}, argv = {0};

    if (strings_read(request, REQUEST_MAX, &start, sizeof start, &words) < 0 || !words.count ||
        !start.words)
        return fail_errno("cannot read the command");
    if (setpgid(0, 0) < 0 || (init->terminal >= 0 && tcsetpgrp(init->terminal, getpid()) < 0) ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        (start.file_size &&
         setrlimit(RLIMIT_FSIZE, &(struct rlimit){start.file_size, start.file_size}) < 0))
        return fail_errno("cannot set up job control for the command");
    if (chdir(init->broker->directory) < 0)
        return fail_errno("cannot enter %s", init->broker->directory);
    if (confine(init) < 0)
        return -1;

    int listener = filter_load_watched(FILTER_WATCH_PROCESS);
    if (listener < 0)
        return -1;
    if (channel_send(init->channel, &(struct message){.type = GUEST_WATCHING}, &listener, 1) < 0 ||
        close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return fail_errno("cannot reach the supervisor");
    while (argv.count < start.words)
        strv_add(&argv, words.items[argv.count]);
    umask(start.umask);
    sigprocmask(SIG_SETMASK, &start.blocked, NULL);
    environ = words.items + start.words;
    execvp(*words.items, argv.items);

    int reason = errno;
    channel_send_value(init->channel, GUEST_NO_PROGRAM, reason);
    _exit(reason == ENOENT || reason == ENOTDIR ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* The end */

/*
 * Only the pid of a direct child cannot have been reused, and its children are adopted here when it
 * dies. A process that keeps forking stays in its group, and a signal to a group reaches every
 * member.
 */
static int end_all(void)
{
    int count = 0;

    for (;;) {
        AUTO_STRV struct strv children = {0};

        process_children("self", &children);
        STRV_FOREACH (child, &children) {
            pid_t pid = (pid_t)strtol(child, NULL, 10), group = getpgid(pid);

            if (group > 1 && group != getpid())
                kill(-group, SIGKILL);
            kill(pid, SIGKILL);
        }
        if (waitpid(-1, NULL, __WALL | (children.count ? 0 : WNOHANG)) < 0)
            return count;
        for (count++; waitpid(-1, NULL, __WALL | WNOHANG) > 0;)
            count++;
    }
}

__attribute__((noreturn)) static void end_box(const struct init *init, int status)
{
    /* From this message on, the syscall broker lets no process change its group. */
    channel_send_value(init->channel, GUEST_ENDING, 0);
    channel_send(init->channel, &(struct message){GUEST_EXITED, status, end_all()}, NULL, 0);
    _exit(0);
}

static void on_signal(const struct init *init)
{
    struct signalfd_siginfo info;
    int status;

    if (read(init->signals, &info, sizeof info) > 0 && info.ssi_signo == SIGTERM)
        end_box(init, SIGKILL);
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;)
        if (pid == init->command && WIFSTOPPED(status))
            channel_send_value(init->channel, GUEST_STOPPED, WSTOPSIG(status));
        else if (pid == init->command)
            end_box(init, status);
}

static void on_message(const struct init *init)
{
    struct message message;

    if (channel_receive(init->channel, &message, NULL) <= 0)
        end_box(init, SIGKILL);
    if (message.type == GUEST_SIGNAL)
        guest_pass_signal(init->command, init->terminal, message.value, message.extra);
}

/* The start */

static int report_ready(struct init *init)
{
    bool has_terminal = terminal_is_used(init->spec->terminal);
    int handles[] = {open("/", O_PATH | O_CLOEXEC), open("/proc", O_PATH | O_CLOEXEC),
                     open(init->broker->folder, O_PATH | O_CLOEXEC), -1};

    if (has_terminal && (handles[HANDLE_PTY] = terminal_make_pty(init->spec->terminal)) < 0)
        return -1;
    init->terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (channel_send(init->channel, &(struct message){.type = GUEST_READY}, handles,
                     HANDLE_PTY + has_terminal) < 0)
        return fail_errno("cannot reach the supervisor");
    fd_close(&handles[HANDLE_PTY]);
    return 0;
}

static int start(struct init *init)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];
    sigset_t wanted;

    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGTERM);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        (init->signals = signalfd(-1, &wanted, SFD_CLOEXEC)) < 0)
        return fail_errno("cannot set up the box's init process");
    if (report_ready(init) < 0)
        return -1;
    if (channel_receive(init->channel, &message, fds) <= 0 || message.type != GUEST_START)
        return fail("the supervisor sent no command");

    /* This process stays out of the cgroups, where the memory limit could kill it. */
    init->command = cgroup_fork(&init->spec->limits->cgroup, 0, NULL);
    if (init->command == 0 &&
        (limit_set_enter(init->spec->limits) < 0 || become_command(init, fds[0]) < 0))
        guest_exit_with_error(init->channel);
    if (init->command < 0)
        return fail_errno("cannot start the command");
    setpgid(init->command, init->command);
    close_all_but((int[]){init->channel, init->signals, init->terminal}, 3);
    return 0;
}

static int init_main(void *context)
{
    struct init *init = context;

    close(init->supervisors_end);
    if (start(init) < 0)
        guest_exit_with_error(init->channel);
    for (;;) {
        struct pollfd waits[] = {{init->signals, POLLIN}, {init->channel, POLLIN}};

        poll(waits, COUNT(waits), -1);
        if (waits[0].revents)
            on_signal(init);
        if (waits[1].revents)
            on_message(init);
    }
}

/* It outlives a supervisor that is killed, to end the box. */
int process_init_start(struct container *container, const struct container_spec *spec, void *data)
{
    struct syscall_broker *broker = data;
    struct init init = {spec, broker};

    if (channel_pair(&container->channel, &init.channel) < 0)
        return fail_errno("cannot start the box's init process");
    init.supervisors_end = container->channel;
    container->pid = broker->init = spawn(&(struct spawn){.function = init_main,
                                                          .name = "motte-init",
                                                          .context = &init,
                                                          .keeps_all = true,
                                                          .group = GROUP_NEW_SESSION,
                                                          .signals = SIGNALS_BLOCKED,
                                                          .outlives_parent = true},
                                          &container->pidfd);
    fd_close(&init.channel);
    return container->pid < 0 ? -1 : 0;
}

void process_init_stop(const struct container *container)
{
    if (container->pid <= 0)
        return;
    shutdown(container->channel, SHUT_WR);
    waitid(P_PID, (id_t)container->pid, &(siginfo_t){0}, WEXITED | WNOWAIT);
}
