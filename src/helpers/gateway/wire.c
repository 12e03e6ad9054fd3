/*
 * OpenSSL never touches the socket: it reads and writes the wire's buffers. So its writes always
 * succeed, and one system call carries many records.
 */
#include "helpers/gateway/wire.h"

#include "lib/base/alloc.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <string.h>
#include <sys/socket.h>

enum {
    RECORD_BYTES = SSL3_RT_MAX_PLAIN_LENGTH,
    RECORD_OVERHEAD = 64,
    GULP = 256 << 10,
    SIP = 4096,
    PLENTY = 8 << 20, /* while all buffers together hold less, a wire reads in gulps */
};

int wire_open(struct wire *wire, int fd, struct task *task)
{
    /* Small writes are the peer's to delay. A silent peer is probed, as connections may idle long.
     */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){60}, sizeof(int));
    *wire = (struct wire){0};
    if (loop_watch(&wire->watch, fd, task) == 0)
        return 0;
    fd_close(&wire->watch.fd);
    return -1;
}

bool wire_is_open(const struct wire *wire)
{
    return wire->watch.fd >= 0;
}

static int give_sealed(BIO *bio, char *data, size_t room, size_t *length)
{
    struct span taken = buffer_take(&((struct wire *)BIO_get_data(bio))->sealed_in, room);

    BIO_clear_retry_flags(bio);
    if (!(*length = taken.length))
        BIO_set_retry_read(bio);
    else
        memcpy(data, taken.data, taken.length);
    return taken.length > 0;
}

static int take_sealed(BIO *bio, const char *data, size_t length, size_t *taken)
{
    buffer_add(&((struct wire *)BIO_get_data(bio))->sealed_out, data, *taken = length);
    return 1;
}

static long control(BIO *bio __attribute__((unused)), int command,
                    long number __attribute__((unused)), void *pointer __attribute__((unused)))
{
    return command == BIO_CTRL_FLUSH;
}

void wire_secure(struct wire *wire, SSL *tls)
{
    static BIO_METHOD *method;

    if (!method) {
        method = allocated(BIO_meth_new(BIO_TYPE_SOURCE_SINK, "wire"));
        BIO_meth_set_read_ex(method, give_sealed);
        BIO_meth_set_write_ex(method, take_sealed);
        BIO_meth_set_ctrl(method, control);
    }

    BIO *bio = allocated(BIO_new(method));
    BIO_set_data(bio, wire);
    SSL_set_bio(wire->tls = tls, bio, bio);
    wire->sealed_in = wire->in;
    wire->in = (struct buffer){0};
}

static bool read_socket(struct wire *wire, struct buffer *into)
{
    size_t room = buffers_held() < PLENTY ? GULP : SIP;

    if (!wire->watch.readable || wire->ended)
        return false;

    ssize_t got = recv(wire->watch.fd, buffer_reserve(into, room), room, 0);
    if (got < 0 && errno == EAGAIN)
        return wire->watch.readable = false;
    wire->ended = got <= 0;
    wire->torn = got < 0;
    into->end += got > 0 ? (size_t)got : 0;
    wire->watch.readable = (size_t)got == room || wire->watch.hung_up;
    return true;
}

int wire_shake_hands(struct wire *wire)
{
    do {
        int result = SSL_do_handshake(wire->tls), error = SSL_get_error(wire->tls, result);

        wire_flush(wire);
        if (error != SSL_ERROR_WANT_READ || wire->ended)
            return result == 1 ? 1 : -1;
    } while (read_socket(wire, &wire->sealed_in));
    return 0;
}

static void unseal(struct wire *wire)
{
    buffer_reserve(&wire->in, buffer_length(&wire->sealed_in) + RECORD_BYTES);
    while (buffer_length(&wire->sealed_in)) {
        size_t got = 0;
        int done =
            SSL_read_ex(wire->tls, buffer_reserve(&wire->in, RECORD_BYTES), RECORD_BYTES, &got);
        int error = done ? SSL_ERROR_NONE : SSL_get_error(wire->tls, done);

        wire->in.end += got;
        if (error != SSL_ERROR_NONE && error != SSL_ERROR_WANT_READ) {
            wire->ended = true;
            wire->torn = error != SSL_ERROR_ZERO_RETURN;
            buffer_free(&wire->sealed_in);
            ERR_clear_error();
        }
    }
}

bool wire_receive(struct wire *wire)
{
    if (!wire->tls)
        return read_socket(wire, &wire->in);
    /* The handshake may have left some. */
    if (!buffer_length(&wire->sealed_in) && !read_socket(wire, &wire->sealed_in))
        return false;
    unseal(wire);
    return true;
}

static void seal(struct wire *wire, struct span data)
{
    if (!data.length)
        return;
    buffer_reserve(&wire->sealed_out,
                   data.length + (data.length / RECORD_BYTES + 1) * RECORD_OVERHEAD);
    if (!SSL_write_ex(wire->tls, data.data, data.length, &(size_t){0})) {
        wire->deaf = true;
        ERR_clear_error();
    }
}

void wire_put(struct wire *wire, struct span data)
{
    if (!wire->tls || data.length < RECORD_BYTES) {
        buffer_add(&wire->out, data.data, data.length);
        return;
    }
    seal(wire, buffer_take(&wire->out, SIZE_MAX));
    seal(wire, data);
}

static bool write_socket(struct wire *wire, struct buffer *from)
{
    struct span waiting = buffer_span(from);

    if (!waiting.length || !(wire->watch.writable || wire->deaf))
        return false;

    ssize_t sent =
        wire->deaf ? 0 : send(wire->watch.fd, waiting.data, waiting.length, MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
        return wire->watch.writable = false;
    wire->deaf |= sent < 0;
    buffer_take(from, wire->deaf ? SIZE_MAX : (size_t)sent);
    return true;
}

bool wire_flush(struct wire *wire)
{
    if (wire->tls)
        seal(wire, buffer_take(&wire->out, SIZE_MAX));

    bool moved = write_socket(wire, wire->tls ? &wire->sealed_out : &wire->out);
    if (!wire->ending || wire->shut || !wire_is_clear(wire))
        return moved;
    shutdown(wire->watch.fd, SHUT_WR);
    return wire->shut = true;
}

bool wire_is_clear(const struct wire *wire)
{
    return !buffer_length(&wire->out) && !buffer_length(&wire->sealed_out);
}

void wire_end(struct wire *wire)
{
    if (wire->tls && !wire->ending) {
        seal(wire, buffer_take(&wire->out, SIZE_MAX));
        SSL_shutdown(wire->tls);
        ERR_clear_error();
    }
    wire->ending = true;
}

static void each_buffer(struct wire *wire, void (*act)(struct buffer *buffer))
{
    act(&wire->in);
    act(&wire->out);
    act(&wire->sealed_in);
    act(&wire->sealed_out);
}

void wire_rest(struct wire *wire)
{
    each_buffer(wire, buffer_rest);
}

void wire_close(struct wire *wire)
{
    SSL_free(wire->tls);
    each_buffer(wire, buffer_free);
    loop_unwatch(&wire->watch);
    *wire = (struct wire)WIRE_CLOSED;
}

void wire_reset(struct wire *wire)
{
    if (wire_is_open(wire))
        setsockopt(wire->watch.fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    wire_close(wire);
}
