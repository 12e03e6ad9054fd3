/* The phases for a response that may hold a login's tokens (secrets/token_request.h). */
#include "helpers/gateway/requests/exchange.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"

static void accept_tokens(struct exchange *exchange)
{
    struct token_request *token_request = &exchange->token_request;
    const char *lasts = token_request->account->fd >= 0 ? "kept" : "new";
    AUTO_FREE char *error = token_request_accept(token_request, exchange->to.target) < 0
                                ? xformat("its login is valid only for this run: %s", error_text())
                                : NULL;

    exchange_report_outcome(
        exchange, (struct event){.secret = token_request->account->name,
                                 .error = error,
                                 .tokens = token_request->is_refresh ? "refreshed" : lasts,
                                 .approved = exchange->pending_ask.answered});
}

static enum progress deliver_tokens(struct exchange *exchange)
{
    struct token_request *token_request = &exchange->token_request;
    AUTO_FREE char *advice =
        token_request->unclaimed
            ? xformat("the %s in its response was withheld from the box; to let the box use it, "
                      "make this URL the token_url of an entry in `credentials.logins`",
                      token_request->unclaimed)
            : NULL;

    if (token_request->login)
        accept_tokens(exchange);
    if (advice)
        exchange_report_outcome(exchange, (struct event){.error = advice});
    response_put_whole(&exchange->writer, &exchange->server->in, NULL,
                       buffer_span(&token_request->body));
    exchange_report_scrubbing(exchange);
    return FINISHED;
}

static enum progress await_login_approval(struct exchange *exchange)
{
    if (!exchange_is_answered(exchange))
        return STALLED;
    return exchange->pending_ask.answer
               ? exchange_deny(exchange, exchange->pending_ask.answer,
                               exchange->pending_ask.detail ?: "a new login")
               : deliver_tokens(exchange);
}

static enum progress take_tokens(struct exchange *exchange)
{
    if (token_request_take_tokens(&exchange->token_request, &exchange->server->in) < 0)
        return exchange_refuse_response(exchange);
    login_reload(exchange->to.target);

    json_t *question = token_request_question(&exchange->token_request, exchange->to);
    if (!question)
        return deliver_tokens(exchange);
    ask_supervisor(&exchange->pending_ask, &exchange->task, question);
    return exchange_enter(exchange, await_login_approval, 0);
}

/*
 * This continues if the client has left, since the server may have used up the old refresh token.
 */
enum progress token_relay_gather(struct exchange *exchange)
{
    const struct http_stream *server = exchange->server;
    const struct http *response = &server->in;
    struct buffer *body = &exchange->token_request.body;
    enum progress up = relay_request(exchange);
    struct span piece;

    if (up == FINISHED)
        return FINISHED;
    if (response->has_head &&
        (!token_request_reads(&exchange->token_request, exchange->to.request, response) ||
         response->status < HTTP_STATUS_OK || response->status == HTTP_STATUS_NO_CONTENT ||
         response->status == HTTP_STATUS_NOT_MODIFIED))
        return exchange_enter(exchange, relay_response, 0);
    if (response->complete)
        return take_tokens(exchange);

    bool had_head = response->has_head;
    int moved = relay_read_response(exchange, &piece);
    if (moved < 0)
        return exchange_refuse_response(exchange);
    buffer_add(body, piece.data, piece.length);
    if (buffer_length(body) > TOKEN_RESPONSE_MAX)
        return exchange_fail(exchange, "the response is too long to be searched for tokens");
    if (server->at_eof && !response->has_head)
        return forward_handle_no_response(exchange);
    if (server->at_eof && had_head && !response->complete)
        return exchange_fail_cut_off(exchange);
    return up || moved || response->complete ? MOVED : STALLED;
}
