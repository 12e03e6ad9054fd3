/* The phase of an exchange in which the request's body goes up while the response comes down. */
#include "helpers/gateway/meter.h"
#include "helpers/gateway/requests/exchange.h"
#include "lib/base/error.h"

#include <sys/param.h>

enum {
    HALF_CLOSED_MS = 60000, /* of silence, for a client that has closed its side */
    PIECE_BYTES = 256 << 10,
    RESENT_BODY_MAX = 64 << 10,
};

/* Up */

static void drop_kept(struct kept_body *body)
{
    buffer_free(&body->bytes);
    body->sent = 0;
    body->has_lost_start = true;
}

static struct span take_kept(struct kept_body *body)
{
    struct span kept = buffer_span(&body->bytes);
    struct span piece = {kept.data + body->sent, MIN(kept.length - body->sent, PIECE_BYTES)};

    body->sent += piece.length;
    return piece;
}

static void keep(struct kept_body *body, struct span piece)
{
    if (body->has_lost_start || body->sent + piece.length > RESENT_BODY_MAX) {
        drop_kept(body);
        return;
    }
    buffer_add(&body->bytes, piece.data, piece.length);
    body->sent += piece.length;
}

static bool end_request(struct exchange *exchange)
{
    const struct http *given = exchange->to.request->trailers;
    SCOPED(http_free) struct http trailers = {0};

    if (given && !meter_upload(given->head_bytes))
        return false;
    if (given)
        request_rebuild_trailers(given, &trailers);
    stream_put_end(exchange->server, &trailers);
    return exchange->body.has_ended = true;
}

/* A `_method` that passes is recorded as a second event. */
static struct request_check check_piece(struct exchange *exchange, struct span piece)
{
    struct reading *reading = &exchange->reading;
    struct request_check check = {0};

    if (!reading_pass(reading, exchange->to.request, piece))
        return check;
    check = request_check_late(exchange->connection, exchange->to.request, reading);
    exchange->has_late_method = true;
    if (check.decision.reason)
        return check;
    exchange_report_outcome(exchange, (struct event){.operation = reading->text});
    exchange->has_late_method = false;
    return check;
}

static int put_piece(struct exchange *exchange, struct span piece, bool is_last)
{
    if (aws_chunks_sign(&exchange->chunks, &piece, is_last) < 0)
        return -1;
    stream_put_body(exchange->server, piece);
    return 0;
}

enum progress relay_request(struct exchange *exchange)
{
    struct http_stream *client = exchange->client, *server = exchange->server;
    struct kept_body *body = &exchange->body;
    int moved = 0;

    if (stream_has_room(server)) {
        struct span piece = take_kept(body);

        if (!(moved = piece.length > 0)) {
            if ((moved = stream_read(client, &piece)) < 0)
                return exchange_deny(exchange, REASON_MALFORMED, error_text());
            if (!meter_upload(piece.length))
                return exchange_deny(exchange, REASON_UPLOAD, NULL);

            struct request_check check = check_piece(exchange, piece);
            if (check.decision.reason)
                return exchange_refuse(exchange, check, NULL);
            if (exchange_report_body(exchange, piece))
                (void)report_is_recorded(report_position());
            exchange->uploaded += piece.length;
            keep(body, piece);
        }
        if (put_piece(exchange, piece, false) < 0)
            return exchange_deny(exchange, REASON_MALFORMED, error_text());
    }
    if (!body->has_ended && client->in.complete && body->sent == buffer_length(&body->bytes)) {
        if (put_piece(exchange, (struct span){0}, true) < 0)
            return exchange_deny(exchange, REASON_MALFORMED, error_text());
        if (!end_request(exchange))
            return exchange_deny(exchange, REASON_UPLOAD, NULL);
    }
    if (client->at_eof && !client->in.complete)
        return FINISHED;
    moved |= stream_flush(server);
    return moved ? MOVED : STALLED;
}

/* Down */

/* In HTTP/2, it may have arrived together with the final head. */
static void pass_continue(struct exchange *exchange)
{
    if (!exchange->server->may_continue || exchange->has_continued)
        return;
    exchange->has_continued = true;
    stream_put_continue(exchange->client);
}

int relay_read_response(struct exchange *exchange, struct span *piece)
{
    int moved = stream_read(exchange->server, piece);

    meter_download(piece->length);
    exchange->writer.received += piece->length;
    pass_continue(exchange);
    return moved;
}

/* Returns -1 with an error. */
static int begin_response(struct exchange *exchange)
{
    struct http *response = &exchange->server->in;

    if (response->status == HTTP_STATUS_SWITCHING_PROTOCOLS &&
        !(request_wants_websocket(exchange->to.request) &&
          http_lists(response, "Upgrade", "websocket")))
        return fail("it switches to a protocol that was not asked for");
    if (response->status == HTTP_STATUS_UNAUTHORIZED)
        login_note_refusal(exchange->used);
    pass_continue(exchange);
    return response_put_head(&exchange->writer, response);
}

static bool is_cut_off(const struct http_stream *server)
{
    return server->at_eof && server->in.has_head && !server->in.complete;
}

/* Returns whether it made progress, or -1 with an error. */
static int read_response(struct exchange *exchange)
{
    const struct http_stream *server = exchange->server;
    struct response_writer *writer = &exchange->writer;
    struct span piece;
    int moved = 0;

    if (!server->in.has_head && (moved = relay_read_response(exchange, &piece)) < 0)
        return -1;
    if (!server->in.has_head)
        return moved;
    if (!writer->begun && begin_response(exchange) < 0)
        return -1;
    if (server->in.status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return exchange_enter(exchange, websocket_relay, 0) == MOVED;
    if (!server->in.complete && response_needs_more(writer)) {
        int read = relay_read_response(exchange, &piece);

        if (read < 0)
            return -1;
        moved |= read;
        response_put_body(writer, piece, server->in.complete);
        if (is_cut_off(server))
            return fail("it is truncated");
    }

    int advanced = response_advance(writer, &server->in);
    return advanced < 0 ? -1 : moved | advanced;
}

static enum progress pass_response(struct exchange *exchange)
{
    int moved = stream_has_room(exchange->client) ? read_response(exchange) : 0;

    if (moved < 0)
        return is_cut_off(exchange->server) ? exchange_fail_cut_off(exchange)
                                            : forward_handle_bad_response(exchange);
    exchange_report_scrubbing(exchange);
    if (exchange->server->at_eof && !exchange->server->in.has_head)
        return forward_handle_no_response(exchange);
    moved |= stream_flush(exchange->client);
    return exchange->writer.done ? FINISHED : moved ? MOVED : STALLED;
}

enum progress relay_response(struct exchange *exchange)
{
    const struct http_stream *client = exchange->client;
    enum progress up = relay_request(exchange);
    enum progress down = up == FINISHED ? up : pass_response(exchange);

    if (down == FINISHED || exchange->phase != relay_response)
        return down;

    /* Only over HTTP/1 on plain TCP can a client that has closed its side still be listening. */
    bool may_listen =
        !exchange->to.secure && exchange->connection->http1.is_open && !connections_are_draining();
    if (client->is_lost || (client->at_eof && !may_listen && exchange->body.has_ended &&
                            stream_is_flushed(exchange->server)))
        return FINISHED;
    if ((client->at_eof || client->hung_up) && (up || down || !exchange->task.deadline))
        task_set_timeout(&exchange->task, HALF_CLOSED_MS);
    return up || down ? MOVED : STALLED;
}
