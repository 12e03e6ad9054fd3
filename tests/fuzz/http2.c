/* HTTP/2 from the box or from a server, with streams that are read, answered and closed. */
#include "helpers/gateway/streams/http2.h"
#include "fuzz.h"

enum { STREAMS = 4 };

static struct {
    struct http_stream *stream;
    uint64_t received;
    bool has_answered;
} open_streams[STREAMS];

/* It counts as queued, so waking it does nothing. */
static struct task task = {.queued = true};

static bool take_stream(struct task *owner, struct http_stream *stream)
{
    for (size_t i = 0; i < STREAMS; i++)
        if (!open_streams[i].stream) {
            open_streams[i] = (typeof(*open_streams)){stream};
            stream->task = owner;
            return true;
        }
    return false;
}

/* These will be written as lines of HTTP/1. */
static void check_fields(const struct http *section)
{
    assert(!strpbrk(http_method(section), " \t\r\n") && !strpbrk(http_start(section), " \t\r\n"));
    FIELDS_FOREACH (field, section)
        assert(*field->name && !strpbrk(field->name, ": \t\r\n") && !strpbrk(field->value, "\r\n"));
}

static void answer(struct http_stream *stream, bool ends)
{
    static char body[40000];

    stream_put_continue(stream);
    stream_put_head(stream, &(struct http){.status = 200, .framing = BODY_CHUNKED});
    stream_put_body(stream, (struct span){body, sizeof body});
    if (ends)
        stream_put_end(stream, stream->in.complete ? stream->in.trailers : NULL);
}

static void serve(typeof(*open_streams) *one, size_t action)
{
    const struct http *in = &one->stream->in;
    struct span piece;
    int moved;

    while ((moved = stream_read(one->stream, &piece)) > 0)
        one->received += piece.length;
    if (moved == 0 && in->has_head) {
        check_fields(in);
        assert(in->framing != BODY_SIZED || one->received <= in->length);
        assert(!in->method || !in->complete || in->framing != BODY_SIZED ||
               one->received == in->length);
        if (in->complete && in->trailers)
            check_fields(in->trailers);
    }
    if (action & 1 && !one->has_answered)
        answer(one->stream, action & 4);
    one->has_answered |= action & 1;
    if (moved < 0 || action & 2)
        stream_close(&one->stream);
}

/* A second stream opens only after the server's settings. */
static void ask(struct http2 *http2, struct sock *sock)
{
    buffer_add(&sock->in, "\0\0\0\4\0\0\0\0\0", 9);
    http2_step(http2, &(const char *){0});
    for (size_t i = 0; i < STREAMS; i++) {
        struct http head = {.method = (char[]){"PUT"}, .start = (char[]){"/"}, .complete = i % 2};

        open_streams[i] = (typeof(*open_streams)){http2_open(http2, &task), 0, true};
        stream_put_head(open_streams[i].stream, &head);
    }
}

FUZZ(input)
{
    struct sock sock = {.watch.fd = -1, .write_failed = true};
    bool is_server = choice(&input) % 2;
    struct http2 *http2 = http2_new(&sock, &task, is_server ? take_stream : NULL);
    const char *fault;

    if (is_server)
        buffer_add_text(&sock.in, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    else
        ask(http2, &sock);
    while (http2_step(http2, &fault) != FINISHED && input.length) {
        size_t action = choice(&input);
        struct span piece = cut(&input, choice(&input));

        buffer_add(&sock.in, piece.data, piece.length);
        if (open_streams[action % STREAMS].stream)
            serve(&open_streams[action % STREAMS], action / STREAMS);
    }
    http2_free(http2);
    for (size_t i = 0; i < STREAMS; i++)
        if (open_streams[i].stream)
            serve(&open_streams[i], 7);
    sock_close(&sock);
}
