/*
 * OpenSSL never touches the descriptor: it reads and writes the buffers. So its writes always
 * succeed, and one system call carries many records.
 */
#include "helpers/gateway/connections/sock.h"

#include "lib/base/alloc.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <string.h>
#include <sys/socket.h>

enum {
    RECORD_BYTES = SSL3_RT_MAX_PLAIN_LENGTH,
    RECORD_OVERHEAD = 64,
    LARGE_READ = 256 << 10,
    MEDIUM_READ = 32 << 10,
    SMALL_READ = 4096,
    /* Reads shrink as all buffers together fill. */
    LARGE_READS_BELOW = 8 << 20,
    MEDIUM_READS_BELOW = 48 << 20,
};

int sock_open(struct sock *sock, int fd, struct task *task)
{
    /*
     * Any batching of small writes is left to the sender. Keepalives detect a dead peer, since
     * connections may be idle for long.
     */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){60}, sizeof(int));
    *sock = (struct sock){0};
    if (loop_watch(&sock->watch, fd, task) == 0)
        return 0;
    fd_close(&sock->watch.fd);
    return -1;
}

bool sock_is_open(const struct sock *sock)
{
    return sock->watch.fd >= 0;
}

static int bio_read(BIO *bio, char *data, size_t room, size_t *length)
{
    struct span taken = buffer_take(&((struct sock *)BIO_get_data(bio))->encrypted_in, room);

    BIO_clear_retry_flags(bio);
    if (!(*length = taken.length))
        BIO_set_retry_read(bio);
    else
        memcpy(data, taken.data, taken.length);
    return taken.length > 0;
}

static int bio_write(BIO *bio, const char *data, size_t length, size_t *taken)
{
    buffer_add(&((struct sock *)BIO_get_data(bio))->encrypted_out, data, *taken = length);
    return 1;
}

static long bio_control(BIO *bio __attribute__((unused)), int command,
                        long number __attribute__((unused)), void *pointer __attribute__((unused)))
{
    return command == BIO_CTRL_FLUSH;
}

