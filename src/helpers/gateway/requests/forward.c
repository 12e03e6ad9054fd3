/* The phases of an exchange until its request is sent, from the last to the first. */
#include "helpers/gateway/meter.h"
#include "helpers/gateway/requests/body_summary.h"
#include "helpers/gateway/requests/error_response.h"
#include "helpers/gateway/requests/exchange.h"
#include "helpers/gateway/secrets/password.h"
#include "helpers/gateway/taint.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/spellings.h"
#include "state/login.h"

enum {
    HEAD_MS = 30000,          /* from a request's first byte to the end of its head */
    BODY_MS = 5000,           /* for a body to arrive, before approval is asked without the rest */
    REQUIRED_BODY_MS = 60000, /* for one that the request is judged by */
    SECRET_MS = (REFRESH_S_MAX + 1) * 1000,
    TOKENS_MS = 60000,  /* for a token response, during which no other run can refresh */
    LOCK_RETRY_MS = 20, /* between two tries for the refresh lock */
    PACK_MS = 300000,   /* for the rest of a push that is refused */
    RESENDS_MAX = 3,
};

static exchange_phase forward;

/* Sending */

enum progress forward_open_server(struct exchange *exchange)
{
    struct server_claim *claim = &exchange->claim;
    const struct dial_failure *failure = &claim->failure;

    if (exchange->client->is_lost)
        return FINISHED;
    claim->rule = exchange->rule;
    claim->approved = exchange->pending_ask.answered;
    claim->needs_http1 |= request_wants_websocket(exchange->to.request);
    if ((exchange->server = server_pool_open(exchange->connection->servers, claim)))
        return MOVED;
    if (failure->reason)
        return exchange_refuse(
            exchange,
            (struct request_check){{failure->reason, failure->rule ?: exchange->rule},
                                   .detail = failure->text},
            NULL);
    return failure->text ? exchange_fail(exchange, failure->text) : STALLED;
}

enum progress forward_send_head(struct exchange *exchange)
{
    exchange->body.sent = 0;
    exchange->body.has_ended = false;
    stream_put_head(exchange->server, &exchange->head);
    return exchange->token_request.may_hold_tokens
               ? exchange_enter(exchange, token_relay_gather, TOKENS_MS)
               : exchange_enter(exchange, relay_response, 0);
}

static enum progress resend(struct exchange *exchange)
{
    enum progress progress = forward_open_server(exchange);

    return progress == MOVED ? forward_send_head(exchange) : progress;
}

static bool only_reads(const struct exchange *exchange)
{
    return !request_is_writing(exchange->to.request) && !meaning_writes(&exchange->reading.meaning);
}

/* Servers pass on such fields as Upgrade, and only their clients that speak HTTP/2 notice. */
enum progress forward_handle_bad_response(struct exchange *exchange)
{
    if (!exchange->server->is_malformed || exchange->writer.begun || !exchange->to.secure ||
        !only_reads(exchange))
        return exchange_refuse_response(exchange);
    exchange->claim.needs_http1 = true;
    stream_close(&exchange->server);
    return exchange_enter(exchange, resend, 0);
}

/*
 * A server may close a connection just as it is used. The request is sent again only if the server
 * says that it has not acted on it, or if it only reads. Otherwise the client decides.
 */
enum progress forward_handle_no_response(struct exchange *exchange)
{
    const struct http_stream *server = exchange->server;
    bool was_idle = server->is_reused && !server->in.head_bytes;

    if ((server->was_refused || (was_idle && only_reads(exchange))) &&
        !exchange->body.has_lost_start && exchange->resends++ < RESENDS_MAX) {
        stream_close(&exchange->server);
        return exchange_enter(exchange, resend, 0);
    }
    return was_idle ? FINISHED
                    : exchange_fail(exchange, "the server closed the connection with no response");
}

static void sign_for_aws(struct exchange *exchange)
{
    if (!aws_sign(exchange->to, buffer_span(&exchange->body.bytes), exchange->used, &exchange->head,
                  &exchange->chunks))
        return;
    spellings_add(&exchange->signature, exchange->chunks.signer.signature.hex);
    exchange->writer.scrubber.own = exchange->websocket.scrubber.own = &exchange->signature;
    exchange->body.has_lost_start |= exchange->chunks.form; /* chunks are signed only once */
}

/* The other requests that are ready have had their turn first, so that all share one wait. */
static enum progress await_record(struct exchange *exchange)
{
    return report_is_recorded(exchange->position) ? forward_send_head(exchange) : STALLED;
}

static enum progress send_request(struct exchange *exchange, struct request_check check)
{
    struct http *request = &exchange->client->in;
    struct buffer *body = &exchange->body.bytes;
    size_t given = buffer_length(body);
    AUTO_FREE char *path = http_path(request);
    struct outbound to = exchange->to;

