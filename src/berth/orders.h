/* What a command and a holder say to each other, in base/channel messages. */
#pragma once

#include "state/berth.h"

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

struct berth_answer {
    bool is_ready;
    int status;
    char run[RUN_ID_LENGTH + 1];
};

/* Returns the line. */
int order_give(const struct berth *berth, enum berth_message order);

/* Takes it, and shows the holder's words until the answer comes: when quiet, only after an error.
 */
int order_await(int line, struct berth_answer *answer);
