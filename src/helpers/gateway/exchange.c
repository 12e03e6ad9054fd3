/*
 * A request goes through these phases, which are in this file from the last to the first:
 *
 *   await_request  reads its head
 *   forward        judges it; waits for its body, an approval, the server or a secret; sends it
 *   relay          passes its body up and the response down
 *
 * In place of the last, a response that may hold a login's tokens is read whole, and one that
 * switches to a WebSocket leads to relay_websocket.
 */
#include "helpers/gateway/exchange.h"

#include "helpers/gateway/excerpt.h"
#include "helpers/gateway/notice.h"
#include "helpers/gateway/password.h"
#include "helpers/gateway/reply.h"
#include "helpers/gateway/request.h"
#include "helpers/gateway/taint.h"
#include "helpers/gateway/token_reply.h"
#include "helpers/gateway/websocket.h"
#include "helpers/gateway/websocket_token.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/http/writer.h"
#include "state/login.h"

enum {
    HEAD_MS = 30000,        /* from a request's first byte to the end of its head */
    LINGER_MS = 30000,      /* for a client to finish sending and read the last words */
    HALF_CLOSED_MS = 60000, /* of silence, for a client that has closed its side */
    BODY_MS = 5000,         /* for a body to come, before a person is asked without the rest */
    SECRET_MS = (REFRESH_S_MAX + 1) * 1000,
    TOKENS_MS = 60000, /* for the response, during which no other run can refresh */
    TURN_MS = 20,      /* between two tries for that turn */
};

struct exchange {
    struct http request, response;
    struct reply reply;
    struct frames frames;
    struct issue issue;
    secret_bits used;
    struct buffer shown; /* the start of a body that must be seen before it goes on */
    bool is_gathered, dialling;
    bool awaits_greeting, told_of_scrubbing;
    bool reused; /* upstream has answered on this connection before */
};

static phase await_request, forward, relay_websocket;

void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    http_free(&exchange->request);
    http_free(&exchange->response);
    reply_free(&exchange->reply);
    issue_free(&exchange->issue);
    buffer_free(&exchange->frames.scrubbing.held);
    buffer_free(&exchange->shown);
    free(exchange);
}

enum progress exchange_start(struct connection *connection)
{
    struct exchange *exchange = connection->exchange =
        connection->exchange ?: xalloc(sizeof *exchange);

    http_begin(&exchange->request, HTTP_REQUEST);
    http_begin(&exchange->response, HTTP_RESPONSE);
    reply_free(&exchange->reply);
    issue_free(&exchange->issue);
    exchange->reply =
        (struct reply){&connection->client, outbound_of(connection, &exchange->request),
                       connection->scrubbed, connection->is_single};
    buffer_free(&exchange->shown);
    exchange->is_gathered = exchange->told_of_scrubbing = false;
    connection->asking = (struct asking){0};
    return connection_enter(connection, await_request, 0);
}

/* Ending */

/* To close with input unread would reset the connection, and the client might miss the answer. */
static enum progress linger(struct connection *connection)
{
    struct wire *client = &connection->client;
    bool moved = wire_flush(client);

    moved |= wire_receive(client);
    buffer_take(&client->in, SIZE_MAX);
    if (client->deaf || (client->shut && client->ended))
        return FINISHED;
    if (client->shut && !connection->task.deadline)
        task_allow(&connection->task, LINGER_MS);
    return moved ? MOVED : STALLED;
}

static enum progress close_exchange(struct connection *connection)
{
    issue_free(&connection->exchange->issue);
    wire_close(&connection->server);
    wire_end(&connection->client);
    return connection_enter(connection, linger, 0);
}

static void report_request(struct connection *connection, const struct judgement *judgement,
                           const char *error)
{
    const struct http *request = &connection->exchange->request;
    AUTO_FREE char *path = request->has_head ? http_path(request) : NULL;

    connection->reported = true;
    report(&(struct event){EVENT_HTTP, connection->target.host, connection->target.port,
                           path ? http_method(request) : NULL, path, judgement->ruling,
                           .secret = judgement->finding.secret, .detail = judgement->detail,
                           .error = error, .flagged = judgement->finding.flagged,
                           .approved = judgement->approved, .untrusted = judgement->untrusted});
}

