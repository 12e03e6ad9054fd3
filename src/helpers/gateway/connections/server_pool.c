#include "helpers/gateway/connections/server_pool.h"

#include "helpers/gateway/config.h"
#include "helpers/gateway/connections/address_check.h"
#include "helpers/gateway/connections/tls.h"
#include "helpers/gateway/host_rules.h"
#include "helpers/gateway/streams/http1.h"
#include "helpers/gateway/streams/http2.h"
#include "lib/base/alloc.h"

enum {
    STEPS_IN_A_TURN = 8,
    DIALS_AT_ONCE = 4, /* so a burst of streams is no burst of connections to an HTTP/1 server */
    SPARE_SERVERS_MAX = 256, /* in all pools together, beyond the first of each */
    SPARE_IDLE_MS = 2000,
};

struct pooled_server {
    struct task task;
    struct server_pool *pool;
    struct sock sock;
    struct dial dial;
    struct dial_failure failure;
    bool is_ready, was_used;
    bool is_dialling; /* for HTTP/2, until the server has said how many streams it takes */
    struct http1 http1;
    struct http2 *http2; /* if it speaks that instead */
    LIST_ENTRY(pooled_server) in_pool;
};

struct server_pool {
    const struct endpoint *target;
    enum dial_kind kind;
    struct task *owner;
    LIST_HEAD(, pooled_server) servers;
    TAILQ_HEAD(, server_claim) claims;
    size_t claim_count, dial_count;
    bool speaks_http1; /* the server has chosen it, or asked for it */
    bool wants_certificate, is_finishing, wants_spare;
    LIST_ENTRY(server_pool) in_wanting;
};

static size_t spare_servers;
static LIST_HEAD(, server_pool) wanting_spare;

struct server_pool *server_pool_new(const struct endpoint *target, enum dial_kind kind,
                                    struct task *owner)
{
    struct server_pool *pool = xalloc(sizeof *pool);

    *pool = (struct server_pool){target, kind, owner};
    TAILQ_INIT(&pool->claims);
    return pool;
}

/* It wakes the next in turn, when it leaves the queue. */
static void wake_first_claim(const struct server_pool *pool)
{
    if (!TAILQ_EMPTY(&pool->claims))
        loop_wake(TAILQ_FIRST(&pool->claims)->task);
}

void server_pool_withdraw(struct server_pool *pool, struct server_claim *claim)
{
    if (!claim->is_waiting)
        return;
    claim->is_waiting = false;
    TAILQ_REMOVE(&pool->claims, claim, in_pool);
    pool->claim_count--;
    wake_first_claim(pool);
}

static void set_wants_spare(struct server_pool *pool, bool wants)
{
    if (wants && !pool->wants_spare)
        LIST_INSERT_HEAD(&wanting_spare, pool, in_wanting);
    if (!wants && pool->wants_spare)
        LIST_REMOVE(pool, in_wanting);
    pool->wants_spare = wants;
}

static void release_spare(void)
{
    spare_servers--;
    for (struct server_pool *pool; (pool = LIST_FIRST(&wanting_spare));) {
        set_wants_spare(pool, false);
        wake_first_claim(pool);
    }
}

static void close_server(struct pooled_server *server)
{
    struct server_pool *pool = server->pool;

    LIST_REMOVE(server, in_pool);
    if (!LIST_EMPTY(&pool->servers))
        release_spare();
    pool->dial_count -= server->is_dialling;
    http2_free(server->http2);
    sock_close(&server->sock);
    loop_remove(&server->task);
    free(server->failure.text);
    free(server);
}

static bool has_ready_server(const struct server_pool *pool)
{
    for (const struct pooled_server *server = LIST_FIRST(&pool->servers); server;
         server = LIST_NEXT(server, in_pool))
        if (server->is_ready)
            return true;
    return false;
}

