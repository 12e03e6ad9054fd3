#include "lib/tty/relay.h"

#include "lib/tty/status_line.h"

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
        const char *bytes = relay->buffer + relay->start;
        size_t length = relay->end - relay->start;
        ssize_t wrote = relay->through ? status_line_write(relay->through, bytes, length)
                                       : write(relay->to, bytes, length);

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