/* A second event for a request, on what became of its reply. */
static void report_outcome(struct connection *connection, struct event event)
{
    const struct http *request = &connection->exchange->request;
    AUTO_FREE char *path = http_path(request);

    event.type = EVENT_HTTP;
    event.host = connection->target.host;
    event.port = connection->target.port;
    event.method = http_method(request);
    event.path = path;
    event.ruling.rule = connection->ruling.rule;
    report(&event);
}

static void report_scrubbing(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;

    if (exchange->told_of_scrubbing ||
        !(exchange->reply.scrubbing.has_altered || exchange->frames.scrubbing.has_altered))
        return;
    exchange->told_of_scrubbing = true;
    report_outcome(connection, (struct event){.scrubbed = true});
}

/* With no reason in the judgement, the request was allowed and has failed with `error`. */
static enum progress refuse_request(struct connection *connection, struct judgement judgement,
                                    const char *error)
{
    struct exchange *exchange = connection->exchange;

    report_request(connection, &judgement, error);
    if (exchange->reply.begun) {
        wire_flush(&connection->client);
        return connection_abort(connection);
    }
    notice_put(connection, &exchange->request, &judgement, error);
    return close_exchange(connection);
}

static enum progress fail_request(struct connection *connection, const char *error)
{
    return refuse_request(connection, (struct judgement){{.rule = connection->ruling.rule}}, error);
}

static enum progress deny_request(struct connection *connection, enum reason reason,
                                  const char *detail)
{
    return refuse_request(connection, (struct judgement){{reason}, .detail = detail}, NULL);
}

/* A request and its response */

static enum progress pass_request(struct connection *connection)
{
    struct wire *client = &connection->client, *server = &connection->server;
    struct http *request = &connection->exchange->request;
    struct span piece;

    if (!request->complete) {
        if (http_read_body(request, &client->in, &piece) < 0)
            return deny_request(connection, REASON_MALFORMED, error_text());
        if (!meter_upload(piece.length))
            return deny_request(connection, REASON_UPLOAD, NULL);
        put_piece(server, request->framing, piece);
        if (request->complete)
            put_last_piece(server, request->framing);
        else if (client->ended)
            return connection_abort(connection);
    }

    bool moved = wire_flush(server);
    moved |= wire_is_clear(server) && !buffer_length(&client->in) && wire_receive(client);
    return moved ? MOVED : STALLED;
}

/* Returns -1 with an error. */
static int read_heads(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct http *response = &exchange->response;
    int whole;

    while (!exchange->reply.begun && (whole = http_read_head(response, &connection->server.in))) {
        bool switches =
            whole > 0 && response->parser.status_code == HTTP_STATUS_SWITCHING_PROTOCOLS;

        if (switches && !(request_wants_websocket(&exchange->request) &&
                          http_lists(response, "Upgrade", "websocket")))
            return fail("it switches to a protocol that was not asked for");
        if (whole < 0 || reply_put_head(&exchange->reply, response) < 0)
            return -1;
        if (response->parser.status_code == HTTP_STATUS_UNAUTHORIZED)
            login_note_refusal(exchange->used);
        if (switches) {
            exchange->reply.begun = true;
            exchange->awaits_greeting = greeting_is_read(&connection->target);
            connection_enter(connection, relay_websocket, 0);
        } else if (!exchange->reply.begun)
            http_begin(response, HTTP_RESPONSE);
    }
    return 0;
}

