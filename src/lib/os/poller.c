#include "lib/os/poller.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

enum { LONGEST_WAIT_MS = 60 * 60 * 1000 };

void poller_begin(struct poller *poller)
{
    poller->wait_count = poller->entry_count = 0;
    poller->timeout_ms = -1;
}

struct pollfd *poller_add_group(struct poller *poller, size_t count, poller_handler *handler,
                                void *context)
{
    size_t first = poller->wait_count;

    /* Each loop has a fixed maximum, so this is a bug in motte. A box cannot cause it. */
    if (poller->entry_count == POLLER_HANDLERS_MAX || first + MAX(count, 1) > POLLER_WAITS_MAX)
        abort();
    poller->entries[poller->entry_count++] = (struct poller_entry){handler, context, first, count};
    while (poller->wait_count < first + MAX(count, 1))
        poller->waits[poller->wait_count++] = (struct pollfd){.fd = -1};
    return &poller->waits[first];
}

void poller_add(struct poller *poller, int fd, short events, poller_handler *handler, void *context)
{
    if (fd >= 0)
        *poller_add_group(poller, 0, handler, context) = (struct pollfd){fd, events};
}

void poller_timeout(struct poller *poller, int timeout_ms)
{
    if (timeout_ms >= 0 && (poller->timeout_ms < 0 || timeout_ms < poller->timeout_ms))
        poller->timeout_ms = timeout_ms;
}

void poller_deadline(struct poller *poller, int64_t deadline_ns)
{
    if (deadline_ns != INT64_MAX)
        poller_timeout(poller,
                       (int)MIN(MAX(deadline_ns - clock_ns(), 0) / NS_PER_MS + 1, LONGEST_WAIT_MS));
}

int poller_run(struct poller *poller)
{
    int result = 0;

    if (poll(poller->waits, poller->wait_count, poller->timeout_ms) < 0 && errno != EINTR)
        return fail_errno("cannot wait for input");
    for (size_t i = 0; i < poller->entry_count && result == 0; i++) {
        const struct poller_entry *entry = &poller->entries[i];
        const struct pollfd *waits = &poller->waits[entry->first];

        if (entry->count || waits->revents)
            result = entry->handler(entry->context, waits);
    }
    return result;
}
