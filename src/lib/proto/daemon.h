/* The messages (lib/os/channel.h) between a client and the daemon of a long-lived box. */
#pragma once

enum daemon_message {
    /* Requests, one for each connection. */
    DAEMON_RESET = 1,
    DAEMON_STOP,
    DAEMON_LISTEN, /* only to get DAEMON_STDERR */
    DAEMON_AWAIT,  /* text: a run's id; answered when a later run is ready, or the box has ended */
    /* From the daemon. */
    DAEMON_STDERR, /* text: a piece of the supervisor's stderr */
    DAEMON_READY,  /* text: the run's id */
    DAEMON_ENDED,  /* the same, if there was a run; value: its exit status */
};