/* Returns -1 with an error. */
static int read_piece(struct connection *connection, struct span *piece)
{
    struct wire *server = &connection->server;
    struct http *response = &connection->exchange->response;

    if (http_read_body(response, &server->in, piece) < 0)
        return -1;
    meter_download(piece->length);
    response->complete |= response->framing == BODY_UNTIL_END && server->ended && !server->torn;
    return server->ended && !response->complete ? fail("it is cut short") : 0;
}

/* Returns whether it got anywhere, or -1 with an error. */
static int read_body(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct span piece;
    int result = read_piece(connection, &piece);

    reply_put_body(&exchange->reply, piece);
    return result < 0 ? -1 : reply_advance(&exchange->reply, exchange->response.complete);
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

    if (exchange->reply.closes || !exchange->request.complete)
        return close_exchange(connection);
    if (!llhttp_should_keep_alive(&exchange->response.parser) ||
        !wire_is_clear(&connection->server) || connection->server.deaf ||
        request_must_be_last(&exchange->request))
        wire_close(&connection->server);
    exchange->reused = true;
    return exchange_start(connection);
}

static enum progress pass_response(struct connection *connection)
{
    struct wire *client = &connection->client, *server = &connection->server;
    struct exchange *exchange = connection->exchange;
    int moved = read_heads(connection);

    if (connection->phase == relay_websocket)
        return MOVED;
    if (moved == 0 && exchange->reply.begun)
        moved = read_body(connection);
    if (moved < 0)
        return refuse_response(connection);
    report_scrubbing(connection);
    if (exchange->reply.done)
        return end_exchange(connection);
    if (server->ended && !exchange->reply.begun)
        return handle_no_response(connection);
    moved |= wire_flush(client);
    moved |= wire_is_clear(client) && reply_needs_more(&exchange->reply) &&
             !exchange->response.complete && wire_receive(server);
    return moved ? MOVED : STALLED;
}

static enum progress relay(struct connection *connection)
{
    const struct wire *client = &connection->client;
    enum progress up = pass_request(connection);

    if (up == FINISHED || connection->phase != relay)
        return up;

    enum progress down = pass_response(connection);
    if (down == FINISHED || connection->phase != relay)
        return down;
    /* Only over plain TCP can a client that has closed its side still be listening. */
    if (client->deaf || (client->ended && connection->exchange->request.complete &&
                         wire_is_clear(&connection->server) &&
                         (connection->secure || connections_are_winding_down())))
        return FINISHED;
    if (client->ended && (up || down || !connection->task.deadline))
        task_allow(&connection->task, HALF_CLOSED_MS);
    return up || down ? MOVED : STALLED;
}

/* After a switch to a WebSocket */

/* Passes on what it has read of the client's first message, and of control frames before that. */
static struct finding pass_greeting(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct buffer *in = &connection->client.in;
    struct finding finding = {0};

    while (exchange->awaits_greeting) {
        AUTO_BUFFER struct buffer message = {0};
        size_t length;
        int whole = frames_peek(buffer_span(in), &message, &length);

        exchange->awaits_greeting = !whole || (whole > 0 && !buffer_length(&message));
        if (whole <= 0)
            break;
        if (!meter_upload(length))
            return (struct finding){REASON_UPLOAD};
        login_reload(&connection->target);
        if ((finding = greeting_fill(exchange->reply.from, &message)).reason)
            break;

        struct span sent = buffer_take(in, length);
        if (!finding.used) {
            wire_put(&connection->server, sent);
            continue;
        }
        report_outcome(connection, (struct event){.secret = finding.secret});
        websocket_put_masked_text(&connection->server.out, buffer_span(&message));
    }
    return finding;
}

static enum progress relay_websocket(struct connection *connection)
{
    struct wire *client = &connection->client, *server = &connection->server;
    struct finding finding = pass_greeting(connection);
    size_t waiting = buffer_length(&server->in);
    size_t sent = connection->exchange->awaits_greeting ? 0 : buffer_length(&client->in);

