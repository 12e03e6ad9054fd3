#include "frontends/serve/peer.h"

#include "frontends/serve/metrics.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/routes.h"
#include "frontends/serve/server.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/http/reader.h"
#include "lib/http/tls.h"
#include "lib/http/writer.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

enum {
    READ_BYTES = 64 << 10,
    STEPS_A_TURN = 16,
    HEAD_MS = 5 * 1000, /* from its first byte; and for a body, with a second more for each */
    BODY_BYTES_A_SECOND = 64 << 10,
    IDLE_MS = 75 * 1000,
    LINGER_MS = 2 * 1000,
    TICK_MS = 10 * 1000,
    KEEPALIVE_TICKS = 3,
    QUIET_TICKS_MAX = 12,
    PROBE_AFTER_S = 60, /* of silence, to learn of a client that has vanished */
    TLS_HANDSHAKE = 0x16,
};

/* Whoever began a request longest ago is first. */
static TAILQ_HEAD(, peer) all = TAILQ_HEAD_INITIALIZER(all);
static size_t count;

size_t peers_count(void)
{
    return count;
}

struct peer *peers_next(const struct peer *peer)
{
    return peer ? TAILQ_NEXT(peer, in_all) : TAILQ_FIRST(&all);
}

const char *peer_field(const struct peer *peer, const char *name)
{
    const char *value;

    http_find(&peer->http, name, &value);
    return value;
}

char *peer_origin(const struct peer *peer)
{
    bool is_secure = peer->tls || http_lists(&peer->http, "X-Forwarded-Proto", "https");

    return xformat("http%s://%s", is_secure ? "s" : "", peer_field(peer, "Host"));
}

static void end_request(struct peer *peer)
{
    struct request *request = &peer->request;

    if (request->drop)
        request->drop(peer);
    routes_release(peer);
    buffer_free(&request->body);
    buffer_free(&request->fields);
    json_decref(request->message);
    json_decref(request->details);
    *request = (struct request){0};
}

void peer_close(struct peer *peer)
{
    end_request(peer);
    tls_close(peer->tls);
    loop_unwatch(&peer->watch);
    loop_remove(&peer->task);
    http_free(&peer->http);
    buffer_free(&peer->in);
    buffer_free(&peer->out);
    TAILQ_REMOVE(&all, peer, in_all);
    count--;
    free(peer);
}

void peers_close_all(void)
{
    for (struct peer *peer = TAILQ_FIRST(&all), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, in_all);
        peer_close(peer);
    }
}

/* As read, and it clears the flag if it would block. */
static ssize_t read_bytes(struct peer *peer, char *bytes, size_t length)
{
    int fd = peer->watch.fd;

    if (!peer->has_spoken && recv(fd, bytes, 1, MSG_PEEK) > 0) {
        peer->has_spoken = true;
        if (*bytes == TLS_HANDSHAKE && tls_is_offered() && !(peer->tls = tls_open(fd)))
            return 0;
    }
    if (peer->tls)
        return tls_read(peer->tls, &peer->watch, bytes, length);

    ssize_t got = peer->has_spoken ? read(fd, bytes, length) : -1;
    if (!peer->has_spoken)
        errno = peer->watch.hung_up ? EPIPE : EAGAIN;
    peer->watch.readable = got > 0;
    return got;
}

static ssize_t write_bytes(struct peer *peer, struct span bytes)
{
    if (peer->tls)
        return tls_write(peer->tls, &peer->watch, bytes.data, bytes.length);

    ssize_t sent = write(peer->watch.fd, bytes.data, bytes.length);
    peer->watch.writable = sent >= 0;
    return sent;
}

static enum progress receive(struct peer *peer)
{
    if (!peer->watch.readable)
        return STALLED;

    ssize_t got = read_bytes(peer, buffer_reserve(&peer->in, READ_BYTES), READ_BYTES);
    if (got <= 0)
        return got < 0 && errno == EAGAIN ? STALLED : FINISHED;
    peer->in.end += (size_t)got;
    peer->quiet_ticks = 0;
    return MOVED;
}

static enum progress send_some(struct peer *peer)
{
    struct span rest = buffer_span(&peer->out);

    if (!rest.length || !peer->watch.writable)
        return STALLED;

    ssize_t sent = write_bytes(peer, rest);
    if (sent < 0)
        return errno == EAGAIN ? STALLED : FINISHED;
    if (peer_is_behind(peer))
        routes_resume(peer);
    buffer_take(&peer->out, (size_t)sent);
    peer->quiet_ticks = 0;
    return MOVED;
}

int peer_read_body(struct peer *peer, struct span *piece)
{
    *piece = (struct span){0};
    while (!piece->length && !peer->http.complete &&
           (buffer_length(&peer->in) || receive(peer) == MOVED)) {
        if (http_read_body(&peer->http, &peer->in, piece) < 0)
            return fail_context("the body is malformed");
        /* Framing without end must not hold the others up. */
        if (!piece->length) {
            loop_wake(&peer->task);
            break;
        }
    }
    return 0;
}

struct span peer_read_raw(struct peer *peer)
{
    if (!buffer_length(&peer->in))
        receive(peer);
    return buffer_take(&peer->in, SIZE_MAX);
}

static void enter(struct peer *peer, enum peer_phase phase, int64_t milliseconds)
{
    peer->phase = phase;
    task_set_timeout(&peer->task, milliseconds);
}

/* After a handler or a step. */
static enum progress after_step(struct peer *peer, int result)
{
    if (result < 0)
        reply_error(peer);
    if (!peer->request.is_answered)
        return STALLED;
    end_request(peer);
    enter(peer, PEER_RESPONDING, (int64_t)TICK_MS * QUIET_TICKS_MAX);
    return MOVED;
}