    exchange->used = check.finding.used;
    if (!meter_upload(request->head_bytes + given))
        return exchange_deny(exchange, REASON_UPLOAD, NULL);
    if (check.is_write && !login_issued_by(to) &&
        (given || !request->complete || strchr(http_start(request), '?'))) {
        exchange->sent_body = sent_body_new(request);
        sent_body_add(exchange->sent_body, buffer_span(body));
    }
    if (!password_fill(to, exchange->used, body) || !login_fill(to, exchange->used, body))
        return exchange_deny(exchange, REASON_MISPLACED, "the body");
    request->length += buffer_length(body) - given;
    check.approved = exchange->pending_ask.answered;
    check.untrusted = taint_note_read(
        (struct attempt){to.target->host, to.target->port, http_method(request), path});
    FOREACH (other, &exchange->reading.others)
        if (method_reads(other->method)) /* the source of a copy */
            check.untrusted |= taint_note_read((struct attempt){
                other->host ?: to.target->host, to.target->port, other->method, other->path});
    exchange->uploaded = given;
    exchange_report(exchange, &check, NULL);
    exchange_report_body(exchange, (struct span){0});
    broker_count(exchange->used);
    request_rebuild(exchange->connection, request, exchange->used, exchange->body.was_gathered,
                    &exchange->head);
    sign_for_aws(exchange);
    exchange->head.complete = request->complete && !buffer_length(body) && !request->trailers;
    exchange->position = report_position();
    loop_wake(&exchange->task);
    exchange_enter(exchange, await_record, 0);
    return STALLED;
}

/* Waiting */

/* git reads no answer until it has sent its whole pack. */
static enum progress discard_pack(struct exchange *exchange)
{
    struct http_stream *client = exchange->client;
    int moved = stream_read(client, &(struct span){0});

    if (moved >= 0 && !client->in.complete && !client->at_eof && !task_timed_out(&exchange->task))
        return moved || stream_flush(client) ? MOVED : STALLED;
    error_response_put(client, exchange->to.target, &exchange->refusal, &exchange->reading, NULL);
    return FINISHED;
}

static enum progress refuse(struct exchange *exchange, struct request_check check)
{
    if (!exchange->reading.git.wants_report)
        return exchange_refuse(exchange, check, NULL);
    exchange_report(exchange, &check, NULL);
    exchange->refusal = check;
    return exchange_enter(exchange, discard_pack, PACK_MS);
}

static enum progress await_secret(struct exchange *exchange)
{
    server_pool_withdraw(exchange->connection->servers, &exchange->claim);
    if (task_timed_out(&exchange->task))
        return exchange_fail(exchange, "the source of its secret has not answered");
    if (!exchange->task.deadline)
        task_set_timeout(&exchange->task, SECRET_MS);
    return STALLED;
}

static enum progress await_refresh_lock(struct exchange *exchange)
{
    return task_timed_out(&exchange->task) ? exchange_enter(exchange, forward, 0) : STALLED;
}

/* For a refresh that cannot be sent now. */
static enum progress share_refresh(struct exchange *exchange, struct request_check check,
                                   enum refresh_step step)
{
    struct token_request *token_request = &exchange->token_request;

    if (step == REFRESH_WAIT && token_request->holds_lock)
        return MOVED;
    if (step == REFRESH_WAIT)
        return login_now_ms() - token_request->asked_ms > 2 * (int64_t)TOKENS_MS
                   ? exchange_fail(exchange,
                                   "another run is refreshing the login, and is taking too long")
                   : exchange_enter(exchange, await_refresh_lock, LOCK_RETRY_MS);
    exchange_report_outcome(exchange,
                            (struct event){.secret = check.finding.secret, .tokens = "shared"});
    response_put_whole(&exchange->writer, NULL, token_request_type(token_request),
                       buffer_span(&token_request->body));
    return FINISHED;
}

static enum progress await_approval(struct exchange *exchange)
{
    const struct pending_ask *ask = &exchange->pending_ask;

    if (!ask->task) /* it waited behind another request, and now needs an answer of its own */
        return exchange_enter(exchange, forward, 0);
    if (!exchange_is_answered(exchange))
        return STALLED;
    if (ask->answer)
        return refuse(exchange, (struct request_check){{ask->answer}, .detail = ask->detail});
    *(ask->unlisted ? &exchange->is_host_approved : &exchange->is_approved) = true;
    return exchange_enter(exchange, forward, 0);
}

/* The bytes that the approver sees are kept, and those same bytes are sent. */
static enum progress request_approval(struct exchange *exchange, struct request_check check,
                                      const struct endpoint *unlisted)
{
    exchange->has_asked = true;
    if (unlisted && ask_wait_behind(&exchange->pending_ask, &exchange->task, unlisted))
        return exchange_enter(exchange, await_approval, 0);
    if (unlisted)
        check.cause = "unlisted";
    ask_supervisor(&exchange->pending_ask, &exchange->task,
                   request_question(exchange->connection, exchange->to.request, &check,
                                    buffer_span(&exchange->body.bytes), &exchange->reading));
    exchange->pending_ask.unlisted = unlisted;
    return exchange_enter(exchange, await_approval, 0);
}

