/* The signals by which a person or a service manager asks a process to end. */
#pragma once

#include <signal.h>

/*
 * Blocks SIGINT, SIGTERM and SIGHUP, and returns them, as for a signalfd. A SIGHUP that is ignored,
 * as by nohup, is left so. `before` may be NULL.
 */
sigset_t stop_signals_block(sigset_t *before);
