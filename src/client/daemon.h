/* Asking the holder of a long-lived box to reset or stop it. */
#pragma once

#include "lib/proto/daemon.h"
#include "state/long_lived_box.h"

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
