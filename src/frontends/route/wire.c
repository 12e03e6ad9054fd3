#include "frontends/route/wire.h"

#include "lib/base/error.h"
#include "lib/http/tls.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

enum {
    READ_BYTES = 64 << 10,
    PROBE_AFTER_S = 60, /* of silence, to learn of another end that has vanished */
};

int wire_open(struct wire *wire, int fd, struct task *task)
{
    *wire = (struct wire){0};
    if (loop_watch(&wire->watch, fd, task) < 0) {
        fd_close(&wire->watch.fd);
        return fail_errno("cannot watch a connection");
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){PROBE_AFTER_S}, sizeof(int));
    return 0;
}

void wire_close(struct wire *wire)
{
    tls_close(wire->tls);
    loop_unwatch(&wire->watch);
    buffer_free(&wire->in);
    buffer_free(&wire->out);
}

enum progress wire_receive(struct wire *wire)
{
    if (!wire->watch.readable)
        return STALLED;

    char *room = buffer_reserve(&wire->in, READ_BYTES);
    ssize_t got = wire->tls ? tls_read(wire->tls, &wire->watch, room, READ_BYTES)
                            : read(wire->watch.fd, room, READ_BYTES);
    if (!wire->tls)
        wire->watch.readable = got == READ_BYTES || wire->watch.hung_up;
    if (got <= 0)
        return got < 0 && errno == EAGAIN ? STALLED : FINISHED;
    wire->in.end += (size_t)got;
    return MOVED;
}

enum progress wire_send(struct wire *wire)
{
    struct span rest = buffer_span(&wire->out);

    if (!rest.length || !wire->watch.writable)
        return STALLED;

    ssize_t sent = wire->tls ? tls_write(wire->tls, &wire->watch, rest.data, rest.length)
                             : write(wire->watch.fd, rest.data, rest.length);
    if (sent < 0 && errno != EAGAIN)
        return FINISHED;
    if (!wire->tls)
        wire->watch.writable = sent >= 0;
    if (sent < 0)
        return STALLED;
    buffer_take(&wire->out, (size_t)sent);
    return MOVED;
}

void wire_rest(struct wire *wire)
{
    buffer_free_if_empty(&wire->in);
    buffer_free_if_empty(&wire->out);
}
