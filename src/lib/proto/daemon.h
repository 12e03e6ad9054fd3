/* What a command and a holder say to each other, in base/channel messages. */
#pragma once

enum berth_message {
    /* one of these opens a line */
    BERTH_RESET = 1,
    BERTH_STOP,
    BERTH_LISTEN, /* only for the words */
    /* from the holder */
    BERTH_WORDS, /* text: a piece of what the supervisor has said */
    BERTH_READY, /* text: the run's id */
    BERTH_ENDED, /* the same, if there was one; value: its exit status */
};
