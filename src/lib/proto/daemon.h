/* What a command and a daemon say to each other, in base/channel messages. */
#pragma once

enum daemon_message {
    /* one of these opens a line */
    DAEMON_RESET = 1,
    DAEMON_STOP,
    DAEMON_LISTEN, /* only for the words */
    /* from the daemon */
    DAEMON_STDERR, /* text: a piece of what the supervisor has said */
    DAEMON_READY,  /* text: the run's id */
    DAEMON_ENDED,  /* the same, if there was one; value: its exit status */
};
