/*
 * One wait on a few descriptors, for a loop whose parts each say what they wait for. It is filled
 * afresh on every turn, so it keeps no state that a fork or a closed descriptor could make stale.
 * A server with many connections uses lib/os/loop.h instead.
 */
#pragma once

#include <poll.h>
#include <stddef.h>
#include <stdint.h>

enum { POLLER_WAITS_MAX = 320, POLLER_HANDLERS_MAX = 128 };

/* Anything but 0 ends the turn, and is what poller_run returns. */
typedef int poller_handler(void *context, const struct pollfd *waits);

struct poller {
    struct pollfd waits[POLLER_WAITS_MAX];
    struct poller_entry {
        poller_handler *handler;
        void *context;
        size_t first, count; /* of `waits`; a count of 0 is one wait, served only when ready */
    } entries[POLLER_HANDLERS_MAX];
    size_t wait_count, entry_count;
    int timeout_ms;
};

void poller_begin(struct poller *poller);

/* `handler` is called if `fd` is ready. A negative `fd` is passed over. */
void poller_add(struct poller *poller, int fd, short events, poller_handler *handler,
                void *context);

/* Returns `count` waits to fill in. `handler` gets them after the wait, ready or not. */
struct pollfd *poller_add_group(struct poller *poller, size_t count, poller_handler *handler,
                                void *context);

/* Both can only shorten the wait. A negative timeout and a deadline of INT64_MAX are none. */
void poller_timeout(struct poller *poller, int timeout_ms);
void poller_deadline(struct poller *poller, int64_t deadline_ns);

/* Waits, and calls the handlers in the order in which they were added. */
int poller_run(struct poller *poller);
