#include "frontends/route/link.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/http/reader.h"

enum {
    CONNECT_MS = 2500,   /* enough for one lost packet */
    IDLE_MS = 30 * 1000, /* well before a server closes it, which a request could cross */
    IDLE_MAX = 32,
};

static void close_link(struct server_link *link)
{
    wire_close(&link->wire);
    http_free(&link->response);
    free(link);
}

static void leave_pool(struct server_link *link)
{
    TAILQ_REMOVE(&link->pool->idle, link, in_pool);
    link->pool->idle_count--;
}

void link_pool_sweep(struct link_pool *pool, bool closes_all)
{
    for (struct server_link *link = TAILQ_FIRST(&pool->idle), *next; link; link = next) {
        next = TAILQ_NEXT(link, in_pool);
        if (closes_all || link->wire.watch.readable || link->due <= loop_now()) {
            leave_pool(link);
            close_link(link);
        }
    }
}

static struct server_link *dial(struct link_pool *pool, struct task *task)
{
    AUTO_FD int fd =
        socket(pool->address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    AUTO_FREE struct server_link *link = xalloc(sizeof *link);

    if (fd < 0 ||
        (connect(fd, &pool->address.any, sizeof pool->address) < 0 && errno != EINPROGRESS)) {
        (void)fail_errno("cannot connect");
        return NULL;
    }
    if (wire_open(&link->wire, take_fd(&fd), task) < 0)
        return NULL;
    link->pool = pool;
    link->due = loop_now() + (int64_t)CONNECT_MS * NS_PER_MS;
    task_set_timeout(task, CONNECT_MS);
    return take(&link);
}

struct server_link *link_open(struct link_pool *pool, struct task *task)
{
    link_pool_sweep(pool, false);

    struct server_link *link = TAILQ_FIRST(&pool->idle);
    if (link)
        leave_pool(link);
    else if (!(link = dial(pool, task)))
        return NULL;
    link->wire.watch.task = task;
    link->has_sent = link->has_heard = false;
    http_begin(&link->response, HTTP_RESPONSE);
    pool->busy_count++;
    return link;
}

void link_release(struct server_link *link, bool is_whole)
{
    if (!link)
        return;

    struct link_pool *pool = link->pool;
    pool->busy_count--;
    if (!is_whole || link->response.closes || link->is_cut || pool->idle_count >= IDLE_MAX ||
        buffer_length(&link->wire.in) || buffer_length(&link->wire.out)) {
        close_link(link);
        return;
    }
    http_free(&link->response);
    wire_rest(&link->wire);
    link->wire.watch.task = pool->task;
    link->due = loop_now() + (int64_t)IDLE_MS * NS_PER_MS;
    link->is_reused = true;
    TAILQ_INSERT_HEAD(&pool->idle, link, in_pool);
    pool->idle_count++;
}

/* A server may answer and close before it has the whole body, so a failed write is no error. */
int link_send(struct server_link *link)
{
    link->is_connected |= link->wire.watch.writable;
    if (!link->is_connected && link->due <= loop_now())
        return fail("cannot connect within %.1f s", CONNECT_MS / 1000.0);

    enum progress progress = link->is_cut ? STALLED : wire_send(&link->wire);
    if (progress == FINISHED && !link->has_sent)
        return fail_errno("cannot connect");
    link->has_sent |= progress == MOVED;
    link->is_cut |= progress == FINISHED;
    return progress == MOVED ? MOVED : STALLED;
}

static enum progress fill(struct server_link *link)
{
    enum progress progress = buffer_length(&link->wire.in) ? MOVED : wire_receive(&link->wire);

    link->has_heard |= progress == MOVED;
    return progress;
}

int link_read_head(struct server_link *link)
{
    enum progress progress = link->response.has_head ? MOVED : fill(link);

    if (progress != MOVED)
        return progress == FINISHED ? fail("it closed the connection") : STALLED;

    int is_whole = link->response.has_head ? 1 : http_read_head(&link->response, &link->wire.in);
    return is_whole < 0 ? fail_context("its answer is malformed") : is_whole ? FINISHED : MOVED;
}

int link_read_body(struct server_link *link, struct span *piece)
{
    struct http *response = &link->response;
    bool is_raw = response->status == HTTP_STATUS_SWITCHING_PROTOCOLS;

    *piece = (struct span){0};
    if (response->complete && !is_raw)
        return FINISHED;

    enum progress progress = fill(link);
    if (progress == FINISHED && !is_raw && response->framing != BODY_UNTIL_END)
        return fail("it closed the connection");
    if (progress != MOVED)
        return (int)progress;
    if (is_raw)
        *piece = buffer_take(&link->wire.in, SIZE_MAX);
    else if (http_read_body(response, &link->wire.in, piece) < 0)
        return fail_context("its answer is malformed");
    return response->complete && !is_raw ? FINISHED : MOVED;
}

int link_collect_body(struct server_link *link, struct buffer *body, size_t limit)
{
    struct span piece;
    int progress = link_read_body(link, &piece);

    if (buffer_length(body) + piece.length > limit)
        return fail("its answer is over %s", text_size(limit).text);
    buffer_add(body, piece.data, piece.length);
    return progress;
}
