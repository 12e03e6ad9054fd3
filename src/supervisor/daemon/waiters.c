#include "supervisor/daemon/waiters.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

bool waiters_add(struct waiters *waiters, int connection, enum daemon_message type)
{
    AUTO_FD int taken = connection;

    if (waiters->count == WAITERS_MAX)
        return false;
    fcntl(taken, F_SETFL, O_NONBLOCK);
    waiters->items[waiters->count++] = (struct daemon_waiter){take_fd(&taken), type};
    return true;
}

void waiters_drop(struct waiters *waiters, struct daemon_waiter *waiter)
{
    close(waiter->connection);
    *waiter = waiters->items[--waiters->count];
}

size_t waiters_count(const struct waiters *waiters, unsigned requests)
{
    size_t count = 0;

    for (size_t i = 0; i < waiters->count; i++)
        count += !!(requests & REQUEST(waiters->items[i].type));
    return count;
}

void waiters_tell(struct waiters *waiters, unsigned requests, const struct message *message)
{
    for (size_t i = waiters->count; i-- > 0;)
        if ((requests & REQUEST(waiters->items[i].type)) &&
            channel_send(waiters->items[i].connection, message, NULL, 0) < 0 && errno != EAGAIN)
            waiters_drop(waiters, &waiters->items[i]);
}

void waiters_answer(struct waiters *waiters, unsigned requests, const struct message *message)
{
    waiters_tell(waiters, requests, message);
    for (size_t i = waiters->count; i-- > 0;)
        if (requests & REQUEST(waiters->items[i].type))
            waiters_drop(waiters, &waiters->items[i]);
}

struct message daemon_refusal(int reason, const char *why)
{
    struct message message = {DAEMON_REFUSED, reason};

    snprintf(message.text, sizeof message.text, "%s", why);
    return message;
}

void waiters_refuse(struct waiters *waiters, unsigned requests, int reason, const char *why)
{
    struct message message = daemon_refusal(reason, why);

    waiters_answer(waiters, requests, &message);
}

void waiters_forget_gone(struct waiters *waiters)
{
    for (size_t i = waiters->count; i-- > 0;)
        if (poll(&(struct pollfd){waiters->items[i].connection, POLLRDHUP}, 1, 0) > 0)
            waiters_drop(waiters, &waiters->items[i]);
}