void sock_start_tls(struct sock *sock, SSL *tls)
{
    static BIO_METHOD *method;

    if (!method) {
        method = allocated(BIO_meth_new(BIO_TYPE_SOURCE_SINK, "wire"));
        BIO_meth_set_read_ex(method, bio_read);
        BIO_meth_set_write_ex(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }

    BIO *bio = allocated(BIO_new(method));
    BIO_set_data(bio, sock);
    SSL_set_bio(sock->tls = tls, bio, bio);
    sock->encrypted_in = sock->in;
    sock->in = (struct buffer){0};
}

static bool read_socket(struct sock *sock, struct buffer *into)
{
    size_t room = buffers_held() < LARGE_READS_BELOW    ? LARGE_READ
                  : buffers_held() < MEDIUM_READS_BELOW ? MEDIUM_READ
                                                        : SMALL_READ;

    if (!sock->watch.readable || sock->at_eof)
        return false;

    ssize_t got = recv(sock->watch.fd, buffer_reserve(into, room), room, 0);
    if (got < 0 && errno == EAGAIN)
        return sock->watch.readable = false;
    sock->at_eof = got <= 0;
    sock->read_failed = got < 0;
    into->end += got > 0 ? (size_t)got : 0;
    sock->watch.readable = (size_t)got == room || sock->watch.hung_up;
    return true;
}

int sock_handshake(struct sock *sock)
{
    do {
        int result = SSL_do_handshake(sock->tls), error = SSL_get_error(sock->tls, result);

        sock_flush(sock);
        if (error != SSL_ERROR_WANT_READ || sock->at_eof)
            return result == 1 ? 1 : -1;
    } while (read_socket(sock, &sock->encrypted_in));
    return 0;
}

/* A long input may complete a record that had begun before, and so yield more than its length. */
static void decrypt_input(struct sock *sock)
{
    size_t room = buffer_length(&sock->encrypted_in);

    buffer_reserve(&sock->in, room < SMALL_READ ? room : room + RECORD_BYTES);
    for (; room; room = buffer_length(&sock->encrypted_in) + (size_t)SSL_pending(sock->tls)) {
        size_t got = 0;
        int done = SSL_read_ex(sock->tls, buffer_reserve(&sock->in, room), room, &got);
        int error = done ? SSL_ERROR_NONE : SSL_get_error(sock->tls, done);

        sock->in.end += got;
        if (error != SSL_ERROR_NONE && error != SSL_ERROR_WANT_READ) {
            sock->at_eof = true;
            sock->read_failed = error != SSL_ERROR_ZERO_RETURN;
            buffer_take(&sock->encrypted_in, SIZE_MAX);
            ERR_clear_error();
            return;
        }
    }
}

/* OpenSSL takes all that is read at once, so one buffer serves every socket in turn. */
bool sock_receive(struct sock *sock)
{
    static struct buffer shared;

    if (!sock->tls)
        return read_socket(sock, &sock->in);
    if (buffer_length(&sock->encrypted_in)) { /* left by the handshake */
        decrypt_input(sock);
        return true;
    }
    if (!read_socket(sock, &shared))
        return false;
    buffer_free(&sock->encrypted_in);
    sock->encrypted_in = shared;
    decrypt_input(sock);
    shared = sock->encrypted_in;
    sock->encrypted_in = (struct buffer){0};
    return true;
}

static void encrypt_output(struct sock *sock, struct span data)
{
    if (!data.length)
        return;
    buffer_reserve(&sock->encrypted_out,
                   data.length + (data.length / RECORD_BYTES + 1) * RECORD_OVERHEAD);
    if (!SSL_write_ex(sock->tls, data.data, data.length, &(size_t){0})) {
        sock->write_failed = true;
        ERR_clear_error();
    }
}

void sock_put(struct sock *sock, struct span data)
{
    if (!sock->tls || data.length < RECORD_BYTES) {
        buffer_add(&sock->out, data.data, data.length);
        return;
    }
    encrypt_output(sock, buffer_take(&sock->out, SIZE_MAX));
    encrypt_output(sock, data);
}

static bool write_socket(struct sock *sock, struct buffer *from)
{
    struct span waiting = buffer_span(from);

    if (!waiting.length || !(sock->watch.writable || sock->write_failed))
        return false;

    ssize_t sent =
        sock->write_failed ? 0 : send(sock->watch.fd, waiting.data, waiting.length, MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
        return sock->watch.writable = false;
    sock->write_failed |= sent < 0;
    buffer_take(from, sock->write_failed ? SIZE_MAX : (size_t)sent);
    return true;
}

bool sock_flush(struct sock *sock)
{
    if (sock->tls)
        encrypt_output(sock, buffer_take(&sock->out, SIZE_MAX));

    bool moved = write_socket(sock, sock->tls ? &sock->encrypted_out : &sock->out);
    if (!sock->wants_shutdown || sock->is_shut_down || !sock_is_flushed(sock))
        return moved;
    shutdown(sock->watch.fd, SHUT_WR);
    return sock->is_shut_down = true;
}

size_t sock_unsent(const struct sock *sock)
{
    return buffer_length(&sock->out) + buffer_length(&sock->encrypted_out);
}

bool sock_is_flushed(const struct sock *sock)
{
    return !sock_unsent(sock);
}

void sock_shutdown(struct sock *sock)
{
    if (sock->tls && !sock->wants_shutdown) {
        encrypt_output(sock, buffer_take(&sock->out, SIZE_MAX));
        SSL_shutdown(sock->tls);
        ERR_clear_error();
    }
    sock->wants_shutdown = true;
}

static void each_buffer(struct sock *sock, void (*act)(struct buffer *buffer))
{
    act(&sock->in);
    act(&sock->out);
    act(&sock->encrypted_in);
    act(&sock->encrypted_out);
}

void sock_free_idle(struct sock *sock)
{
    each_buffer(sock, buffer_free_if_empty);
}

void sock_close(struct sock *sock)
{
    SSL_free(sock->tls);
    each_buffer(sock, buffer_free);
    loop_unwatch(&sock->watch);
    *sock = (struct sock)SOCK_CLOSED;
}

void sock_reset(struct sock *sock)
{
    if (sock_is_open(sock))
        setsockopt(sock->watch.fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    sock_close(sock);
}
