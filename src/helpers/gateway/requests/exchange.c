/*
 * A request goes through three phases, which this file has from the last to the first.
 * await_request reads its head. forward checks it, waits as needed for its body, an approval, the
 * server or a secret, and sends it. relay passes its body up and the response down.
 *
 * In place of relay, gather_tokens reads the whole of a response that may hold a login's tokens.
 * After a switch to a WebSocket, relay_websocket takes over.
 */
#include "helpers/gateway/requests/exchange.h"

#include "helpers/gateway/meter.h"
#include "helpers/gateway/requests/body_summary.h"
#include "helpers/gateway/requests/error_response.h"
#include "helpers/gateway/requests/request.h"
#include "helpers/gateway/requests/response.h"
#include "helpers/gateway/requests/websocket_filter.h"
#include "helpers/gateway/secrets/password.h"
#include "helpers/gateway/secrets/token_request.h"
#include "helpers/gateway/secrets/websocket_token.h"
#include "helpers/gateway/taint.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/http/writer.h"
#include "state/login.h"

enum {
    HEAD_MS = 30000,        /* from a request's first byte to the end of its head */
    LINGER_MS = 30000,      /* for a client to finish sending and read the response */
    HALF_CLOSED_MS = 60000, /* of silence, for a client that has closed its side */
    BODY_MS = 5000,         /* for a body to arrive, before approval is asked without the rest */
    SECRET_MS = (REFRESH_S_MAX + 1) * 1000,
    TOKENS_MS = 60000,  /* for a token response, during which no other run can refresh */
    LOCK_RETRY_MS = 20, /* between two tries for the refresh lock */
};

struct exchange {
    struct http request, response;
    struct response_writer writer;
    struct websocket_filter websocket;
    struct token_request token_request;
    secret_bits used;
    struct buffer body_start; /* the start of a body that must be checked before it is sent */
    bool is_gathered, dialling;
    bool awaits_first_message, reported_scrubbing;
    bool reused; /* upstream has answered on this connection before */
};

static phase await_request, forward, relay_websocket;

void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    http_free(&exchange->request);
    http_free(&exchange->response);
    response_writer_free(&exchange->writer);
    token_request_free(&exchange->token_request);
    buffer_free(&exchange->websocket.scrubber.held);
    buffer_free(&exchange->body_start);
    free(exchange);
}

enum progress exchange_start(struct connection *connection)
{
    struct exchange *exchange = connection->exchange =
        connection->exchange ?: xalloc(sizeof *exchange);

    http_begin(&exchange->request, HTTP_REQUEST);
    http_begin(&exchange->response, HTTP_RESPONSE);
    response_writer_free(&exchange->writer);
    token_request_free(&exchange->token_request);
    exchange->writer =
        (struct response_writer){&connection->client, outbound_of(connection, &exchange->request),
                                 connection->scrubbed, connection->is_single};
    buffer_free(&exchange->body_start);
    exchange->is_gathered = exchange->reported_scrubbing = false;
    connection->pending_ask = (struct pending_ask){0};
    return connection_enter(connection, await_request, 0);
}

/* Ending */

/* To close with input unread would reset the connection, and the client might miss the answer. */
static enum progress linger(struct connection *connection)
{
    struct sock *client = &connection->client;
    bool moved = sock_flush(client);

    moved |= sock_receive(client);
    buffer_take(&client->in, SIZE_MAX);
    if (client->write_failed || (client->is_shut_down && client->at_eof))
        return FINISHED;
    if (client->is_shut_down && !connection->task.deadline)
        task_set_timeout(&connection->task, LINGER_MS);
    return moved ? MOVED : STALLED;
}

static enum progress close_exchange(struct connection *connection)
{
    token_request_free(&connection->exchange->token_request);
    sock_close(&connection->server);
    sock_shutdown(&connection->client);
    return connection_enter(connection, linger, 0);
}

static void report_request(struct connection *connection, const struct request_check *check,
                           const char *error)
{
    const struct http *request = &connection->exchange->request;
    AUTO_FREE char *path = request->has_head ? http_path(request) : NULL;

    connection->reported = true;
    report(&(struct event){EVENT_HTTP, connection->target.host, connection->target.port,
                           path ? http_method(request) : NULL, path, check->decision,
                           .secret = check->finding.secret, .detail = check->detail, .error = error,
                           .flagged = check->finding.flagged, .approved = check->approved,
                           .untrusted = check->untrusted});
}

