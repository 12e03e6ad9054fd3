/* The phases of an exchange whose response may hold a login's tokens (token_reply.h). */
#include "helpers/gateway/exchange_parts.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "state/login.h"

enum {
    TOKENS_MS = 60000, /* for the response, during which no other run can refresh */
    TURN_MS = 20,      /* between two tries for that turn */
};

static void accept_tokens(struct connection *connection)
{
    struct issue *issue = &connection->exchange->issue;
    const char *lasts = issue->account->fd >= 0 ? "kept" : "new";
    AUTO_FREE char *error = issue_accept(issue, &connection->target) < 0
                                ? xformat("its login serves only this run: %s", error_text())
                                : NULL;

    exchange_report(connection, (struct event){.secret = issue->account->name,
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
        exchange_report(connection, (struct event){.error = advice});
    reply_put_whole(&exchange->reply, &exchange->response, NULL, buffer_span(&issue->body));
    exchange_report_scrubbing(connection);
    return exchange_end(connection);
}

static enum progress await_login_approval(struct connection *connection)
{
    if (!connection_is_answered(connection))
        return STALLED;
    return connection->asking.answer
               ? exchange_deny(connection, connection->asking.answer, "a new login")
               : deliver_tokens(connection);
}

static enum progress take_tokens(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;

    if (issue_take_tokens(&exchange->issue, &exchange->response) < 0)
        return exchange_refuse_response(connection);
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
        return exchange_refuse_response(connection);
    if (!whole)
        return server->ended ? exchange_miss_response(connection) : moved ? MOVED : STALLED;
    if (!issue_reads(&exchange->issue, &exchange->request, response) ||
        response->parser.status_code == HTTP_STATUS_NO_CONTENT ||
        response->parser.status_code == HTTP_STATUS_NOT_MODIFIED)
        return reply_put_head(&exchange->reply, response) < 0
                   ? exchange_refuse_response(connection)
                   : connection_enter(connection, exchange_relay, 0);
    if (exchange_read_piece(connection, &piece) < 0)
        return exchange_refuse_response(connection);
    buffer_add(&exchange->issue.body, piece.data, piece.length);
    if (buffer_length(&exchange->issue.body) > ISSUE_BYTES_MAX)
        return exchange_give_up(connection, "the response is too long to be searched for tokens");
    if (response->complete)
        return take_tokens(connection);
    return moved ? MOVED : STALLED;
}

enum progress exchange_await_tokens(struct connection *connection)
{
    return connection_enter(connection, gather_tokens, TOKENS_MS);
}

static enum progress await_turn(struct connection *connection)
{
    return task_is_late(&connection->task) ? connection_enter(connection, exchange_forward, 0)
                                           : STALLED;
}

enum progress exchange_share_refresh(struct connection *connection, struct judgement judgement,
                                     enum turn turn)
{
    struct exchange *exchange = connection->exchange;
    struct issue *issue = &exchange->issue;

    if (turn == TURN_LATER && issue->has_turn)
        return MOVED;
    if (turn == TURN_LATER)
        return login_now_ms() - issue->asked_ms > 2 * (int64_t)TOKENS_MS
                   ? exchange_give_up(connection,
                                      "another run is refreshing the login, and takes too long")
                   : connection_enter(connection, await_turn, TURN_MS);
    connection->reported = true;
    exchange_report(connection,
                    (struct event){.secret = judgement.finding.secret, .tokens = "shared"});
    reply_put_whole(&exchange->reply, NULL, issue_type(issue), buffer_span(&issue->body));
    wire_close(&connection->server);
    exchange->dialling = false;
    return exchange_end(connection);
}
