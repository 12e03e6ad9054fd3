/* Bytes on their way from one descriptor to another, moved only when poll says that they can be. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct relay {
    int from, to; /* not owned; `from` is -1 when there is nothing more to read */
    size_t start, end;
    struct status_line *through; /* of the terminal that `to` is; or NULL */
    char buffer[16384];
};

static inline bool relay_is_empty(const struct relay *relay)
{
    return relay->start == relay->end;
}

/* What to wait for: room to write if it holds bytes, else bytes to read. */
struct pollfd relay_wait(const struct relay *relay);

/* Reads into an empty relay, as read(2) would. */
ssize_t relay_fill(struct relay *relay);

/* Writes what it can, or with `all` waits until it has. On an error the bytes are dropped. */
int relay_flush(struct relay *relay, bool all);