/* Reports a second event for a request, on what became of its response. */
static void report_outcome(struct connection *connection, struct event event)
{
    const struct http *request = &connection->exchange->request;
    AUTO_FREE char *path = http_path(request);

    event.type = EVENT_HTTP;
    event.host = connection->target.host;
    event.port = connection->target.port;
    event.method = http_method(request);
    event.path = path;
    event.decision.rule = connection->decision.rule;
    report(&event);
}

static void report_scrubbing(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;

    if (exchange->reported_scrubbing ||
        !(exchange->writer.scrubber.has_altered || exchange->websocket.scrubber.has_altered))
        return;
    exchange->reported_scrubbing = true;
    report_outcome(connection, (struct event){.scrubbed = true});
}

/* If `check` has no reason for a denial, the request was allowed and has failed with `error`. */
static enum progress refuse_request(struct connection *connection, struct request_check check,
                                    const char *error)
{
    struct exchange *exchange = connection->exchange;

    report_request(connection, &check, error);
    if (exchange->writer.begun) {
        sock_flush(&connection->client);
        return connection_abort(connection);
    }
    error_response_put(connection, &exchange->request, &check, error);
    return close_exchange(connection);
}

static enum progress fail_request(struct connection *connection, const char *error)
{
    return refuse_request(connection, (struct request_check){{.rule = connection->decision.rule}},
                          error);
}

static enum progress deny_request(struct connection *connection, enum reason reason,
                                  const char *detail)
{
    return refuse_request(connection, (struct request_check){{reason}, .detail = detail}, NULL);
}

/* A request and its response */

static enum progress pass_request(struct connection *connection)
{
    struct sock *client = &connection->client, *server = &connection->server;
    struct http *request = &connection->exchange->request;
    struct span piece;

    if (!request->complete) {
        if (http_read_body(request, &client->in, &piece) < 0)
            return deny_request(connection, REASON_MALFORMED, error_text());
        if (!meter_upload(piece.length))
            return deny_request(connection, REASON_UPLOAD, NULL);
        body_put_piece(server, request->framing, piece);
        if (request->complete)
            body_put_end(server, request->framing);
        else if (client->at_eof)
            return connection_abort(connection);
    }

    bool moved = sock_flush(server);
    moved |= sock_is_flushed(server) && !buffer_length(&client->in) && sock_receive(client);
    return moved ? MOVED : STALLED;
}

/* Returns -1 with an error. */
static int read_heads(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct http *response = &exchange->response;
    int whole;

    while (!exchange->writer.begun && (whole = http_read_head(response, &connection->server.in))) {
        bool switches =
            whole > 0 && response->parser.status_code == HTTP_STATUS_SWITCHING_PROTOCOLS;

        if (switches && !(request_wants_websocket(&exchange->request) &&
                          http_lists(response, "Upgrade", "websocket")))
            return fail("it switches to a protocol that was not asked for");
        if (whole < 0 || response_put_head(&exchange->writer, response) < 0)
            return -1;
        if (response->parser.status_code == HTTP_STATUS_UNAUTHORIZED)
            login_note_refusal(exchange->used);
        if (switches) {
            exchange->writer.begun = true;
            exchange->awaits_first_message = websocket_token_is_expected(&connection->target);
            connection_enter(connection, relay_websocket, 0);
        } else if (!exchange->writer.begun)
            http_begin(response, HTTP_RESPONSE);
    }
    return 0;
}

/* Returns -1 with an error. */
static int read_piece(struct connection *connection, struct span *piece)
{
    struct sock *server = &connection->server;
    struct http *response = &connection->exchange->response;

    if (http_read_body(response, &server->in, piece) < 0)
        return -1;
    meter_download(piece->length);
    response->complete |=
        response->framing == BODY_UNTIL_END && server->at_eof && !server->read_failed;
    return server->at_eof && !response->complete ? fail("it is truncated") : 0;
}

