#include "helpers/gateway/requests/exchange.h"

#include "helpers/gateway/allow_rules.h"
#include "helpers/gateway/requests/error_response.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"

#include <sys/param.h>

enum { STEPS_IN_A_TURN = 8, EXCHANGES_MAX = 8192, GRPC_STATUS_MAX = 999 };

static size_t open_count;

bool exchanges_are_at_limit(void)
{
    return open_count >= EXCHANGES_MAX;
}

enum progress exchange_enter(struct exchange *exchange, exchange_phase *next, int64_t timeout_ms)
{
    server_pool_withdraw(exchange->connection->servers, &exchange->claim);
    exchange->phase = next;
    task_set_timeout(&exchange->task, timeout_ms);
    return MOVED;
}

bool exchange_is_answered(struct exchange *exchange)
{
    stream_flush(exchange->client);
    if (exchange->client->hung_up || connections_are_draining())
        ask_withdraw(&exchange->pending_ask);
    return exchange->pending_ask.answered;
}

/* Reporting */

static uint64_t earlier_event(const struct exchange *exchange)
{
    return exchange->has_late_method && !exchange->reported.is_counted ? exchange->reported.exchange
                                                                       : 0;
}

void exchange_report(struct exchange *exchange, const struct request_check *check,
                     const char *error)
{
    const struct endpoint *target = exchange->to.target;
    const struct http *request = exchange->to.request;
    AUTO_FREE char *path = request->has_head ? http_path(request) : NULL;
    struct event event = {EVENT_HTTP,
                          target->host,
                          target->port,
                          path ? http_method(request) : NULL,
                          path,
                          check->decision,
                          .secret = check->finding.secret,
                          .operation = exchange->reading.text,
                          .detail = check->detail,
                          .error = error,
                          .flagged = check->finding.flagged,
                          .approved = check->approved,
                          .untrusted = check->untrusted,
                          .approval = exchange->pending_ask.request,
                          .websocket = path && request_wants_websocket(request),
                          .updates = earlier_event(exchange)};

    exchange->is_reported = exchange->connection->reported = true;
    if (check->decision.reason || error) {
        report(&event);
        return;
    }
    event.writes = check->is_write && method_reads(event.method ?: "");
    event.only_reads = !check->is_write && !method_reads(event.method ?: "");
    exchange->reported = report_sending(&event, check->is_write);
}

static void end_body(struct exchange *exchange)
{
    AUTO_FREE char *members = sent_body_finish(&exchange->sent_body, exchange->to.request);

    report_body(exchange->reported, members);
}

bool exchange_report_body(struct exchange *exchange, struct span piece)
{
    if (!exchange->sent_body)
        return false;
    sent_body_add(exchange->sent_body, piece);
    if (exchange->to.request->complete)
        end_body(exchange);
    return !exchange->sent_body;
}

void exchange_report_outcome(struct exchange *exchange, struct event event)
{
    AUTO_FREE char *path = http_path(exchange->to.request);

    event.type = EVENT_HTTP;
    event.host = exchange->to.target->host;
    event.port = exchange->to.target->port;
    event.method = http_method(exchange->to.request);
    event.path = path;
    event.decision.rule = exchange->rule;
    event.updates = earlier_event(exchange);
    exchange->is_reported = exchange->connection->reported = true;
    report(&event);
}

void exchange_report_scrubbing(struct exchange *exchange)
{
    if (exchange->reported_scrubbing ||
        !(exchange->writer.scrubber.has_altered || exchange->websocket.scrubber.has_altered))
        return;
    exchange->reported_scrubbing = true;
    exchange_report_outcome(exchange, (struct event){.scrubbed = true});
}

/* Refusing */

enum progress exchange_refuse(struct exchange *exchange, struct request_check check,
                              const char *error)
{
    exchange_report(exchange, &check, error);
    if (error && !(exchange->server && exchange->server->in.status))
        rejection_check_reply(exchange->connection, 0);
    if (!exchange->writer.has_sent_head)
        error_response_put(exchange->client, exchange->to.target, &check, &exchange->reading,
                           error);
    return FINISHED;
}

enum progress exchange_fail(struct exchange *exchange, const char *error)
{
    return exchange_refuse(exchange, (struct request_check){{.rule = exchange->rule}}, error);
}

enum progress exchange_deny(struct exchange *exchange, enum reason reason, const char *detail)
{
    return exchange_refuse(exchange, (struct request_check){{reason}, .detail = detail}, NULL);
}

