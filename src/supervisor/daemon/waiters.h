/* The clients of a box daemon that wait for a reply, each with the request that it has sent. */
#pragma once

#include "lib/os/channel.h"
#include "lib/proto/daemon.h"

#include <stdbool.h>

enum { WAITERS_MAX = 240 };

struct waiters {
    struct daemon_waiter {
        int connection;
        enum daemon_message type;
        bool has_reply; /* and stays, as for DAEMON_HOLD */
    } items[WAITERS_MAX];
    size_t count;
};

/* A set of requests. */
#define REQUEST(type) (1U << (type))
#define ALL_REQUESTS (~0U)

/* Takes the connection. Returns false if there is no room. */
bool waiters_add(struct waiters *waiters, int connection, enum daemon_message type);
void waiters_drop(struct waiters *waiters, struct daemon_waiter *waiter);
size_t waiters_count(const struct waiters *waiters, unsigned requests);

/* A client that is slow to read misses the message. */
void waiters_tell(struct waiters *waiters, unsigned requests, const struct message *message);

/* The same for their last message. */
void waiters_answer(struct waiters *waiters, unsigned requests, const struct message *message);

struct message daemon_refusal(int reason, const char *why); /* `reason` is an errno */
void waiters_refuse(struct waiters *waiters, unsigned requests, int reason, const char *why);

void waiters_forget_gone(struct waiters *waiters);