/* Returns whether it made progress, or -1 with an error. */
static int read_body(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct span piece;
    int result = read_piece(connection, &piece);

    response_put_body(&exchange->writer, piece);
    return result < 0 ? -1 : response_advance(&exchange->writer, exchange->response.complete);
}

/* For the pending error. */
static enum progress refuse_response(struct connection *connection)
{
    (void)fail_context("the server's response is refused");
    return fail_request(connection, error_text());
}

/* A server may close an idle connection just as it is used. Clients know that, and try again. */
static enum progress handle_no_response(struct connection *connection)
{
    return connection->exchange->reused && !connection->exchange->response.head_bytes
               ? close_exchange(connection)
               : fail_request(connection, "the server closed the connection with no response");
}

/* The client may then send another request. */
static enum progress end_exchange(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;

    if (exchange->writer.closes || !exchange->request.complete)
        return close_exchange(connection);
    if (!llhttp_should_keep_alive(&exchange->response.parser) ||
        !sock_is_flushed(&connection->server) || connection->server.write_failed ||
        request_must_be_last(&exchange->request))
        sock_close(&connection->server);
    exchange->reused = true;
    return exchange_start(connection);
}

static enum progress pass_response(struct connection *connection)
{
    struct sock *client = &connection->client, *server = &connection->server;
    struct exchange *exchange = connection->exchange;
    int moved = read_heads(connection);

    if (connection->phase == relay_websocket)
        return MOVED;
    if (moved == 0 && exchange->writer.begun)
        moved = read_body(connection);
    if (moved < 0)
        return refuse_response(connection);
    report_scrubbing(connection);
    if (exchange->writer.done)
        return end_exchange(connection);
    if (server->at_eof && !exchange->writer.begun)
        return handle_no_response(connection);
    moved |= sock_flush(client);
    moved |= sock_is_flushed(client) && response_needs_more(&exchange->writer) &&
             !exchange->response.complete && sock_receive(server);
    return moved ? MOVED : STALLED;
}

static enum progress relay(struct connection *connection)
{
    const struct sock *client = &connection->client;
    enum progress up = pass_request(connection);

    if (up == FINISHED || connection->phase != relay)
        return up;

    enum progress down = pass_response(connection);
    if (down == FINISHED || connection->phase != relay)
        return down;
    /* Only over plain TCP can a client that has closed its side still be listening. */
    if (client->write_failed || (client->at_eof && connection->exchange->request.complete &&
                                 sock_is_flushed(&connection->server) &&
                                 (connection->secure || connections_are_draining())))
        return FINISHED;
    if (client->at_eof && (up || down || !connection->task.deadline))
        task_set_timeout(&connection->task, HALF_CLOSED_MS);
    return up || down ? MOVED : STALLED;
}

/* After a switch to a WebSocket */

/* Passes on what it has read of the client's first message, and of control frames before that. */
static struct finding pass_first_message(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct buffer *in = &connection->client.in;
    struct finding finding = {0};

    while (exchange->awaits_first_message) {
        AUTO_BUFFER struct buffer message = {0};
        size_t length;
        int whole = websocket_filter_peek(buffer_span(in), &message, &length);

        exchange->awaits_first_message = !whole || (whole > 0 && !buffer_length(&message));
        if (whole <= 0)
            break;
        if (!meter_upload(length))
            return (struct finding){REASON_UPLOAD};
        login_reload(&connection->target);
        if ((finding = websocket_token_fill(exchange->writer.from, &message)).reason)
            break;

        struct span sent = buffer_take(in, length);
        if (!finding.used) {
            sock_put(&connection->server, sent);
            continue;
        }
        report_outcome(connection, (struct event){.secret = finding.secret});
        websocket_put_masked_text(&connection->server.out, buffer_span(&message));
    }
    return finding;
}

static enum progress relay_websocket(struct connection *connection)
{
    struct sock *client = &connection->client, *server = &connection->server;
    struct finding finding = pass_first_message(connection);
    size_t waiting = buffer_length(&server->in);
    size_t sent = connection->exchange->awaits_first_message ? 0 : buffer_length(&client->in);