static enum progress await_request(struct peer *peer)
{
    enum progress progress = buffer_length(&peer->in) ? MOVED : receive(peer);

    if (progress == STALLED)
        return task_timed_out(&peer->task) || server.is_stopping ? FINISHED : STALLED;
    http_begin(&peer->http, HTTP_REQUEST);
    TAILQ_REMOVE(&all, peer, in_all);
    TAILQ_INSERT_TAIL(&all, peer, in_all);
    enter(peer, PEER_HEAD, HEAD_MS);
    return progress;
}

static enum progress read_head(struct peer *peer)
{
    int whole = http_read_head(&peer->http, &peer->in);

    if (whole < 0)
        return after_step(peer, fail_context("the request is malformed"));
    if (!whole && task_timed_out(&peer->task))
        return after_step(peer,
                          refuse(peer, TOO_SLOW, "the request's headers took over %d s to arrive",
                                 HEAD_MS / 1000));
    if (!whole)
        return receive(peer);
    peer->is_last = peer->http.is_1_0 || http_lists(&peer->http, "Connection", "close");
    if (routes_admit(peer) < 0)
        return after_step(peer, -1);
    if (http_lists(&peer->http, "Expect", "100-continue"))
        http_put_continue(&peer->out);
    enter(peer, PEER_BODY, HEAD_MS);
    return MOVED;
}

static enum progress read_body(struct peer *peer)
{
    struct span piece;

    if (peer->http.complete || !routes_body_limit(peer)) {
        enter(peer, PEER_WORK, TICK_MS);
        after_step(peer, routes_handle(peer));
        return MOVED;
    }
    if (task_timed_out(&peer->task))
        return after_step(peer, refuse(peer, TOO_SLOW, "the request's body arrived too slowly"));
    if (peer_read_body(peer, &piece) < 0 ||
        routes_check_size(peer, buffer_length(&peer->request.body) + piece.length) < 0)
        return after_step(peer, -1);
    buffer_add(&peer->request.body, piece.data, piece.length);
    peer->task.deadline += (int64_t)piece.length * NS_PER_S / BODY_BYTES_A_SECOND;
    return piece.length || peer->http.complete ? MOVED : peer->watch.hung_up ? FINISHED : STALLED;
}

static enum progress work(struct peer *peer)
{
    struct request *request = &peer->request;

    if (task_timed_out(&peer->task)) {
        task_set_timeout(&peer->task, TICK_MS);
        if (++peer->quiet_ticks >= QUIET_TICKS_MAX)
            return after_step(peer, refuse(peer, TIMED_OUT, "no data was transferred for %d s",
                                           QUIET_TICKS_MAX * TICK_MS / 1000));
        if (peer->quiet_ticks == KEEPALIVE_TICKS && request->keepalive)
            reply_message_text(peer, request->keepalive);
    }
    if (after_step(peer, request->is_answered ? 0 : request->step(peer)) == MOVED)
        return MOVED;
    return peer->watch.hung_up && !request->outlasts_client ? FINISHED : STALLED;
}

/* The next request waits until this answer has gone, so that answers cannot pile up. */
static enum progress finish_response(struct peer *peer)
{
    if (buffer_length(&peer->out))
        return task_timed_out(&peer->task) ? FINISHED : STALLED;
    http_free(&peer->http);
    if (peer->is_last && peer->tls)
        tls_end(peer->tls);
    if (peer->is_last)
        shutdown(peer->watch.fd, SHUT_WR);
    enter(peer, peer->is_last ? PEER_LINGER : PEER_IDLE, peer->is_last ? LINGER_MS : IDLE_MS);
    return MOVED;
}

/* To close with bytes unread would reset the connection, and lose the answer. */
static enum progress linger(struct peer *peer)
{
    buffer_take(&peer->in, SIZE_MAX);
    return task_timed_out(&peer->task) ? FINISHED : receive(peer);
}

static void run(struct task *task)
{
    static enum progress (*const phases[])(struct peer *) = {
        [PEER_IDLE] = await_request,
        [PEER_HEAD] = read_head,
        [PEER_BODY] = read_body,
        [PEER_WORK] = work,
        [PEER_RESPONDING] = finish_response,
        [PEER_LINGER] = linger,
    };
    struct peer *peer = (struct peer *)task;

    for (int i = 0; i < STEPS_A_TURN; i++) {
        enum progress stepped = phases[peer->phase](peer), sent = send_some(peer);

        if (stepped == FINISHED || sent == FINISHED) {
            peer_close(peer);
            return;
        }
        if (stepped == STALLED && sent == STALLED) {
            buffer_free_if_empty(&peer->in);
            buffer_free_if_empty(&peer->out);
            return;
        }
    }
    loop_wake(task);
}

/* Connections that have shown no key must not keep out one that has. */
static bool make_room(void)
{
    struct peer *peer;

    TAILQ_FOREACH (peer, &all, in_all)
        if (!peer->request.tenant) {
            peer_close(peer);
            return true;
        }
    return false;
}

void peer_open(int fd, const union socket_address *address)
{
    struct peer *peer = xalloc(sizeof *peer);

    if ((count >= server.peers_max && !make_room()) ||
        loop_watch(&peer->watch, fd, &peer->task) < 0) {
        metrics.connections_refused++;
        close(fd);
        free(peer);
        return;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){PROBE_AFTER_S}, sizeof(int));
    peer->address = *address;
    peer->watch.readable = peer->watch.writable = true;
    TAILQ_INSERT_TAIL(&all, peer, in_all);
    count++;
    loop_add(&peer->task, run);
    enter(peer, PEER_IDLE, HEAD_MS);
}