/* If the server takes no further connection, the rest can still have those that it took. */
static void fail_claims(struct server_pool *pool, struct dial_failure failure)
{
    for (struct server_claim *claim; (claim = TAILQ_FIRST(&pool->claims));) {
        claim->failure = (struct dial_failure){failure.reason, xstrdup(failure.text), failure.rule};
        loop_wake(claim->task);
        server_pool_withdraw(pool, claim);
        if (has_ready_server(pool))
            break;
    }
}

static void end_dial(struct pooled_server *server)
{
    server->pool->dial_count -= server->is_dialling;
    server->is_dialling = false;
}

static enum progress await_dial(struct pooled_server *server)
{
    struct server_pool *pool = server->pool;
    int ready = pool->is_finishing ? -1 : dial_advance(&server->dial);

    pool->wants_certificate |= server->dial.wants_certificate;
    if (ready < 0)
        fail_claims(pool, server->failure);
    if (ready <= 0)
        return ready ? FINISHED : STALLED;
    server->is_ready = true;
    if (pool->kind == DIAL_RAW ||
        (server->dial.offers_http2 && tls_chose_http2(server->sock.tls))) {
        server->http2 = http2_new(&server->sock, &server->task, NULL);
        return MOVED;
    }
    pool->speaks_http1 |= server->dial.offers_http2 || pool->kind == DIAL_HTTP;
    end_dial(server);
    return MOVED;
}

/* Between requests a server may only close. Anything that it sends ends its connection too. */
static bool is_reusable(struct pooled_server *server)
{
    while (!server->http1.closes && !buffer_length(&server->sock.in) && sock_receive(&server->sock))
        ;
    return !server->http1.closes && !server->sock.at_eof && !buffer_length(&server->sock.in);
}

/* Other pools may need its place. */
static bool has_idled_as_spare(struct pooled_server *server)
{
    bool is_spare = LIST_NEXT(LIST_FIRST(&server->pool->servers), in_pool);

    if (!is_spare || !server->task.deadline)
        task_set_timeout(&server->task, is_spare ? SPARE_IDLE_MS : 0);
    return task_timed_out(&server->task);
}

static enum progress step(struct pooled_server *server)
{
    const char *fault;

    if (!server->is_ready)
        return await_dial(server);
    if (!server->http2) /* a new one's first request must learn what the server has done */
        return server->http1.is_open || (!server->was_used && server->pool->claim_count) ||
                       (is_reusable(server) && !server->pool->is_finishing &&
                        !has_idled_as_spare(server))
                   ? STALLED
                   : FINISHED;

    enum progress progress = http2_step(server->http2, &fault);
    if (http2_has_settings(server->http2))
        end_dial(server);
    server->pool->speaks_http1 |= http2_wants_http1(server->http2);
    if (progress == FINISHED && !server->was_used) /* or it would be dialled for ever */
        fail_claims(server->pool,
                    (struct dial_failure){.text = (char[]){"the server closed the connection"}});
    return server->pool->is_finishing && sock_is_flushed(&server->sock) ? FINISHED : progress;
}

static void run(struct task *task)
{
    struct pooled_server *server = (struct pooled_server *)task;
    struct server_pool *pool = server->pool;
    enum progress progress = MOVED;

    for (int steps = 0; progress == MOVED && steps < STEPS_IN_A_TURN; steps++)
        progress = step(server);
    sock_free_idle(&server->sock);
    if (progress == FINISHED)
        close_server(server);
    else if (progress == MOVED)
        loop_wake(task);
    wake_first_claim(pool);
    if (pool->is_finishing && LIST_EMPTY(&pool->servers))
        loop_wake(pool->owner);
}

