#include "guest/mux/launch.h"

#include "guest/ask.h"
#include "guest/mux/reverse.h"
#include "lib/base/error.h"
#include "lib/mux/client.h"
#include "lib/mux/connections.h"
#include "lib/proto/init.h"

#include <sys/prctl.h>

enum { LAST_SIGNAL = 64 };

static void report_command(const struct exec_spec *request, pid_t pid)
{
    if (!request->reports_execs)
        launcher_report_exec(pid, NULL, request->argv);
}

static int on_init(struct mux *mux, void *context)
{
    const struct port_forwarder *forwarder = context;
    int number = connection_first_free(mux, REVERSE_MAX);
    AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX];
    struct message message;

    if (channel_receive(LAUNCHER_CHANNEL, &message, fds) <= 0)
        return fail("the box's first process has gone");
    if (message.type == GUEST_EXEC_SERVER && number < CONNECTIONS_MAX)
        connection_offer(mux, number, take_fd(&fds[0]));
    if (message.type == GUEST_PUBLISH && forwarder)
        forwarder->forward(forwarder->context, (unsigned)message.value);
    return 0;
}

int mux_launch(int from, int to, const struct exec_spec *request, struct port_forwarder *forwarder)
{
    struct mux_command command = {.context = forwarder,
                                  .on_started = report_command,
                                  .on_connect = reverse_serve,
                                  .on_readable = on_init,
                                  .watched = LAUNCHER_CHANNEL};
    int status = mux_client_run(from, to, request, &command);

    if (status < 0 || !command.declined)
        return status;
    launcher_report_no_program(command.declined);
    return W_EXITCODE(exit_status_of_exec(command.declined), 0);
}

void mux_exit_like(int status)
{
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    sigset_t one;

    if (!number)
        _exit(WEXITSTATUS(status));
    /* No process ends by a signal that only stops it. */
    if (number <= LAST_SIGNAL && (number < SIGSTOP || number > SIGTTOU)) {
        prctl(PR_SET_DUMPABLE, 0); /* a core of this process would only mislead */
        signal(number, SIG_DFL);
        kill(getpid(), number);
        sigemptyset(&one);
        sigaddset(&one, number);
        sigprocmask(SIG_UNBLOCK, &one, NULL);
    }
    _exit(EXIT_SIGNAL_BASE + number);
}