    if (finding.reason)
        return refuse_request(
            connection, (struct request_check){{finding.reason}, finding, finding.where}, NULL);
    if (!meter_upload(sent))
        return deny_request(connection, REASON_UPLOAD, NULL);
    sock_put(server, buffer_take(&client->in, sent));
    if (!connection->scrubbed)
        sock_put(client, buffer_take(&server->in, SIZE_MAX));
    else if (websocket_filter_scrub(&connection->exchange->websocket, &server->in, &client->out) <
             0)
        return fail_request(connection, "the server's WebSocket frames are malformed");
    report_scrubbing(connection);
    meter_download(waiting - buffer_length(&server->in));
    if (server->at_eof)
        return close_exchange(connection);
    if (client->at_eof)
        sock_shutdown(server);

    bool moved = sock_flush(server);
    moved |= sock_flush(client);
    if (client->write_failed ||
        (server->is_shut_down && (connection->secure || connections_are_draining())))
        return FINISHED;
    moved |= sock_is_flushed(server) && sock_receive(client);
    moved |= sock_is_flushed(client) && sock_receive(server);
    return moved ? MOVED : STALLED;
}

/* A response that may hold a login's tokens (secrets/token_request.h) */

static void accept_tokens(struct connection *connection)
{
    struct token_request *token_request = &connection->exchange->token_request;
    const char *lasts = token_request->account->fd >= 0 ? "kept" : "new";
    AUTO_FREE char *error = token_request_accept(token_request, &connection->target) < 0
                                ? xformat("its login is valid only for this run: %s", error_text())
                                : NULL;

    report_outcome(connection,
                   (struct event){.secret = token_request->account->name,
                                  .error = error,
                                  .tokens = token_request->is_refresh ? "refreshed" : lasts,
                                  .approved = connection->pending_ask.answered});
}

static enum progress deliver_tokens(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct token_request *token_request = &exchange->token_request;
    AUTO_FREE char *advice =
        token_request->unclaimed
            ? xformat("the %s in its response was withheld from the box; to let the box use it, "
                      "make this URL the token_url of an entry in `credentials.logins`",
                      token_request->unclaimed)
            : NULL;

    if (token_request->login)
        accept_tokens(connection);
    if (advice)
        report_outcome(connection, (struct event){.error = advice});
    response_put_whole(&exchange->writer, &exchange->response, NULL,
                       buffer_span(&token_request->body));
    report_scrubbing(connection);
    return end_exchange(connection);
}

static enum progress await_login_approval(struct connection *connection)
{
    if (!connection_is_answered(connection))
        return STALLED;
    return connection->pending_ask.answer
               ? deny_request(connection, connection->pending_ask.answer, "a new login")
               : deliver_tokens(connection);
}

static enum progress take_tokens(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;

    if (token_request_take_tokens(&exchange->token_request, &exchange->response) < 0)
        return refuse_response(connection);
    login_reload(&connection->target);

    json_t *question = token_request_question(&exchange->token_request, exchange->writer.from);
    if (!question)
        return deliver_tokens(connection);
    ask_supervisor(&connection->pending_ask, &connection->task, question);
    return connection_enter(connection, await_login_approval, 0);
}

/* 1 once the final head has come. */
static int read_final_head(struct connection *connection)
{
    struct http *response = &connection->exchange->response;
    int whole = response->has_head;

    while (!whole && (whole = http_read_head(response, &connection->server.in)) > 0 &&
           response->parser.status_code < HTTP_STATUS_OK) {
        http_begin(response, HTTP_RESPONSE);
        whole = 0;
    }
    return whole;
}

/*
 * This continues if the client has left, since the server may have used up the old refresh token.
 */
static enum progress gather_tokens(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct http *response = &exchange->response;
    struct sock *server = &connection->server;
    bool moved = sock_flush(server);
    struct span piece;

    moved |= sock_receive(server);

    int whole = read_final_head(connection);
    if (whole < 0)
        return refuse_response(connection);
    if (!whole)
        return server->at_eof ? handle_no_response(connection) : moved ? MOVED : STALLED;
    if (!token_request_reads(&exchange->token_request, &exchange->request, response) ||
        response->parser.status_code == HTTP_STATUS_NO_CONTENT ||
        response->parser.status_code == HTTP_STATUS_NOT_MODIFIED)
        return response_put_head(&exchange->writer, response) < 0
                   ? refuse_response(connection)
                   : connection_enter(connection, relay, 0);
    if (read_piece(connection, &piece) < 0)
        return refuse_response(connection);
    buffer_add(&exchange->token_request.body, piece.data, piece.length);
    if (buffer_length(&exchange->token_request.body) > TOKEN_RESPONSE_MAX)
        return fail_request(connection, "the response is too long to be searched for tokens");
    if (response->complete)
        return take_tokens(connection);
    return moved ? MOVED : STALLED;
}

