#include "guest/mux/launch.h"

#include "guest/ask.h"
#include "guest/mux/reverse.h"
#include "lib/base/error.h"
#include "lib/mux/client.h"

#include <sys/prctl.h>

enum { LAST_SIGNAL = 64 };

static void report_command(const struct exec_spec *request, pid_t pid)
{
    if (!request->reports_execs)
        launcher_report_exec(pid, NULL, request->argv);
}

int mux_launch(int from, int to, const struct exec_spec *request)
{
    struct mux_command command = {.on_started = report_command, .on_connect = reverse_serve};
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
