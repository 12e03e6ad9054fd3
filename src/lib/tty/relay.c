#include "lib/tty/relay.h"

#include "lib/base/scope.h"

struct pollfd relay_wait(const struct relay *relay)
{
    return relay_is_empty(relay) ? (struct pollfd){relay->from, POLLIN}
                                 : (struct pollfd){relay->to, POLLOUT};
}

ssize_t relay_fill(struct relay *relay)
{
    ssize_t got = read(relay->from, relay->buffer, sizeof relay->buffer);

    relay->start = 0;
    relay->end = got > 0 ? (size_t)got : 0;
    return got;
}

int relay_flush(struct relay *relay, bool all)
{
    while (!relay_is_empty(relay)) {
        ssize_t wrote = write(relay->to, relay->buffer + relay->start, relay->end - relay->start);

        if (wrote < 0 && errno != EAGAIN) {
            relay->start = relay->end;
            return -1;
        }
        if (wrote > 0)
            relay->start += (size_t)wrote;
        else if (!all)
            break;
        else
            poll(&(struct pollfd){relay->to, POLLOUT}, 1, -1);
    }
    return 0;
}
