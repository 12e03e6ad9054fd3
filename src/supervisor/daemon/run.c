#include "supervisor/daemon/run.h"

#include "guest/exec_server.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/os/program.h"
#include "supervisor/recover.h"

#include <sys/pidfd.h>
#include <sys/wait.h>

/* The holder's descriptors must not keep its lock, or its clients, waiting for this process. */
static int let_go(const struct session_request *request, int link, int words)
{
    const int keep[] = {
        0, 1, 2, request->leash, request->state->fd, request->from ? request->from->fd : -1};
    sigset_t none;

    if (dup2(link, STDIN_FILENO) < 0 || dup2(link, STDOUT_FILENO) < 0 ||
        dup2(words, STDERR_FILENO) < 0 || setsid() < 0)
        return fail_errno("cannot start the supervisor");
    close_all_but(keep, COUNT(keep));
    sigemptyset(&none);
    sigaddset(&none, SIGPIPE); /* the run is to be completed even if the holder is killed */
    return sigprocmask(SIG_SETMASK, &none, NULL);
}

static int be_supervisor(struct session_request *request, int link, int words)
{
    /* Without mounts, the program is at its own place. */
    AUTO_FREE char *guest = request->policy->boundary == BOUNDARY_PROCESS
                                ? own_program("motte-guest")
                                : xstrdup(GUEST_PATH);
    char *const argv[] = {guest, (char[]){RESIDENT_OPTION}, NULL};
    AUTO_RUN struct run run = RUN_CLOSED;
    struct outcome outcome = {0};
    struct session_request whole = *request;

    whole.argv = argv;
    if (let_go(request, link, words) < 0 || !guest || session_run(&whole, &run, &outcome) < 0)
        return say_error();
    return outcome.status;
}

int life_begin(struct life *life, struct session_request request, bool quiet)
{
    AUTO_FD int leash = -1, link = -1, words = -1;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0) {
        life->link = ends[0];
        link = ends[1];
    }
    if (link >= 0 && pipe2(ends, O_CLOEXEC) == 0) {
        life->words = ends[0];
        words = ends[1];
    }
    if (words < 0 || fcntl(life->words, F_SETFL, O_NONBLOCK) < 0 ||
        channel_pair(&life->leash, &leash) < 0 || (life->pid = fork()) < 0)
        return fail_errno("cannot start the box");
    if (life->pid == 0) {
        request.leash = leash;
        say_set_quiet(quiet);
        _exit(be_supervisor(&request, link, words));
    }
    return (life->pidfd = pidfd_open(life->pid, 0)) < 0 ? fail_errno("cannot start the box") : 0;
}

int life_hear(struct life *life, const struct state *state)
{
    struct message message;

    if (channel_receive(life->leash, &message, NULL) > 0)
        return run_open(state, message.text, &life->run);
    fd_close(&life->leash);
    return 0;
}

int life_reap(struct life *life, const struct state *state)
{
    int status = 0;

    waitpid(life->pid, &status, 0);
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    if (life->run.fd >= 0 && run_recover(state, &life->run) < 0)
        return -1;
    return fail("the box's supervisor was killed");
}

void life_close(struct life *life)
{
    fd_close(&life->pidfd);
    fd_close(&life->leash);
    fd_close(&life->link);
    fd_close(&life->words);
    run_close(&life->run);
    life->pid = 0;
}
