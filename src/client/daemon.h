/* Requests to the daemon of a long-lived box, such as to reset or stop it. */
#pragma once

#include "lib/os/channel.h"
#include "lib/proto/daemon.h"
#include "state/long_lived_box.h"

struct daemon_reply {
    bool is_ready;
    int status;
    char run[RUN_ID_LENGTH + 1];
    enum box_state state;
    int64_t expires_ms; /* since 1970, or 0 */
};

/* These return the connection. */
int daemon_request(const struct long_lived_box *box, const struct message *request);
int daemon_send(const struct long_lived_box *box, enum daemon_message type, const char *text);

/*
 * These print the supervisor's stderr until the reply: when quiet, only on an error. A refusal is
 * an error, with the daemon's errno. The second takes the connection.
 */
int daemon_receive(int connection, struct daemon_reply *reply);
int daemon_await(int connection, struct daemon_reply *reply);

/*
 * For a caller that receives the messages itself, and must not block. Returns 1 for a reply, 0 for
 * DAEMON_STDERR, and otherwise as above. A message of zeroes stands for the end of the connection.
 */
int daemon_read_reply(const struct message *message, struct daemon_reply *reply);

/* Starts a child that prints the supervisor's stderr, until the returned descriptor is closed. */
int daemon_follow_stderr(const struct long_lived_box *box);
