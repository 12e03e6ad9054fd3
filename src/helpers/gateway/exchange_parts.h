/* What the phases of an exchange share. */
#pragma once

#include "helpers/gateway/exchange.h"
#include "helpers/gateway/reply.h"
#include "helpers/gateway/request.h"
#include "helpers/gateway/token_reply.h"
#include "helpers/gateway/websocket.h"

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

/* exchange.c: judging and sending a request, and passing on its response. */
phase exchange_forward, exchange_relay;
int exchange_read_piece(struct connection *connection, struct span *piece); /* -1 with an error */

/* The ways in which it ends. After the first, the client may send another request. */
phase exchange_end, exchange_close;
phase exchange_refuse_response; /* for the error that is set */
phase exchange_miss_response;
enum progress exchange_refuse(struct connection *connection, struct judgement judgement,
                              const char *error);
enum progress exchange_give_up(struct connection *connection, const char *error);
enum progress exchange_deny(struct connection *connection, enum reason reason, const char *detail);

void exchange_report(struct connection *connection, struct event event);
void exchange_report_scrubbing(struct connection *connection);

/* exchange_websocket.c */
phase exchange_relay_websocket;

/* exchange_tokens.c. The second is for a refresh that cannot be sent now. */
phase exchange_await_tokens;
enum progress exchange_share_refresh(struct connection *connection, struct judgement judgement,
                                     enum turn turn);