    if (finding.reason)
        return refuse_request(connection,
                              (struct judgement){{finding.reason}, finding, finding.header}, NULL);
    if (!meter_upload(sent))
        return deny_request(connection, REASON_UPLOAD, NULL);
    wire_put(server, buffer_take(&client->in, sent));
    if (!connection->scrubbed)
        wire_put(client, buffer_take(&server->in, SIZE_MAX));
    else if (frames_scrub(&connection->exchange->frames, &server->in, &client->out) < 0)
        return fail_request(connection, "the server's WebSocket frames are malformed");
    report_scrubbing(connection);
    meter_download(waiting - buffer_length(&server->in));
    if (server->ended)
        return close_exchange(connection);
    if (client->ended)
        wire_end(server);

    bool moved = wire_flush(server);
    moved |= wire_flush(client);
    if (client->deaf || (server->shut && (connection->secure || connections_are_winding_down())))
        return FINISHED;
    moved |= wire_is_clear(server) && wire_receive(client);
    moved |= wire_is_clear(client) && wire_receive(server);
    return moved ? MOVED : STALLED;
}

/* A response that may hold a login's tokens (token_reply.h) */

static void accept_tokens(struct connection *connection)
{
    struct issue *issue = &connection->exchange->issue;
    const char *lasts = issue->account->fd >= 0 ? "kept" : "new";
    AUTO_FREE char *error = issue_accept(issue, &connection->target) < 0
                                ? xformat("its login serves only this run: %s", error_text())
                                : NULL;

    report_outcome(connection, (struct event){.secret = issue->account->name,
                                              .error = error,
                                              .tokens = issue->is_refresh ? "refreshed" : lasts,
                                              .approved = connection->asking.answered});
}

static enum progress deliver_tokens(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct issue *issue = &exchange->issue;
    AUTO_FREE char *advice =
        issue->stray ? xformat("the %s in its reply was kept from the box; to let it use that, "
                               "make this URL the token_url of one of `credentials.logins`",
                               issue->stray)
                     : NULL;

    if (issue->login)
        accept_tokens(connection);
    if (advice)
        report_outcome(connection, (struct event){.error = advice});
    reply_put_whole(&exchange->reply, &exchange->response, NULL, buffer_span(&issue->body));
    report_scrubbing(connection);
    return end_exchange(connection);
}

static enum progress await_login_approval(struct connection *connection)
{
    if (!connection_is_answered(connection))
        return STALLED;
    return connection->asking.answer
               ? deny_request(connection, connection->asking.answer, "a new login")
               : deliver_tokens(connection);
}