static enum progress gather_body(struct exchange *exchange)
{
    struct http_stream *client = exchange->client;
    struct kept_body *body = &exchange->body;
    struct span piece;
    int moved = stream_read(client, &piece);

    if (moved < 0)
        return exchange_deny(exchange, REASON_MALFORMED, error_text());
    moved |= stream_flush(client);
    buffer_add(&body->bytes, piece.data, piece.length);
    if (client->in.complete || buffer_length(&body->bytes) >= body->wanted)
        return exchange_enter(exchange, forward, 0);
    if (buffer_length(&body->bytes) > GATHERED_BODY_MAX)
        return exchange_deny(exchange, REASON_UNSUPPORTED,
                             "its body must be read whole, and is over 32 MiB");
    if (!client->at_eof && !task_timed_out(&exchange->task))
        return moved ? MOVED : STALLED;
    return body->is_required ? exchange_deny(exchange, REASON_MALFORMED, "its body is incomplete")
                             : exchange_enter(exchange, forward, 0);
}

static enum progress request_body(struct exchange *exchange, size_t wanted, bool is_required)
{
    const struct http *request = exchange->to.request;
    struct kept_body *body = &exchange->body;

    if (!request->complete && !body->was_gathered && http_lists(request, "Expect", "100-continue"))
        stream_put_continue(exchange->client);
    body->was_gathered = true;
    body->wanted = wanted;
    body->is_required = is_required;
    return exchange_enter(exchange, gather_body, is_required ? REQUIRED_BODY_MS : BODY_MS);
}

/* Checking */

/*
 * The request is checked again after every wait, so nothing comes between the check and the send.
 */
static enum progress forward(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    struct outbound to = exchange->to;
    struct span body = buffer_span(&exchange->body.bytes);
    struct reading *reading = &exchange->reading;
    enum refresh_step step = REFRESH_SEND;

    request_read_meaning(connection, to.request, body, reading);
    if (reading->required)
        return request_body(exchange, reading->required, true);
    login_reload(to.target);

    struct request_check check = request_check(connection, to.request, body, reading);
    if (check.decision.reason)
        return refuse(exchange, check);
    if (connection->failure.text)
        return exchange_refuse(exchange, check, connection->failure.text);
    if (check.body_wanted > body.length && !to.request->complete)
        return request_body(exchange, check.body_wanted, true);
    if (exchange->body.wanted < reading->wanted)
        return request_body(exchange, reading->wanted, false);
    if (exchange->body.wanted < BODY_SUMMARY_MAX &&
        (check.cause || check.is_unlisted || password_needs_body(to) || login_issued_by(to) ||
         login_revoked_at(to)))
        return request_body(exchange, BODY_SUMMARY_MAX, false);
    if (check.is_unlisted && !exchange->is_host_approved)
        return request_approval(exchange, check, to.target);
    if (check.cause && !exchange->is_approved)
        return request_approval(exchange, check, NULL);
    connection->decision = check.decision;
    exchange->rule = check.decision.rule;
    exchange->is_allowed = true;
    token_request_begin(&exchange->token_request, to, body, &check.finding);
    if (exchange->token_request.may_hold_tokens && !to.request->complete)
        return exchange_deny(exchange, REASON_UNSUPPORTED, "a body of over 64 KiB to a token URL");
    if (exchange->token_request.is_refresh &&
        (step = token_request_try_refresh(&exchange->token_request)) != REFRESH_SEND)
        return share_refresh(exchange, check, step);

    const char *printed = NULL;
    int is_fresh = broker_refresh(check.finding.used, &printed);
    if (is_fresh < 0)
        return exchange_refuse(exchange,
                               (struct request_check){{.rule = exchange->rule}, .detail = printed},
                               error_text());
    if (!is_fresh)
        return await_secret(exchange);
    task_set_timeout(&exchange->task, 0);

    enum progress progress = forward_open_server(exchange);
    return progress == MOVED ? send_request(exchange, check) : progress;
}

enum progress forward_read_head(struct exchange *exchange)
{
    struct http_stream *client = exchange->client;
    int moved = client->in.has_head ? 0 : stream_read(client, &(struct span){0});

    if (moved < 0)
        return exchange_deny(exchange, REASON_MALFORMED, error_text());
    if (client->in.has_head)
        return exchange_enter(exchange, forward, 0);
    if (!client->at_eof && !task_timed_out(&exchange->task)) {
        if (client->in.head_bytes && !exchange->task.deadline)
            task_set_timeout(&exchange->task, HEAD_MS);
        return moved ? MOVED : STALLED;
    }
    return client->in.head_bytes
               ? exchange_deny(exchange, REASON_MALFORMED, "its headers are incomplete")
               : FINISHED;
}