static enum progress await_refresh_lock(struct connection *connection)
{
    return task_timed_out(&connection->task) ? connection_enter(connection, forward, 0) : STALLED;
}

/* For a refresh that cannot be sent now. */
static enum progress share_refresh(struct connection *connection, struct request_check check,
                                   enum refresh_step step)
{
    struct exchange *exchange = connection->exchange;
    struct token_request *token_request = &exchange->token_request;

    if (step == REFRESH_WAIT && token_request->holds_lock)
        return MOVED;
    if (step == REFRESH_WAIT)
        return login_now_ms() - token_request->asked_ms > 2 * (int64_t)TOKENS_MS
                   ? fail_request(connection,
                                  "another run is refreshing the login, and is taking too long")
                   : connection_enter(connection, await_refresh_lock, LOCK_RETRY_MS);
    connection->reported = true;
    report_outcome(connection, (struct event){.secret = check.finding.secret, .tokens = "shared"});
    response_put_whole(&exchange->writer, NULL, token_request_type(token_request),
                       buffer_span(&token_request->body));
    sock_close(&connection->server);
    exchange->dialling = false;
    return end_exchange(connection);
}

/* Approval. The bytes that the approver sees are kept here, and those same bytes are sent. */

static enum progress await_approval(struct connection *connection)
{
    bool moved = sock_flush(&connection->client);

    if (!connection_is_answered(connection))
        return moved ? MOVED : STALLED;
    return connection->pending_ask.answer
               ? deny_request(connection, connection->pending_ask.answer, NULL)
               : connection_enter(connection, forward, 0);
}

static enum progress gather_body(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct sock *client = &connection->client;
    struct http *request = &exchange->request;
    bool moved = sock_flush(client);
    struct span piece;

    moved |= !request->complete && !buffer_length(&client->in) && sock_receive(client);
    if (http_read_body(request, &client->in, &piece) < 0)
        return deny_request(connection, REASON_MALFORMED, error_text());
    buffer_add(&exchange->body_start, piece.data, piece.length);
    if (!request->complete && buffer_length(&exchange->body_start) < BODY_SUMMARY_MAX &&
        !client->at_eof && !task_timed_out(&connection->task))
        return moved ? MOVED : STALLED;
    exchange->is_gathered = true;
    return connection_enter(connection, forward, 0);
}

static enum progress request_body(struct connection *connection)
{
    const struct http *request = &connection->exchange->request;

    if (!request->complete && !http_is_1_0(request) &&
        http_lists(request, "Expect", "100-continue"))
        http_put_continue(&connection->client.out);
    return connection_enter(connection, gather_body, BODY_MS);
}

static enum progress request_approval(struct connection *connection,
                                      const struct request_check *check)
{
    struct exchange *exchange = connection->exchange;

    sock_close(&connection->server); /* the server would not wait so long */
    exchange->dialling = false;
    ask_supervisor(&connection->pending_ask, &connection->task,
                   request_question(connection, &exchange->request, check,
                                    buffer_span(&exchange->body_start)));
    return connection_enter(connection, await_approval, 0);
}

/* Sending */

static enum progress send_request(struct connection *connection, struct request_check check)
{
    struct exchange *exchange = connection->exchange;
    struct http *request = &exchange->request;
    size_t given = buffer_length(&exchange->body_start);
    AUTO_FREE char *path = http_path(request);
    struct outbound to = exchange->writer.from;

    exchange->used = check.finding.used;
    if (!meter_upload(request->head_bytes + given))
        return deny_request(connection, REASON_UPLOAD, NULL);
    if (!password_fill(to, exchange->used, &exchange->body_start) ||
        !login_fill(to, exchange->used, &exchange->body_start))
        return deny_request(connection, REASON_MISPLACED, "the body");

