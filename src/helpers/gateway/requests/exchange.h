/*
 * One request and its response, between a stream of the box and a stream to the server. It is a
 * task of its own, and a series of phases that are the same for HTTP/1 and HTTP/2.
 *
 * forward.c checks the request, waits as needed for its body, an approval, a secret or the server,
 * and sends it. relay.c then passes its body up and the response down. In place of that,
 * token_relay.c reads the whole of a response that may hold a login's tokens. After a switch to a
 * WebSocket, websocket_relay.c takes over.
 */
#pragma once

#include "helpers/gateway/requests/request.h"
#include "helpers/gateway/requests/response.h"
#include "helpers/gateway/requests/sent_body.h"
#include "helpers/gateway/requests/websocket_filter.h"
#include "helpers/gateway/secrets/aws.h"
#include "helpers/gateway/secrets/token_request.h"

struct exchange;
typedef enum progress exchange_phase(struct exchange *exchange);

/* The start of a request's body, which is kept to be checked, or to be sent a second time. */
struct kept_body {
    struct buffer bytes;
    size_t wanted, sent;
    bool is_required; /* the request cannot be judged with less than is wanted */
    bool was_gathered, has_lost_start, has_ended;
};

struct exchange {
    struct task task;
    exchange_phase *phase;
    struct connection *connection;
    struct http_stream *client, *server; /* the second is NULL until the request is sent */
    struct outbound to;
    const struct rule *rule; /* that allows it, or NULL */
    struct pending_ask pending_ask;
    struct server_claim claim;
    struct kept_body body;
    struct reading reading;
    struct request_check refusal; /* of a push, while its pack is discarded */
    struct http head;             /* as the server is sent it */
    secret_bits used;
    struct aws_chunks chunks;
    struct strv signature; /* that the gateway has made, in all its spellings */
    unsigned resends;
    uint64_t uploaded;           /* of the body */
    struct sent_body *sent_body; /* of a write, until it is reported */
    bool has_asked, is_host_approved, is_approved;
    bool has_late_method; /* while the event for that is reported */
    struct reported_request reported;
    uint32_t position; /* after its event, in the queue */
    struct response_writer writer;
    struct token_request token_request;
    struct websocket_filter websocket;
    bool is_allowed, is_reported, reported_scrubbing, has_continued, has_first_message;
    LIST_ENTRY(exchange) in_connection;
};

/* The stream that is given to the second must wake the exchange's task. */
struct exchange *exchange_new(struct connection *connection);
void exchange_begin(struct exchange *exchange, struct http_stream *client);
void exchange_end(struct exchange *exchange); /* and frees it */
bool exchanges_are_at_limit(void);

/* The rest is for the phases. */
exchange_phase forward_read_head, relay_response, token_relay_gather, websocket_relay;

enum progress exchange_enter(struct exchange *exchange, exchange_phase *next, int64_t timeout_ms);

/* Whether its approval request is answered. If the client has left, the request is withdrawn. */
bool exchange_is_answered(struct exchange *exchange);

void exchange_report(struct exchange *exchange, const struct request_check *check,
                     const char *error);
/* Adds to the body of a write. Returns whether that has ended, and was reported. */
bool exchange_report_body(struct exchange *exchange, struct span piece);
/* These report a second event for a request, on what became of its response. */
void exchange_report_outcome(struct exchange *exchange, struct event event);
void exchange_report_scrubbing(struct exchange *exchange);

/*
 * These report the request, answer it if they still can, and return FINISHED. If `check` has no
 * reason for a denial, the request was allowed and has failed with `error`.
 */
enum progress exchange_refuse(struct exchange *exchange, struct request_check check,
                              const char *error);
enum progress exchange_fail(struct exchange *exchange, const char *error);
enum progress exchange_deny(struct exchange *exchange, enum reason reason, const char *detail);
enum progress exchange_fail_cut_off(struct exchange *exchange);    /* the response is */
enum progress exchange_refuse_response(struct exchange *exchange); /* for the pending error */

/* Gets a stream to the server. Returns MOVED once it has one. */
enum progress forward_open_server(struct exchange *exchange);
enum progress forward_send_head(struct exchange *exchange);
enum progress forward_handle_no_response(struct exchange *exchange);
enum progress forward_handle_bad_response(struct exchange *exchange); /* for the pending error */

enum progress relay_request(struct exchange *exchange);
int relay_read_response(struct exchange *exchange, struct span *piece); /* as stream_read */
