/*
 * Typed messages, with descriptors, between two of motte's processes. These set errno, and no error
 * message.
 */
#pragma once

#include "lib/base/scope.h"

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

enum { MESSAGE_FDS_MAX = 4 };

/* What the fields mean is up to the protocol that names the types. */
struct message {
    int type;
    int value, extra;
    uint64_t id;
    char text[PATH_MAX]; /* always NUL-ended on arrival */
};

int channel_pair(int *one, int *other);
int channel_send(int channel, const struct message *message, const int *fds, size_t fd_count);

/* A message that is only a type and a value. */
int channel_send_value(int channel, int type, int value);

/*
 * Returns 1, or 0 when the other side has gone. `fds` has MESSAGE_FDS_MAX places, which hold -1
 * where none came; if it is NULL, whatever came is closed.
 */
int channel_receive(int channel, struct message *message, int *fds);

/* For those `fds`: closes all that were not taken, so that a sender cannot use up descriptors. */
#define AUTO_MESSAGE_FDS SCOPED(message_fds_close)

static inline void message_fds_close(int (*fds)[MESSAGE_FDS_MAX])
{
    for (size_t i = 0; i < MESSAGE_FDS_MAX; i++)
        fd_close(&(*fds)[i]);
}

/* A socket called `name` in the folder `dir`, whose own path may be too long for an address. */
int socket_listen_at(int dir, const char *name, int type);  /* it does not block */
int socket_connect_at(int dir, const char *name, int type); /* waits 10 s at most for its turn */

/* A new socket that is bound to `address`, and listens unless it is for datagrams. */
int socket_listen_on(const void *address, size_t length, int type);
