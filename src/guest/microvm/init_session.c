/*
 * In a guest whose memory can be saved, the mux's server is a child of process 1. A copy of that
 * guest has a new launcher, which knows nothing of the old one's streams. So the guest agent ends
 * that child and process 1 starts another, while all other processes go on.
 */
#include "guest/microvm/init.h"
#include "guest/mux/server.h"
#include "lib/base/error.h"
#include "lib/os/channel.h"
#include "lib/os/spawn.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

struct session {
    int mux, agent;
    void (*before_report)(void);
};

static int serve_session(void *context)
{
    const struct session *session = context;

    close(session->agent);
    return mux_server_run(session->mux, session->mux,
                          &(struct mux_server_role){mux_server_exec, session->before_report, true});
}

void sessions_serve(int mux, int agent, void (*before_report)(void))
{
    prctl(PR_SET_DUMPABLE, 0);
    do {
        pid_t server =
            spawn(&(struct spawn){.function = serve_session,
                                  .context = &(struct session){mux, agent, before_report},
                                  .keeps_all = true,
                                  .outlives_parent = true},
                  NULL);

        if (server < 0 || channel_send_value(agent, 0, server) < 0)
            return;
        while (waitpid(-1, NULL, __WALL) != server)
            continue;
    } while (poll(&(struct pollfd){agent, POLLIN}, 1, 0) > 0 &&
             channel_receive(agent, &(struct message){0}, NULL) > 0);
}

int session_replace(int init, int mux, const uint8_t marker[MARKER_BYTES])
{
    struct message server;
    char dropped[PIPE_BUF];

    AUTO_FD int old = channel_receive(init, &server, NULL) <= 0 ? -1 : pidfd_open(server.value, 0);
    if (old < 0 || channel_send_value(init, 0, 0) < 0 ||
        pidfd_send_signal(old, SIGKILL, NULL, 0) < 0 ||
        poll(&(struct pollfd){old, POLLIN}, 1, -1) < 0 || fcntl(mux, F_SETFL, O_NONBLOCK) < 0)
        return fail_errno("cannot end the guest's connection to its earlier run");
    while (read(mux, dropped, sizeof dropped) > 0)
        continue;
    if (poll(&(struct pollfd){mux, POLLOUT}, 1, -1) < 0 ||
        write(mux, marker, MARKER_BYTES) != MARKER_BYTES)
        return fail_errno("cannot connect the guest to this run");
    return 0;
}
