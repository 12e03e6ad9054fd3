#include "lib/os/stop_signals.h"

#include <stddef.h>

sigset_t stop_signals_block(sigset_t *before)
{
    struct sigaction hangup;
    sigset_t endings;

    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    /* The kernel queues a blocked signal even if it is ignored. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &endings, before);
    return endings;
}