enum progress exchange_fail_cut_off(struct exchange *exchange)
{
    return exchange_fail(exchange, "the server stopped before the end of its response");
}

enum progress exchange_refuse_response(struct exchange *exchange)
{
    (void)fail_context("the gateway cannot pass on the server's response");
    return exchange_fail(exchange, error_text());
}

/* Beginning, running and ending */

/* For a request whose client or box has gone before it was sent or refused. */
static void report_abandoned(struct exchange *exchange)
{
    struct request_check check = {{.rule = exchange->rule}};

    ask_withdraw(&exchange->pending_ask);
    if (!exchange->is_allowed) {
        check.decision.reason = exchange->has_asked ? REASON_UNANSWERED : REASON_MALFORMED;
        check.detail = exchange->pending_ask.detail;
    }
    exchange_report(exchange, &check,
                    exchange->is_allowed && task_timed_out(&exchange->task)
                        ? "the connection timed out"
                        : NULL);
}

/* A call that fails before its first message has its status in the head. */
static unsigned grpc_status_of(const struct exchange *exchange)
{
    const struct http *in = &exchange->server->in;
    const struct http *last = in->trailers ?: exchange->writer.received ? NULL : in;
    const char *value;

    return last && in->complete && http_find(last, "Grpc-Status", &value)
               ? (unsigned)MIN(strtoul(value, NULL, 10), GRPC_STATUS_MAX)
               : 0;
}

static void report_end(struct exchange *exchange)
{
    unsigned status = exchange->server ? exchange->server->in.status : 0;

    if (exchange->sent_body)
        end_body(exchange);
    report_reply(&exchange->reported,
                 (struct reply){status, status ? grpc_status_of(exchange) : 0,
                                exchange->writer.done, exchange->writer.received,
                                exchange->uploaded});
    if (status && rejection_check_reply(exchange->connection, status))
        exchange_report_outcome(exchange, (struct event){.needs_no_tunnel = true});
}

void exchange_end(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;

    if (!exchange->is_reported && exchange->to.request->has_head)
        report_abandoned(exchange);
    report_end(exchange);
    ask_free(&exchange->pending_ask);
    server_pool_withdraw(connection->servers, &exchange->claim);
    stream_close(&exchange->server);
    stream_close(&exchange->client);
    response_writer_free(&exchange->writer);
    token_request_free(&exchange->token_request);
    buffer_free(&exchange->websocket.scrubber.held);
    buffer_free(&exchange->body.bytes);
    reading_free(&exchange->reading);
    http_free(&exchange->head);
    aws_chunks_free(&exchange->chunks);
    strv_free(&exchange->signature);
    free(exchange->claim.failure.text);
    LIST_REMOVE(exchange, in_connection);
    loop_remove(&exchange->task);
    loop_wake(&connection->task);
    free(exchange);
    open_count--;
}

static void run(struct task *task)
{
    struct exchange *exchange = (struct exchange *)task;
    struct connection *connection = exchange->connection;
    enum progress progress = MOVED;

    /* A revoked rule ends the whole connection, before another byte can pass. */
    if (exchange->rule && !allow_rules_have(exchange->rule))
        connection->revoked = exchange->rule;
    if (connection_is_narrowed_out(connection)) {
        loop_wake(&connection->task);
        return;
    }
    for (int steps = 0; progress == MOVED && steps < STEPS_IN_A_TURN; steps++)
        progress = exchange->phase(exchange);
    stream_free_idle(exchange->client);
    stream_free_idle(exchange->server);
    if (progress != FINISHED && buffers_held() > BUFFERS_MAX)
        progress = exchange_deny(exchange, REASON_BUSY, "too much data is in transit");
    if (progress == FINISHED || (progress == STALLED && task_timed_out(task)))
        exchange_end(exchange);
    else if (progress == MOVED)
        loop_wake(task);
}

struct exchange *exchange_new(struct connection *connection)
{
    struct exchange *exchange = xalloc(sizeof *exchange);

    exchange->connection = connection;
    exchange->claim.task = &exchange->task;
    LIST_INSERT_HEAD(&connection->exchanges, exchange, in_connection);
    loop_add(&exchange->task, run);
    open_count++;
    return exchange;
}

void exchange_begin(struct exchange *exchange, struct http_stream *client)
{
    const struct connection *connection = exchange->connection;

    exchange->client = client;
    exchange->to = outbound_of(connection, &client->in);
    exchange->writer =
        (struct response_writer){client, exchange->to, connection->scrubbed, connection->is_single};
    exchange->phase = forward_read_head;
}
