/*
 * motte-guest is process 1 of a box. It starts the command, reaps orphans, passes signals on, and
 * ends the box when the command ends or the supervisor goes. It is as confined as the command, and
 * is a program of its own so that nothing of the supervisor's memory is inside the box.
 */
#include "guest/main.h"

#include "guest/command.h"
#include "guest/copy_up.h"
#include "lib/base/error.h"
#include "lib/os/channel.h"
#include "lib/proto/init.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct guest {
    pid_t command;
    int terminal; /* or -1 */
    int signals;
    bool has_launcher;
    int launcher;      /* the channel to it, or -1 */
    int ports_awaited; /* from the launcher. Until it forwards them, connections to ports must wait.
                        */
    bool owes_sockets;
};

/* Reaps the rest itself, so that their use of the processor is added to the run's. */
__attribute__((noreturn)) static void end_box(int status)
{
    struct message message = {.type = GUEST_EXITED, .value = status};

    kill(-1, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0)
        message.extra++;
    channel_send(GUEST_CHANNEL, &message, NULL, 0);
    _exit(0);
}

static void on_signal(const struct guest *guest)
{
    struct signalfd_siginfo info;
    int status;

    /* A sender outside the box has no process id in it. */
    if (read(guest->signals, &info, sizeof info) > 0 && info.ssi_signo == SIGTERM && !info.ssi_pid)
        kill(-1, SIGKILL);
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
        if (pid != guest->command)
            continue;
        if (!WIFSTOPPED(status))
            end_box(status);
        channel_send_value(GUEST_CHANNEL, GUEST_STOPPED, WSTOPSIG(status));
    }
}

static void send_sockets(void)
{
    AUTO_FD int v4 = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    AUTO_FD int v6 = socket(AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    channel_send(GUEST_CHANNEL, &(struct message){.type = GUEST_SOCKETS}, (int[]){v4, v6},
                 v4 < 0   ? 0
                 : v6 < 0 ? 1
                          : 2);
}

static void on_launcher(struct guest *guest)
{
    AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX];
    struct message message;

    if (channel_receive(guest->launcher, &message, fds) <= 0)
        fd_close(&guest->launcher);
    if (message.type == GUEST_MACHINE)
        channel_send(GUEST_CHANNEL, &message, fds, 1);
    else
        guest->ports_awaited -= guest->ports_awaited > 0;
}

static void on_message(struct guest *guest)
{
    AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX];
    struct message message;

    if (channel_receive(GUEST_CHANNEL, &message, fds) <= 0)
        _exit(EXIT_ERROR); /* the kernel kills all that is left */
    if (message.type == GUEST_SIGNAL)
        guest_pass_signal(guest->command, guest->terminal, message.value, message.extra);
    guest->owes_sockets |= message.type == GUEST_WANT_SOCKETS;
    if (message.type == GUEST_PUBLISH)
        guest->ports_awaited += channel_send(guest->launcher, &message, NULL, 0) == 0;
    if (message.type == GUEST_EXEC_SERVER && guest->has_launcher)
        channel_send(guest->launcher, &message, fds, 1);
    else if (message.type == GUEST_EXEC_SERVER)
        command_start_exec_server(fds[1], take_fd(&fds[0]));
    if (message.type == GUEST_COPY_UP) {
        struct message answer = {.type = GUEST_COPIED_UP, .value = message.value, .id = message.id};

        copy_up_folder(message.text, message.value); /* if it fails, the rename reports EXDEV */
        channel_send(GUEST_CHANNEL, &answer, NULL, 0);
    }
}

static int start(struct guest *guest, bool serves_sudo)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];
    sigset_t handled;

    sigemptyset(&handled);
    sigaddset(&handled, SIGCHLD);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGTTOU); /* blocked, for tcsetpgrp from the background */
    /* Not dumpable: the command shares this user, and must not trace this process. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || fcntl(GUEST_CHANNEL, F_SETFD, FD_CLOEXEC) < 0 ||
        sigprocmask(SIG_SETMASK, &handled, NULL) < 0 ||
        (guest->signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return fail_errno("cannot set up the box's first process");
    guest->terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (channel_receive(GUEST_CHANNEL, &message, fds) <= 0 || message.type != GUEST_START)
        return fail("the supervisor sent no command");
    if (serves_sudo &&
        (command_start_sudo_server(fds[0]) < 0 || (!message.extra && filter_load(FILTER_BOX) < 0)))
        return -1;

    AUTO_FD int launchers_end = -1;
    guest->has_launcher = message.value;
    if (guest->has_launcher && channel_pair(&guest->launcher, &launchers_end) < 0)
        return fail_errno("cannot make a channel to the launcher");
    guest->command = command_start(fds[0], guest->terminal, launchers_end);
    close(fds[0]);
    /* A pipe's other end must see it close when the command closes it. */
    close_range(STDIN_FILENO, STDERR_FILENO, 0);
    return guest->command < 0 ? -1 : 0;
}

void guest_main(bool serves_sudo)
{
    struct guest guest = {.launcher = -1};

    if (start(&guest, serves_sudo) < 0)
        guest_exit_with_error(GUEST_CHANNEL);
    for (;;) {
        struct pollfd waits[] = {
            {guest.signals, POLLIN}, {GUEST_CHANNEL, POLLIN}, {guest.launcher, POLLIN}};

        poll(waits, COUNT(waits), -1);
        if (waits[0].revents)
            on_signal(&guest);
        if (waits[1].revents)
            on_message(&guest);
        if (waits[2].revents)
            on_launcher(&guest);
        if (guest.owes_sockets && !guest.ports_awaited) {
            guest.owes_sockets = false;
            send_sockets();
        }
    }
}
