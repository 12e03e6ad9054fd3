#include "supervisor/daemon/run.h"

#include "boundary/boundary.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "lib/proto/exec_server.h"
#include "supervisor/conclude.h"

#include <sys/wait.h>

struct supervisor_start {
    struct run_request request;
    bool quiet;
};

static int be_supervisor(void *context)
{
    struct supervisor_start *start = context;
    struct run_request *request = &start->request;
    /* Without mounts, the program is at its own place. */
    AUTO_FREE char *guest = !caps_of(request->policy)->has_namespaces ? own_program("motte-guest")
                                                                      : xstrdup(GUEST_PATH);
    char *const argv[] = {guest, (char[]){EXEC_SERVER_OPTION}, NULL};
    AUTO_RUN struct run run = RUN_CLOSED;
    struct outcome outcome = {0};
    sigset_t blocked;

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGPIPE); /* the run is to be completed even if the daemon is killed */
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    say_set_quiet(start->quiet);
    request->argv = argv;
    if (!guest || supervisor_run(request, &run, &outcome) < 0)
        return say_error();
    return outcome.status;
}

int daemon_run_start(struct daemon_run *current, struct run_request request, bool quiet)
{
    AUTO_FD int lifetime_fd = -1, transport = -1, errors = -1;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0) {
        current->transport = ends[0];
        transport = ends[1];
    }
    if (transport >= 0 && pipe2(ends, O_CLOEXEC) == 0) {
        current->errors = ends[0];
        errors = ends[1];
    }
    if (errors < 0 || fcntl(current->errors, F_SETFL, O_NONBLOCK) < 0 ||
        channel_pair(&current->lifetime_fd, &lifetime_fd) < 0)
        return fail_errno("cannot start the box");
    request.lifetime_fd = lifetime_fd;
    /* The daemon's descriptors must not keep its lock, or its clients, waiting for this process. */
    current->pid = spawn(&(struct spawn){.function = be_supervisor,
                                         .name = "motte",
                                         .context = &(struct supervisor_start){request, quiet},
                                         .fds = FDS(transport, transport, errors),
                                         .keep = FDS(lifetime_fd, request.state->fd,
                                                     request.from ? request.from->fd : -1),
                                         .group = GROUP_NEW_SESSION,
                                         .outlives_parent = true},
                         &current->pidfd);
    return current->pid < 0 ? fail_context("cannot start the box") : 0;
}

int daemon_run_receive(struct daemon_run *current, const struct state *state)
{
    struct message message;

    if (channel_receive(current->lifetime_fd, &message, NULL) > 0)
        return run_open(state, message.text, &current->run);
    fd_close(&current->lifetime_fd);
    return 0;
}

int daemon_run_reap(struct daemon_run *current, const struct state *state)
{
    int status = 0;

    waitpid(current->pid, &status, 0);
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    if (current->run.fd >= 0 && run_recover(state, &current->run) < 0)
        return -1;
    return fail("the box's supervisor was killed");
}

void daemon_run_close(struct daemon_run *current)
{
    fd_close(&current->pidfd);
    fd_close(&current->lifetime_fd);
    fd_close(&current->transport);
    fd_close(&current->errors);
    run_close(&current->run);
    current->pid = 0;
}