    struct span body_start = buffer_span(&exchange->body_start);
    request->length += body_start.length - given;
    check.approved = connection->pending_ask.answered;
    check.untrusted = taint_note_read((struct attempt){
        connection->target.host, connection->target.port, http_method(request), path});
    report_request(connection, &check, NULL);
    broker_count(exchange->used);
    request_rebuild(connection, request, exchange->used, exchange->is_gathered,
                    &connection->server.out);
    body_put_piece(&connection->server, request->framing, body_start);
    if (request->complete)
        body_put_end(&connection->server, request->framing);
    return exchange->token_request.may_hold_tokens
               ? connection_enter(connection, gather_tokens, TOKENS_MS)
               : connection_enter(connection, relay, 0);
}

/*
 * Returns 1 when the server's socket is ready, 0 until then, or -1 with the connection's `failure`.
 */
static int connect_server(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;

    if (!exchange->dialling && !sock_is_open(&connection->server)) {
        connection_start_dial(connection, connection->secure ? DIAL_HTTPS : DIAL_HTTP);
        connection->dial.approved = connection->pending_ask.answered;
        exchange->dialling = true;
        exchange->reused = false;
    }

    int ready = exchange->dialling ? dial_advance(&connection->dial) : 1;
    exchange->dialling = ready == 0;
    return ready;
}

/*
 * The request is checked again after every wait, so nothing comes between the check and the send.
 */
static enum progress forward(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    const struct http *request = &exchange->request;
    struct outbound to = exchange->writer.from;
    enum refresh_step step = REFRESH_SEND;

    login_reload(to.target);

    struct request_check check =
        request_check(connection, request, buffer_span(&exchange->body_start));
    secret_bits used = check.finding.used;
    if (check.decision.reason || connection->failure.text)
        return refuse_request(connection, check,
                              check.decision.reason ? NULL : connection->failure.text);
    if (!exchange->is_gathered &&
        (check.cause || password_needs_body(to) || login_issued_by(to) || login_revoked_at(to)))
        return request_body(connection);
    if (check.cause && !connection->pending_ask.answered)
        return request_approval(connection, &check);
    connection->decision = check.decision;
    token_request_begin(&exchange->token_request, to, buffer_span(&exchange->body_start),
                        &check.finding);
    if (exchange->token_request.may_hold_tokens && !request->complete)
        return deny_request(connection, REASON_UNSUPPORTED, "a body of over 64 KiB to a token URL");
    if (exchange->token_request.is_refresh &&
        (step = token_request_try_refresh(&exchange->token_request)) != REFRESH_SEND)
        return share_refresh(connection, check, step);

    int ready = connect_server(connection);
    if (ready <= 0)
        return ready ? MOVED : STALLED;
    if ((ready = broker_refresh(used)) < 0)
        return fail_request(connection, error_text());
    if (!ready && task_timed_out(&connection->task))
        return fail_request(connection, "the source of its secret has not answered");
    if (!ready && !connection->task.deadline)
        task_set_timeout(&connection->task, SECRET_MS);
    return ready ? send_request(connection, check) : STALLED;
}

static enum progress await_request(struct connection *connection)
{
    struct sock *client = &connection->client, *server = &connection->server;
    struct http *request = &connection->exchange->request;
    bool moved = sock_flush(client);

    /* Between requests a server may only close. Anything that it sends ends its connection too. */
    if (sock_is_open(server) &&
        (moved |= sock_receive(server), server->at_eof || buffer_length(&server->in)))
        sock_close(server);
    if (client->write_failed)
        return FINISHED;
    if (!sock_is_flushed(client))
        return moved ? MOVED : STALLED;
    moved |= !buffer_length(&client->in) && sock_receive(client);

    int whole = http_read_head(request, &client->in);
    if (whole)
        return whole < 0 ? deny_request(connection, REASON_MALFORMED, error_text())
                         : connection_enter(connection, forward, 0);
    if (request->head_bytes && (client->at_eof || task_timed_out(&connection->task)))
        return deny_request(connection, REASON_MALFORMED, "its headers are incomplete");
    if (client->at_eof)
        return close_exchange(connection);
    if (request->head_bytes && !connection->task.deadline)
        task_set_timeout(&connection->task, HEAD_MS);
    return moved ? MOVED : STALLED;
}