static enum progress take_tokens(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;

    if (issue_take_tokens(&exchange->issue, &exchange->response) < 0)
        return refuse_response(connection);
    login_reload(&connection->target);

    json_t *question = issue_question(&exchange->issue, exchange->reply.from);
    if (!question)
        return deliver_tokens(connection);
    ask(&connection->asking, &connection->task, question);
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

/* It goes on though the client has left: the host may have spent the old refresh token. */
static enum progress gather_tokens(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct http *response = &exchange->response;
    struct wire *server = &connection->server;
    bool moved = wire_flush(server);
    struct span piece;

    moved |= wire_receive(server);

    int whole = read_final_head(connection);
    if (whole < 0)
        return refuse_response(connection);
    if (!whole)
        return server->ended ? handle_no_response(connection) : moved ? MOVED : STALLED;
    if (!issue_reads(&exchange->issue, &exchange->request, response) ||
        response->parser.status_code == HTTP_STATUS_NO_CONTENT ||
        response->parser.status_code == HTTP_STATUS_NOT_MODIFIED)
        return reply_put_head(&exchange->reply, response) < 0
                   ? refuse_response(connection)
                   : connection_enter(connection, relay, 0);
    if (read_piece(connection, &piece) < 0)
        return refuse_response(connection);
    buffer_add(&exchange->issue.body, piece.data, piece.length);
    if (buffer_length(&exchange->issue.body) > ISSUE_BYTES_MAX)
        return fail_request(connection, "the response is too long to be searched for tokens");
    if (response->complete)
        return take_tokens(connection);
    return moved ? MOVED : STALLED;
}

static enum progress await_turn(struct connection *connection)
{
    return task_is_late(&connection->task) ? connection_enter(connection, forward, 0) : STALLED;
}

/* For a refresh that cannot be sent now. */
static enum progress share_refresh(struct connection *connection, struct judgement judgement,
                                   enum turn turn)
{
    struct exchange *exchange = connection->exchange;
    struct issue *issue = &exchange->issue;

    if (turn == TURN_LATER && issue->has_turn)
        return MOVED;
    if (turn == TURN_LATER)
        return login_now_ms() - issue->asked_ms > 2 * (int64_t)TOKENS_MS
                   ? fail_request(connection,
                                  "another run is refreshing the login, and takes too long")
                   : connection_enter(connection, await_turn, TURN_MS);
    connection->reported = true;
    report_outcome(connection,
                   (struct event){.secret = judgement.finding.secret, .tokens = "shared"});
    reply_put_whole(&exchange->reply, NULL, issue_type(issue), buffer_span(&issue->body));
    wire_close(&connection->server);
    exchange->dialling = false;
    return end_exchange(connection);
}

/* Approval. What a person is shown is kept here, and is what goes on. */

static enum progress await_approval(struct connection *connection)
{
    bool moved = wire_flush(&connection->client);

    if (!connection_is_answered(connection))
        return moved ? MOVED : STALLED;
    return connection->asking.answer ? deny_request(connection, connection->asking.answer, NULL)
                                     : connection_enter(connection, forward, 0);
}

static enum progress gather_body(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct wire *client = &connection->client;
    struct http *request = &exchange->request;
    bool moved = wire_flush(client);
    struct span piece;

    moved |= !request->complete && !buffer_length(&client->in) && wire_receive(client);
    if (http_read_body(request, &client->in, &piece) < 0)
        return deny_request(connection, REASON_MALFORMED, error_text());
    buffer_add(&exchange->shown, piece.data, piece.length);
    if (!request->complete && buffer_length(&exchange->shown) < EXCERPT_MAX && !client->ended &&
        !task_is_late(&connection->task))
        return moved ? MOVED : STALLED;
    exchange->is_gathered = true;
    return connection_enter(connection, forward, 0);
}

static enum progress seek_body(struct connection *connection)
{
    const struct http *request = &connection->exchange->request;

    if (!request->complete && !http_is_old(request) &&
        http_lists(request, "Expect", "100-continue"))
        http_put_continue(&connection->client.out);
    return connection_enter(connection, gather_body, BODY_MS);
}

static enum progress seek_approval(struct connection *connection, const struct judgement *judgement)
{
    struct exchange *exchange = connection->exchange;

    wire_close(&connection->server); /* it would not wait so long */
    exchange->dialling = false;
    ask(&connection->asking, &connection->task,
        request_question(connection, &exchange->request, judgement, buffer_span(&exchange->shown)));
    return connection_enter(connection, await_approval, 0);
}

/* Sending */

static enum progress send_request(struct connection *connection, struct judgement judgement)
{
    struct exchange *exchange = connection->exchange;
    struct http *request = &exchange->request;
    size_t given = buffer_length(&exchange->shown);
    AUTO_FREE char *path = http_path(request);
    struct outbound to = exchange->reply.from;

    exchange->used = judgement.finding.used;
    if (!meter_upload(request->head_bytes + given))
        return deny_request(connection, REASON_UPLOAD, NULL);
    if (!password_fill(to, exchange->used, &exchange->shown) ||
        !login_fill(to, exchange->used, &exchange->shown))
        return deny_request(connection, REASON_MISPLACED, "the body");

    struct span shown = buffer_span(&exchange->shown);
    request->length += shown.length - given;
    judgement.approved = connection->asking.answered;
    judgement.untrusted = caution_note_reading((struct attempt){
        connection->target.host, connection->target.port, http_method(request), path});
    report_request(connection, &judgement, NULL);
    broker_count(exchange->used);
    request_rebuild(connection, request, exchange->used, exchange->is_gathered,
                    &connection->server.out);
    put_piece(&connection->server, request->framing, shown);
    if (request->complete)
        put_last_piece(&connection->server, request->framing);
    return exchange->issue.is_read ? connection_enter(connection, gather_tokens, TOKENS_MS)
                                   : connection_enter(connection, relay, 0);
}

/* 1 when upstream is ready, 0 until then, -1 with the connection's setback set. */
static int reach_server(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;

    if (!exchange->dialling && !wire_is_open(&connection->server)) {
        connection_start_dial(connection, connection->secure ? DIAL_HTTPS : DIAL_HTTP);
        connection->dial.approved = connection->asking.answered;
        exchange->dialling = true;
        exchange->reused = false;
    }

    int ready = exchange->dialling ? dial_advance(&connection->dial) : 1;
    exchange->dialling = ready == 0;
    return ready;
}

/* It is judged again after every wait, so that nothing comes between the judgement and the send. */
static enum progress forward(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    const struct http *request = &exchange->request;
    struct outbound to = exchange->reply.from;
    enum turn turn = TURN_NOW;

    login_reload(to.target);

    struct judgement judgement = request_judge(connection, request, buffer_span(&exchange->shown));
    secret_bits used = judgement.finding.used;
    if (judgement.ruling.reason || connection->setback.text)
        return refuse_request(connection, judgement,
                              judgement.ruling.reason ? NULL : connection->setback.text);
    if (!exchange->is_gathered &&
        (judgement.cause || password_needs_body(to) || login_issued_by(to) || login_revoked_at(to)))
        return seek_body(connection);
    if (judgement.cause && !connection->asking.answered)
        return seek_approval(connection, &judgement);
    connection->ruling = judgement.ruling;
    issue_begin(&exchange->issue, to, buffer_span(&exchange->shown), &judgement.finding);
    if (exchange->issue.is_read && !request->complete)
        return deny_request(connection, REASON_UNSUPPORTED, "a body of over 64 KiB to a token URL");
    if (exchange->issue.is_refresh && (turn = issue_take_turn(&exchange->issue)) != TURN_NOW)
        return share_refresh(connection, judgement, turn);

    int ready = reach_server(connection);
    if (ready <= 0)
        return ready ? MOVED : STALLED;
    if ((ready = broker_refresh(used)) < 0)
        return fail_request(connection, error_text());
    if (!ready && task_is_late(&connection->task))
        return fail_request(connection, "the source of its secret has not answered");
    if (!ready && !connection->task.deadline)
        task_allow(&connection->task, SECRET_MS);
    return ready ? send_request(connection, judgement) : STALLED;
}

static enum progress await_request(struct connection *connection)
{
    struct wire *client = &connection->client, *server = &connection->server;
    struct http *request = &connection->exchange->request;
    bool moved = wire_flush(client);

    /* Between requests a server has nothing to say but goodbye. */
    if (wire_is_open(server) &&
        (moved |= wire_receive(server), server->ended || buffer_length(&server->in)))
        wire_close(server);
    if (client->deaf)
        return FINISHED;
    if (!wire_is_clear(client))
        return moved ? MOVED : STALLED;
    moved |= !buffer_length(&client->in) && wire_receive(client);

    int whole = http_read_head(request, &client->in);
    if (whole)
        return whole < 0 ? deny_request(connection, REASON_MALFORMED, error_text())
                         : connection_enter(connection, forward, 0);
    if (request->head_bytes && (client->ended || task_is_late(&connection->task)))
        return deny_request(connection, REASON_MALFORMED, "its head never ended");
    if (client->ended)
        return close_exchange(connection);
    if (request->head_bytes && !connection->task.deadline)
        task_allow(&connection->task, HEAD_MS);
    return moved ? MOVED : STALLED;
}
