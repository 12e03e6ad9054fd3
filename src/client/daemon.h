/* Requests to the daemon of a long-lived box, such as to reset or stop it. */
#pragma once

#include "lib/proto/daemon.h"
#include "state/long_lived_box.h"

struct daemon_reply {
    bool is_ready;
    int status;
    char run[RUN_ID_LENGTH + 1];
};

/* Returns the connection. */
int daemon_send(const struct long_lived_box *box, enum daemon_message type, const char *text);

/* Takes it, and prints the supervisor's stderr until the reply: when quiet, only on an error. */
int daemon_await(int connection, struct daemon_reply *reply);

/* Starts a child that prints the supervisor's stderr, until the returned descriptor is closed. */
int daemon_follow_stderr(const struct long_lived_box *box);
