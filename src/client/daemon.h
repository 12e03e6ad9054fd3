/* Asking the daemon of a long-lived box to reset or stop it. */
#pragma once

#include "lib/proto/daemon.h"
#include "state/long_lived_box.h"

struct daemon_reply {
    bool is_ready;
    int status;
    char run[RUN_ID_LENGTH + 1];
};

/* Returns the line. */
int daemon_send(const struct long_lived_box *box, enum daemon_message order);

/* Takes it, and shows the daemon's words until the answer comes: when quiet, only after an error.
 */
int daemon_await(int line, struct daemon_reply *answer);
