/*
 * motte-data answers a box's queries. The supervisor starts it at the box's first connection.
 *
 * This process only accepts connections, and reads none of their bytes. Each goes to a child
 * process, which first confines itself to the databases' files as they are by then. While there are
 * CONNECTIONS_MAX children, further connections wait.
 */
#include "helpers/data/confine.h"
#include "helpers/data/connection.h"
#include "lib/base/error.h"
#include "lib/os/poller.h"
#include "lib/os/spawn.h"
#include "lib/proto/data.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { CONNECTIONS_MAX = 4 };

static struct sources sources;
static int listener = -1, child_signals = -1;
static size_t children_running;

__attribute__((noreturn)) static void exit_with_error(void)
{
    struct message message = {.type = DATA_FAILED};

    snprintf(message.text, sizeof message.text, "%s", error_text());
    channel_send(DATA_CHANNEL, &message, NULL, 0);
    _exit(EXIT_ERROR);
}

/* With no home, libpq looks for no password or certificate that the URL does not name. */
static int set_up(void)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];
    sigset_t children;

    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || chdir("/") < 0 ||
        signal(SIGPIPE, SIG_IGN) == SIG_ERR || signal(SIGALRM, SIG_DFL) == SIG_ERR ||
        signal(SIGCHLD, SIG_DFL) == SIG_ERR || sigprocmask(SIG_SETMASK, &children, NULL) < 0 ||
        (child_signals = signalfd(-1, &children, SFD_CLOEXEC)) < 0 ||
        setenv("HOME", "/nonexistent", 1) < 0)
        return fail_errno("cannot start");
    if (channel_receive(DATA_CHANNEL, &message, fds) <= 0)
        return fail("the supervisor has exited");
    listener = fds[1];
    return sources_read(&sources, fds[0]);
}

static int serve_client(void *client)
{
    if (confine_data_connection(&sources) < 0)
        exit_with_error();
    data_connection_serve(&sources, *(int *)client);
    return 0;
}

static void start_child(int fd)
{
    AUTO_FD int client = fd;

    if (client >= 0)
        children_running += spawn(&(struct spawn){.function = serve_client,
                                                  .context = &client,
                                                  .fds = FDS_STANDARD,
                                                  .keep = FDS(DATA_CHANNEL, client)},
                                  NULL) > 0;
}

/* A child that crashed has left no event, and the box may have crashed it on purpose. */
static int reap(void *unused __attribute__((unused)), const struct pollfd *ready)
{
    struct signalfd_siginfo signal_info;
    int status;

    if (read(ready->fd, &signal_info, sizeof signal_info) <= 0)
        return 0;
    for (; waitpid(-1, &status, WNOHANG) > 0; children_running--)
        if (WIFSIGNALED(status)) {
            (void)fail("one of its processes died (%s)", strsignal(WTERMSIG(status)));
            exit_with_error();
        }
    return 0;
}

/* It ends the turn, since there may be no room for a second connection. */
static int accept_client(void *unused __attribute__((unused)), const struct pollfd *ready)
{
    start_child(accept4(ready->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    return 1;
}

static int receive_client(void *unused __attribute__((unused)), const struct pollfd *ready)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    if (channel_receive(ready->fd, &message, fds) > 0)
        start_child(fds[0]);
    return 0;
}

static int stop(void *unused __attribute__((unused)),
                const struct pollfd *ready __attribute__((unused)))
{
    return -1;
}

/* False once the box has ended. What still waits then is never read. */
static bool turn(void)
{
    struct poller poller;

    poller_begin(&poller);
    poller_add(&poller, DATA_CHANNEL, POLLRDHUP, stop, NULL);
    poller_add(&poller, child_signals, POLLIN, reap, NULL);
    if (children_running < CONNECTIONS_MAX) {
        poller_add(&poller, listener, POLLIN, accept_client, NULL);
        poller_add(&poller, DATA_CHANNEL, POLLIN, receive_client, NULL);
    }
    return poller_run(&poller) >= 0;
}

int main(void)
{
    if (set_up() < 0)
        exit_with_error();
    while (turn())
        continue;
    while (wait(NULL) > 0)
        continue;
    return 0;
}
