#include "guest/exec_server.h"

#include "guest/file_op.h"
#include "guest/mux/arrivals.h"
#include "guest/mux/server.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/mux/connections.h"
#include "lib/os/channel.h"
#include "lib/os/poller.h"
#include "lib/os/spawn.h"
#include "lib/proto/exec_server.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

static mode_t own_umask;

/* The channel to the server of each lasting call, or -1. One that has hung up is free again. */
static int slots[CONNECTIONS_MAX];

static int enter(const char *directory)
{
    AUTO_FREE char *path = file_op_path(directory);

    if (chdir(path) < 0)
        return fail_errno(EXEC_SERVER_CANNOT_ENTER "%s in the box", directory);
    return setenv("PWD", path, true);
}

/* The request's user and limits are ignored: the command inherits the exec server's. */
static int become_command(const struct exec_request *request)
{
    umask(own_umask);
    if (*request->directory && enter(request->directory) < 0)
        return -1;
    STRV_FOREACH (setting, &request->env)
        putenv(setting);
    if (request->head.is_file_op) {
        mux_server_begin();
        exit(file_op_main(request->argv.items));
    }
    prctl(PR_SET_DUMPABLE, 1); /* or the record could not have its arguments */
    execvp(*request->argv.items, request->argv.items);
    mux_server_decline(errno);
}

static bool is_in_use(int slot)
{
    if (slots[slot] >= 0 && poll(&(struct pollfd){slots[slot]}, 1, 0) > 0)
        fd_close(&slots[slot]);
    return slots[slot] >= 0;
}

/* Returns the end for the call's server. */
static int take_slot(void)
{
    int theirs = -1;

    for (int slot = 0; slot < CONNECTIONS_MAX && theirs < 0; slot++)
        if (!is_in_use(slot) && channel_pair(&slots[slot], &theirs) == 0)
            fcntl(slots[slot], F_SETFL, O_NONBLOCK);
    return theirs;
}

static void reattach(int connection, int least)
{
    for (int slot = least; slot >= 0 && slot < CONNECTIONS_MAX; slot++)
        if (is_in_use(slot) &&
            channel_send(slots[slot], &(struct message){.value = slot}, &connection, 1) == 0)
            return;
    connection_refuse(connection, EXEC_SERVER_NO_CALL);
}

static void start_call(int connection, const struct frame *first)
{
    bool is_lasting = first->type == FRAME_LABEL;
    AUTO_FD int channel = is_lasting ? take_slot() : -1;
    struct mux_server_role role = {become_command, .leaves_running = true,
                                   .lasting_channel = is_lasting ? &channel : NULL};

    if (first->type == FRAME_REATTACH)
        reattach(connection, first->value);
    else if ((is_lasting && channel < 0) || mux_server_start(connection, &role) < 0)
        connection_refuse(connection, NO_ROOM_FOR_PROCESS);
}

static int reap_children(void *context __attribute__((unused)), const struct pollfd *wait)
{
    struct signalfd_siginfo info;

    if (read(wait->fd, &info, sizeof info) > 0)
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
    return 0;
}

static int serve(struct mux *mux, int children)
{
    struct arrivals arrivals = {mux, start_call};
    struct poller poller;
    struct frame frame;

    memset(slots, -1, sizeof slots);
    transport_send_value(&mux->transport, FRAME_STARTED, 0);
    while (!mux->transport.ended) {
        poller_begin(&poller);
        arrivals_advance(&arrivals, &poller);
        mux_watch(mux, &poller);
        poller_add(&poller, children, POLLIN, reap_children, NULL);
        if (poller_run(&poller) < 0)
            return -1;
        for (const char *body; (body = transport_next(&mux->transport, &frame));)
            if ((frame.type == FRAME_CONNECT ? arrivals_add(&arrivals, frame.value)
                                             : mux_receive(mux, &frame, body)) < 0)
                return -1;
    }
    return 0;
}

int exec_server_main(void)
{
    static struct mux mux;
    sigset_t all, children;

    umask(own_umask = umask(0));
    sigfillset(&all);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);

    /* Not dumpable: the box's programs share this user, and must not reach the transport. */
    int signals = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 || sigprocmask(SIG_SETMASK, &all, NULL) < 0)
        (void)fail_errno("cannot set up the box's exec server");
    else if (transport_open(&mux.transport, STDIN_FILENO, STDOUT_FILENO) == 0 &&
             serve(&mux, signals) == 0)
        return 0;
    return say_error();
}

struct server_start {
    int transport;
    int (*enter)(void *context);
    void *context;
};

static int prepare_server(void *context)
{
    const struct server_start *start = context;

    if (start->enter(start->context) == 0)
        return 0;
    connection_refuse(start->transport, error_text());
    return -1;
}

static int run_server(void *context __attribute__((unused)))
{
    return exec_server_main();
}

/*
 * The box's programs are already running. An exec would make the child dumpable for a moment, in
 * which they could trace it, so there is none. Its own session keeps it from the command's
 * terminal.
 */
void exec_server_start(int transport, int (*enter_box)(void *context), void *context)
{
    AUTO_FD int taken = transport;

    if (spawn(&(struct spawn){.function = run_server,
                              .name = "exec-server",
                              .prepare = prepare_server,
                              .context = &(struct server_start){taken, enter_box, context},
                              .fds = FDS(taken, taken, SPAWN_NULL),
                              .group = GROUP_NEW_SESSION,
                              .outlives_parent = true},
              NULL) < 0)
        connection_refuse(taken, NO_ROOM_FOR_PROCESS);
}
