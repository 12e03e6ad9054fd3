#include "frontends/route/caller.h"

#include "frontends/route/answer.h"
#include "frontends/route/router.h"
#include "frontends/route/routing.h"
#include "frontends/route/status.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/http/reader.h"
#include "lib/http/tls.h"

/* A server has the same limits. It alone times a request's body, and the silence of a box. */
enum {
    STEPS_A_TURN = 16,
    HEAD_MS = 5 * 1000,
    IDLE_MS = 75 * 1000,
    UNREAD_MS = 120 * 1000,
    LINGER_MS = 2 * 1000,
    TICK_MS = 10 * 1000,
    LAST_CALL_MS = 1000, /* at a stop, since a request may be on its way */
};

/* Whoever began a request longest ago is first. */
static TAILQ_HEAD(, caller) all = TAILQ_HEAD_INITIALIZER(all);
static size_t count;

size_t callers_count(void)
{
    return count;
}

bool caller_closes(struct caller *caller)
{
    return caller->is_last |= !caller->request.complete || router.is_stopping;
}

static void close_caller(struct caller *caller)
{
    routing_end(caller->routing);
    wire_close(&caller->wire);
    loop_remove(&caller->task);
    http_free(&caller->request);
    TAILQ_REMOVE(&all, caller, in_all);
    count--;
    free(caller);
}

static enum progress enter(struct caller *caller, enum caller_phase phase, int64_t milliseconds)
{
    caller->phase = phase;
    task_set_timeout(&caller->task, milliseconds);
    return MOVED;
}

static enum progress respond(struct caller *caller)
{
    routing_end(take(&caller->routing));
    return enter(caller, CALLER_RESPONDING, TICK_MS);
}

static enum progress refuse_request(struct caller *caller, unsigned status)
{
    answer_error(caller, status);
    return respond(caller);
}

static enum progress await_request(struct caller *caller)
{
    enum progress progress = buffer_length(&caller->wire.in) ? MOVED : wire_receive(&caller->wire);

    if (progress == STALLED && task_timed_out(&caller->task))
        return FINISHED;
    if (progress == STALLED && router.is_stopping && !caller->is_last) {
        caller->is_last = true;
        task_set_timeout(&caller->task, LAST_CALL_MS);
    }
    if (progress != MOVED)
        return progress;
    http_begin(&caller->request, HTTP_REQUEST);
    TAILQ_REMOVE(&all, caller, in_all);
    TAILQ_INSERT_TAIL(&all, caller, in_all);
    return enter(caller, CALLER_HEAD, HEAD_MS);
}

static enum progress admit(struct caller *caller)
{
    struct route_destination to = destination_of(&caller->request);

    router.totals.requests++;
    caller->is_last |=
        caller->request.is_1_0 || http_lists(&caller->request, "Connection", "close");
    if (to.kind == TO_ROUTER) {
        status_answer(caller);
        return respond(caller);
    }
    if (buffers_held() > ROUTER_BUFFERED_MAX) {
        (void)fail("the router's buffers are full");
        return refuse_request(caller, HTTP_STATUS_SERVICE_UNAVAILABLE);
    }
    caller->routing = routing_begin(caller, &to);
    return caller->routing ? enter(caller, CALLER_WORK, TICK_MS)
                           : refuse_request(caller, HTTP_STATUS_BAD_REQUEST);
}

static enum progress read_head(struct caller *caller)
{
    int is_whole = http_read_head(&caller->request, &caller->wire.in);

    if (is_whole < 0) {
        (void)fail_context("the request is malformed");
        return refuse_request(caller, HTTP_STATUS_BAD_REQUEST);
    }
    if (!is_whole && task_timed_out(&caller->task)) {
        (void)fail("the request's headers took over %d s to arrive", HEAD_MS / 1000);
        return refuse_request(caller, HTTP_STATUS_REQUEST_TIMEOUT);
    }
    return is_whole ? admit(caller) : wire_receive(&caller->wire);
}

/* Whether the client has stopped reading. */
static bool tick(struct caller *caller)
{
    if (task_timed_out(&caller->task))
        task_set_timeout(&caller->task, TICK_MS);
    return buffer_length(&caller->wire.out) &&
           loop_now() - caller->last_sent > (int64_t)UNREAD_MS * NS_PER_MS;
}

static enum progress work(struct caller *caller)
{
    enum progress progress = routing_step(caller->routing);

    return progress == FINISHED ? respond(caller) : tick(caller) ? FINISHED : progress;
}

/* The next request waits until this answer has gone, so that answers cannot pile up. */
static enum progress finish_response(struct caller *caller)
{
    if (buffer_length(&caller->wire.out))
        return tick(caller) ? FINISHED : STALLED;
    http_free(&caller->request);
    if (!caller->is_last)
        return enter(caller, CALLER_IDLE, IDLE_MS);
    if (caller->wire.tls)
        tls_end(caller->wire.tls);
    shutdown(caller->wire.watch.fd, SHUT_WR);
    return enter(caller, CALLER_LINGER, LINGER_MS);
}

/* To close with bytes unread would reset the connection, and lose the answer. */
static enum progress linger(struct caller *caller)
{
    buffer_take(&caller->wire.in, SIZE_MAX);
    return task_timed_out(&caller->task) ? FINISHED : wire_receive(&caller->wire);
}

static enum progress step(struct caller *caller)
{
    static enum progress (*const phases[])(struct caller *) = {
        [CALLER_IDLE] = await_request,         [CALLER_HEAD] = read_head, [CALLER_WORK] = work,
        [CALLER_RESPONDING] = finish_response, [CALLER_LINGER] = linger,
    };

    if (!buffer_length(&caller->wire.out))
        caller->last_sent = loop_now();

    enum progress stepped = phases[caller->phase](caller), sent = wire_send(&caller->wire);
    if (sent == MOVED)
        caller->last_sent = loop_now();
    return stepped > sent ? stepped : sent;
}

static void run(struct task *task)
{
    struct caller *caller = (struct caller *)task;
    enum progress progress = MOVED;

    for (int i = 0; i < STEPS_A_TURN && progress == MOVED; i++)
        progress = step(caller);
    if (progress == FINISHED)
        close_caller(caller);
    else if (progress == MOVED)
        loop_wake(task);
    else
        wire_rest(&caller->wire);
}

/* Connections for which no server works must not keep out others. */
static bool make_room(void)
{
    struct caller *caller;

    TAILQ_FOREACH (caller, &all, in_all)
        if (routing_is_waiting(caller->routing) && caller->phase != CALLER_RESPONDING) {
            close_caller(caller);
            return true;
        }
    return false;
}

void caller_open(int fd, const union socket_address *address)
{
    AUTO_FD int socket = fd;
    AUTO_FREE struct caller *made = xalloc(sizeof *made);

    if ((count >= router.callers_max && !make_room()) ||
        wire_open(&made->wire, take_fd(&socket), &made->task) < 0) {
        router.totals.refused_connections++;
        return;
    }

    struct caller *caller = take(&made);
    caller->address = address->any.sa_family == AF_UNIX
                          ? (struct address_text){"unknown"}
                          : address_text(socket_address_host(address));
    caller->wire.watch.readable = caller->wire.watch.writable = true;
    TAILQ_INSERT_TAIL(&all, caller, in_all);
    count++;
    loop_add(&caller->task, run);
    enter(caller, CALLER_IDLE, HEAD_MS);
    if (tls_is_offered() && !(caller->wire.tls = tls_open(fd)))
        close_caller(caller);
}
