/*
 * motte-data answers a box's queries. The supervisor starts it at the box's first connection.
 *
 * This process only takes connections, and reads none of their bytes. Each goes to a fork, which
 * first confines itself to the databases' files as they are by then. Past VISITS_MAX of those,
 * connections wait their turn.
 */
#include "helpers/data/confine.h"
#include "helpers/data/connection.h"
#include "lib/base/error.h"
#include "lib/os/spawn.h"
#include "lib/proto/data.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { VISITS_MAX = 4 };

static struct sources sources;
static int listener = -1, endings = -1;
static size_t visits;

__attribute__((noreturn)) static void give_up(void)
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
        (endings = signalfd(-1, &children, SFD_CLOEXEC)) < 0 ||
        setenv("HOME", "/nonexistent", 1) < 0)
        return fail_errno("cannot start");
    if (channel_receive(DATA_CHANNEL, &message, fds) <= 0)
        return fail("the supervisor has gone");
    listener = fds[1];
    return sources_read(&sources, fds[0]);
}

static int serve_client(void *client)
{
    if (confine_visit(&sources) < 0)
        give_up();
    visit(&sources, *(int *)client);
    return 0;
}

static void admit(int fd)
{
    AUTO_FD int client = fd;

    if (client >= 0)
        visits += spawn(&(struct spawn){.function = serve_client,
                                        .context = &client,
                                        .fds = FDS_STANDARD,
                                        .keep = FDS(DATA_CHANNEL, client)},
                        NULL) > 0;
}

/* A visit that has crashed left no event, and may have been made to. */
static void reap(void)
{
    struct signalfd_siginfo ending;
    int status;

    if (read(endings, &ending, sizeof ending) <= 0)
        return;
    for (; waitpid(-1, &status, WNOHANG) > 0; visits--)
        if (WIFSIGNALED(status)) {
            (void)fail("one of its processes died (%s)", strsignal(WTERMSIG(status)));
            give_up();
        }
}

/* False once the box has ended. What still waits then is never read. */
static bool turn(void)
{
    enum { ENDINGS, SUPERVISOR, LISTENER };
    bool has_room = visits < VISITS_MAX;
    struct pollfd waits[] = {{endings, POLLIN},
                             {DATA_CHANNEL, has_room ? POLLIN | POLLRDHUP : POLLRDHUP},
                             {has_room ? listener : -1, POLLIN}};
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    if (poll(waits, COUNT(waits), -1) < 0 || waits[SUPERVISOR].revents & ~POLLIN)
        return false;
    if (waits[ENDINGS].revents)
        reap();
    if (waits[LISTENER].revents)
        admit(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    else if (waits[SUPERVISOR].revents && channel_receive(DATA_CHANNEL, &message, fds) > 0)
        admit(fds[0]);
    return true;
}

int main(void)
{
    if (set_up() < 0)
        give_up();
    while (turn())
        continue;
    while (wait(NULL) > 0)
        continue;
    return 0;
}