static void start_dial(struct server_pool *pool, const struct server_claim *claim)
{
    struct pooled_server *server = xalloc(sizeof *server);
    const struct endpoint *target = pool->target;

    server->pool = pool;
    server->sock = (struct sock)SOCK_CLOSED;
    server->http1 =
        (struct http1){.sock = &server->sock, .owner = &server->task, .dial = &server->dial};
    server->dial = (struct dial){
        .target = target,
        .rule = claim->rule,
        .route = rules_route(host_rules(target->host), target->host, target->port, time(NULL)),
        .kind = pool->kind,
        .offers_http2 = !claim->needs_http1 && !pool->speaks_http1,
        .approved = claim->approved,
        .sock = &server->sock,
        .task = &server->task,
        .failure = &server->failure,
    };
    spare_servers += !LIST_EMPTY(&pool->servers);
    LIST_INSERT_HEAD(&pool->servers, server, in_pool);
    pool->dial_count++;
    server->is_dialling = true;
    loop_add(&server->task, run);
}

static struct http_stream *open_on(struct pooled_server *server, const struct server_claim *claim)
{
    if (server->http2)
        return claim->needs_http1 ? NULL : http2_open(server->http2, claim->task);
    if (!server->is_ready || server->http1.is_open)
        return NULL;
    if (!server->was_used || is_reusable(server))
        return http1_open(&server->http1, claim->task);
    loop_wake(&server->task);
    return NULL;
}

/* The first connection that a claim could use is dialled whatever other pools have. */
static bool may_add_server(struct server_pool *pool, const struct server_claim *claim)
{
    const struct pooled_server *usable = LIST_FIRST(&pool->servers);

    while (usable && usable->http2 && claim->needs_http1)
        usable = LIST_NEXT(usable, in_pool);
    set_wants_spare(pool, usable && spare_servers >= SPARE_SERVERS_MAX);
    return !pool->wants_spare;
}

struct http_stream *server_pool_open(struct server_pool *pool, struct server_claim *claim)
{
    struct http_stream *stream = NULL;

    if (claim->failure.text)
        return NULL;
    if (!claim->is_waiting) {
        claim->is_waiting = true;
        TAILQ_INSERT_TAIL(&pool->claims, claim, in_pool);
        pool->claim_count++;
        if (claim != TAILQ_FIRST(&pool->claims))
            wake_first_claim(pool); /* which dials for all */
    }
    for (struct pooled_server *server = LIST_FIRST(&pool->servers);
         server && !stream && claim == TAILQ_FIRST(&pool->claims);
         server = LIST_NEXT(server, in_pool))
        if ((stream = open_on(server, claim))) {
            stream->is_reused = server->was_used;
            server->was_used = true;
            task_set_timeout(&server->task, 0);
        }
    if (stream)
        server_pool_withdraw(pool, claim);
    while (!stream && claim == TAILQ_FIRST(&pool->claims) && pool->dial_count < pool->claim_count &&
           pool->dial_count < (pool->speaks_http1 ? DIALS_AT_ONCE : 1) &&
           may_add_server(pool, claim))
        start_dial(pool, claim);
    return stream;
}

const struct rule *server_pool_check_again(const struct server_pool *pool)
{
    const struct pooled_server *server;
    const struct rule *deny = NULL;

    LIST_FOREACH (server, &pool->servers, in_pool)
        deny = deny ?: address_check_again(&server->dial);
    return deny;
}

bool server_pool_wants_certificate(const struct server_pool *pool)
{
    return pool->wants_certificate;
}

bool server_pool_finish(struct server_pool *pool)
{
    for (struct pooled_server *server = LIST_FIRST(&pool->servers); server && !pool->is_finishing;
         server = LIST_NEXT(server, in_pool))
        loop_wake(&server->task);
    pool->is_finishing = true;
    return LIST_EMPTY(&pool->servers);
}

void server_pool_free(struct server_pool *pool)
{
    set_wants_spare(pool, false);
    for (struct pooled_server *server = LIST_FIRST(&pool->servers), *next; server; server = next) {
        next = LIST_NEXT(server, in_pool);
        sock_reset(&server->sock);
        close_server(server);
    }
    free(pool);
}
