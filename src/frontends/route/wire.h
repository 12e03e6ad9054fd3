/* A socket with its two buffers, toward a client or a server. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/os/loop.h"

/* No more is read for a wire that has this much to send. */
enum { WIRE_BACKLOG = 128 << 10 };

struct wire {
    struct watch watch;
    struct ssl_st *tls; /* or NULL */
    struct buffer in, out;
};

int wire_open(struct wire *wire, int fd, struct task *task); /* takes `fd`, even if it fails */
void wire_close(struct wire *wire);

/* FINISHED means that the other end has closed, or that the connection has failed. */
enum progress wire_receive(struct wire *wire);
enum progress wire_send(struct wire *wire);

void wire_rest(struct wire *wire); /* frees the buffers that are empty */

static inline bool wire_is_behind(const struct wire *wire)
{
    return buffer_length(&wire->out) >= WIRE_BACKLOG;
}
