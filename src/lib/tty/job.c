#include "lib/tty/job.h"

#include "lib/base/error.h"

#include <signal.h>
#include <sys/signalfd.h>

/* A terminal sends its signals to a whole job, and kill(1) sends the others to one process. */
static const struct {
    int number;
    bool to_job;
} passed_on[] = {
    {SIGHUP, true},   {SIGINT, true},   {SIGQUIT, true},  {SIGTSTP, true},  {SIGCONT, true},
    {SIGWINCH, true}, {SIGTERM, false}, {SIGUSR1, false}, {SIGUSR2, false}, {SIGALRM, false},
};

int job_take_signals(void)
{
    sigset_t taken;

    sigemptyset(&taken);
    for (size_t i = 0; i < COUNT(passed_on); i++)
        sigaddset(&taken, passed_on[i].number);
    sigaddset(&taken, SIGIO);

    AUTO_FD int signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    sigaddset(&taken, SIGPIPE);
    if (signals < 0 || sigprocmask(SIG_BLOCK, &taken, NULL) < 0)
        return fail_errno("cannot set up signal handling");
    return take_fd(&signals);
}

bool job_passes(int number, bool *to_job)
{
    for (size_t i = 0; i < COUNT(passed_on); i++)
        if (passed_on[i].number == number) {
            *to_job = passed_on[i].to_job;
            return true;
        }
    return false;
}

int job_next_signal(int signals, const struct terminal *terminal)
{
    struct signalfd_siginfo info;

    if (read(signals, &info, sizeof info) < 0)
        return 0;
    if (info.ssi_signo != SIGIO)
        terminal_resize(terminal); /* also after a stop, when no SIGWINCH has come */
    return info.ssi_signo == SIGWINCH && terminal->master >= 0 ? 0 : (int)info.ssi_signo;
}

void job_suspend(struct terminal *terminal)
{
    sigset_t stop;

    terminal_release(terminal);
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    /* The rest of this process's job stops only if that is what the user has just typed. */
    kill(terminal->suspend_typed ? 0 : getpid(), SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    terminal->suspend_typed = false;
    raise(SIGCONT); /* in an orphaned job nothing stopped, and nobody else would send it */
}
