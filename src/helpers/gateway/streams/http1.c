#include "helpers/gateway/streams/http1.h"

#include "lib/base/text.h"
#include "lib/http/reader.h"
#include "lib/http/writer.h"

static struct http1 *http1_of(const struct http_stream *stream)
{
    return (struct http1 *)stream;
}

struct sock *http1_sock(struct http_stream *stream)
{
    return http1_of(stream)->sock;
}

static int read_head(struct http_stream *stream, struct buffer *bytes)
{
    struct http *in = &stream->in;
    int whole = http_read_head(in, bytes);

    if (whole > 0 && in->status / 100 == 1 && in->status != HTTP_STATUS_SWITCHING_PROTOCOLS) {
        stream->may_continue |= in->status == HTTP_STATUS_CONTINUE;
        http_begin(in, HTTP_RESPONSE);
    }
    return whole;
}

static int read_some(struct http_stream *stream, struct span *piece)
{
    struct sock *sock = http1_sock(stream);
    struct http *in = &stream->in;
    bool moved = !buffer_length(&sock->in) && sock_receive(sock);
    size_t before = buffer_length(&sock->in);

    if ((in->has_head ? http_read_body(in, &sock->in, piece) : read_head(stream, &sock->in)) < 0)
        return -1;
    stream->at_eof = sock->at_eof && (in->complete || !buffer_length(&sock->in));
    in->complete |= in->framing == BODY_UNTIL_END && stream->at_eof && !sock->read_failed;
    return moved || buffer_length(&sock->in) < before;
}

/* Some servers leave the body of a GET unread, and would take it for a request of its own. */
static bool must_be_last(const struct http *request)
{
    static const char *const with_body[] = {"POST",   "PUT",    "PATCH", "PROPFIND", "PROPPATCH",
                                            "REPORT", "SEARCH", "QUERY", NULL};

    return (request->framing == BODY_CHUNKED || request->length) &&
           !field_is_among(http_method(request), with_body);
}

static void put_request_line(struct http1 *http1, const struct http *request)
{
    bool to_proxy = http1->dial->proxy && http1->dial->kind == DIAL_HTTP;
    const char *host = "";

    if (to_proxy)
        http_find(request, "Host", &host);
    buffer_add_text(&http1->sock->out, http_method(request), to_proxy ? " http://" : " ", host,
                    http_start(request), " HTTP/1.1\r\n");
    if (to_proxy)
        dial_put_login(http1->dial, &http1->sock->out);
    http1->framing = request->framing;
    http1->closes = must_be_last(request);
}

static void put_status_line(struct http1 *http1, const struct http *response)
{
    const struct http *request = &http1->stream.in;
    bool may_have_body =
        response->status >= HTTP_STATUS_OK && response->status != HTTP_STATUS_NO_CONTENT &&
        response->status != HTTP_STATUS_NOT_MODIFIED && !text_is(http_method(request), "HEAD");

    http_put_status(&http1->sock->out, response->status, response->start);
    http1->framing = response->framing == BODY_CHUNKED && request->is_1_0 ? BODY_UNTIL_END
                     : response->framing == BODY_NONE && may_have_body    ? BODY_SIZED
                                                                          : response->framing;
    http1->closes |= response->status >= HTTP_STATUS_OK &&
                     (response->closes || http1->framing == BODY_UNTIL_END || request->is_1_0 ||
                      request->closes);
}

static void put_fields(struct buffer *out, const struct http *section)
{
    FIELDS_FOREACH (field, section)
        http_put_field(out, field->name, field->value);
}

static void put_head(struct http_stream *stream, const struct http *head)
{
    struct http1 *http1 = http1_of(stream);
    struct buffer *out = &http1->sock->out;

    if (head->status == HTTP_STATUS_CONTINUE) {
        if (!stream->in.is_1_0)
            http_put_continue(out);
        return;
    }
    (http1->dial ? put_request_line : put_status_line)(http1, head);
    put_fields(out, head);
    http_put_framing(out, http1->framing, head->length);
    http_end_head(out, http1->closes);
    http1->closes |= head->status == HTTP_STATUS_SWITCHING_PROTOCOLS;
    http1->has_begun = true;
    http1->has_ended = head->complete && http1->framing != BODY_CHUNKED;
}

static void put_body(struct http_stream *stream, struct span piece)
{
    struct http1 *http1 = http1_of(stream);

    if (http1->framing == BODY_CHUNKED)
        http_begin_chunk(&http1->sock->out, piece.length);
    sock_put(http1->sock, piece);
    if (http1->framing == BODY_CHUNKED)
        http_end_chunk(&http1->sock->out);
}

static void put_end(struct http_stream *stream, const struct http *trailers)
{
    struct http1 *http1 = http1_of(stream);

    if (!http1->has_ended && http1->framing == BODY_CHUNKED) {
        http_begin_chunk(&http1->sock->out, 0);
        if (trailers)
            put_fields(&http1->sock->out, trailers);
        http_end_chunk(&http1->sock->out);
    }
    http1->has_ended = true;
}

static bool flush(struct http_stream *stream)
{
    struct sock *sock = http1_sock(stream);
    bool moved = sock_flush(sock);

    stream->hung_up = sock->watch.hung_up;
    stream->is_lost = sock->write_failed;
    return moved;
}

static size_t unsent(const struct http_stream *stream)
{
    return sock_unsent(http1_of(stream)->sock);
}

static void free_idle(struct http_stream *stream)
{
    sock_free_idle(http1_sock(stream));
}

static void close_stream(struct http_stream *stream)
{
    struct http1 *http1 = http1_of(stream);
    struct sock *sock = http1->sock;

    http1->closes |= !http1->has_ended || !stream->in.complete || stream->in.closes ||
                     stream->in.status == HTTP_STATUS_SWITCHING_PROTOCOLS ||
                     (http1->dial && (!sock_is_flushed(sock) || sock->write_failed));
    http1->is_open = false;
    sock->watch.task = http1->owner;
    if (http1->has_begun && !http1->has_ended) {
        if (!http1->dial)
            sock_flush(sock);
        sock_reset(sock);
    }
    http_free(&stream->in);
    loop_wake(http1->owner);
}

struct http_stream *http1_open(struct http1 *http1, struct task *task)
{
    static const struct http_stream_type type = {read_some, put_head, put_body,  put_end,
                                                 flush,     unsent,   free_idle, close_stream};

    http1->stream = (struct http_stream){&type, task};
    http1->is_open = true;
    http1->has_begun = http1->has_ended = false;
    http1->sock->watch.task = task;
    http_begin(&http1->stream.in, http1->dial ? HTTP_RESPONSE : HTTP_REQUEST);
    return &http1->stream;
}
