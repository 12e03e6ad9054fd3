#include "helpers/gateway/streams/http2.h"

#include "helpers/gateway/streams/http2_head.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"

#include <sys/param.h>

enum {
    STREAMS_MAX = 128,
    HEADER_TABLE_BYTES = 4096,
    RESETS_AT_ONCE = 500,
    RESETS_EACH_SECOND = 30,
    FRAMES_QUEUED_MAX = 1024, /* past this, a peer that does not read is not read either */
    FRAME_HEAD_BYTES = 9,
    PIECE_BYTES = 256 << 10,
    DISCARDED_MAX = 16 << 20,
    /* A stream's window doubles while it is read, as long as the budget of all has much left. */
    WINDOW_FIRST = 256 << 10,
    WINDOW_MAX = 8 << 20,
    WINDOWS_BUDGET = 32 << 20,
    LARGE_PIECES_BELOW = 32 << 20, /* in all buffers; past it, a piece is one usual frame */
    SMALL_PIECE_BYTES = 16 << 10,
};

/* It is freed once both its task and nghttp2 have closed it. */
struct http2_stream {
    struct http_stream stream;
    struct http2 *http2; /* NULL once nghttp2 has closed it */
    int32_t id;          /* 0 until a request's head is given */
    char *fault;
    struct buffer in, out;
    struct span lent; /* the caller's piece, for as long as put_body runs; comes after `out` */
    struct http trailers;
    size_t window, read_in_window, discarded;
    uint64_t received;
    bool has_received_end, has_ended, has_sent_end;
    bool has_response; /* its final head has been given */
    LIST_ENTRY(http2_stream) in_connection;
};

struct http2 {
    nghttp2_session *session;
    struct sock *sock;
    struct task *owner;
    http2_acceptor *accept;
    LIST_HEAD(, http2_stream) streams;
    size_t stream_count;
    int64_t resets_paid_ns; /* when all resets so far will be within the rate */
    const char *fault;
    bool has_settings, is_going_away, wants_http1;
};

static size_t windows_granted;

static struct http2_stream *stream_of(const struct http_stream *stream)
{
    return (struct http2_stream *)stream;
}

static void wake(const struct http2_stream *stream)
{
    if (stream->stream.task)
        loop_wake(stream->stream.task);
}

static void free_if_closed(struct http2_stream *stream)
{
    if (stream->http2 || stream->stream.task)
        return;
    windows_granted -= stream->window - WINDOW_FIRST;
    http_free(&stream->stream.in);
    http_free(&stream->trailers);
    buffer_free(&stream->in);
    free(stream->fault);
    free(stream);
}

static void detach(struct http2_stream *stream)
{
    LIST_REMOVE(stream, in_connection);
    stream->http2->stream_count--;
    stream->http2 = NULL;
    stream->stream.hung_up = true;
    buffer_free(&stream->out);
    wake(stream);
    free_if_closed(stream);
}

static void reset(const struct http2_stream *stream, uint32_t code)
{
    nghttp2_submit_rst_stream(stream->http2->session, NGHTTP2_FLAG_NONE, stream->id, code);
    loop_wake(stream->http2->owner);
}

/* Writing */

static bool is_full(const struct http2 *http2)
{
    return sock_unsent(http2->sock) >= PIECE_BYTES;
}

static ssize_t on_send(nghttp2_session *session __attribute__((unused)), const uint8_t *data,
                       size_t length, int flags __attribute__((unused)), void *context)
{
    struct http2 *http2 = context;

    if (is_full(http2))
        return NGHTTP2_ERR_WOULDBLOCK;
    buffer_add(&http2->sock->out, data, length);
    return (ssize_t)length;
}

/* Says how long the next DATA frame is. on_send_data then writes it. */
static ssize_t measure_data(nghttp2_session *session, int32_t id,
                            uint8_t *unused __attribute__((unused)), size_t most, uint32_t *flags,
                            nghttp2_data_source *source, void *context __attribute__((unused)))
{
    struct http2_stream *stream = source->ptr;
    size_t waiting = buffer_length(&stream->out) + stream->lent.length;

    if (!waiting && !stream->has_ended) /* the failure resets a stream that its task has left */
        return stream->stream.task ? NGHTTP2_ERR_DEFERRED : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (waiting > most || !stream->has_ended)
        return (ssize_t)MIN(waiting, most);
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (stream->trailers.field_count) {
        struct http2_fields list;

        http2_head_list(&stream->trailers, NULL, &list);
        if (nghttp2_submit_trailer(session, id, list.items, list.count) == 0)
            *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        free(list.items);
    }
    return (ssize_t)waiting;
}

static int on_send_data(nghttp2_session *session __attribute__((unused)),
                        nghttp2_frame *frame __attribute__((unused)), const uint8_t *frame_head,
                        size_t length, nghttp2_data_source *source, void *context)
{
    struct http2_stream *stream = source->ptr;
    struct http2 *http2 = context;
    struct buffer *out = &http2->sock->out;

    if (is_full(http2))
        return NGHTTP2_ERR_WOULDBLOCK;

    struct span first = buffer_take(&stream->out, length);
    size_t rest = length - first.length;
    buffer_add(out, frame_head, FRAME_HEAD_BYTES);
    buffer_add(out, first.data, first.length);
    if (rest) {
        buffer_add(out, stream->lent.data, rest);
        stream->lent = (struct span){stream->lent.data + rest, stream->lent.length - rest};
    }
    if (first.length && !buffer_length(&stream->out))
        wake(stream);
    return 0;
}

static bool ends_stream(const nghttp2_frame *frame)
{
    return (frame->hd.type == NGHTTP2_DATA || frame->hd.type == NGHTTP2_HEADERS) &&
           frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2_stream *stream =
        nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    struct http2 *http2 = context;

    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code && !http2->fault)
        http2->fault = nghttp2_http2_strerror(frame->goaway.error_code);
    if (!stream || !ends_stream(frame))
        return 0;
    stream->has_sent_end = true;
    if (!http2->accept)
        wake(stream);
    return 0;
}

static void put_head(struct http_stream *base, const struct http *head)
{
    struct http2_stream *stream = stream_of(base);
    struct http2 *http2 = stream->http2;
    nghttp2_data_provider provider = {{.ptr = stream}, measure_data};
    const nghttp2_data_provider *body = head->complete ? NULL : &provider;
    struct http2_fields list;

    stream->has_ended = head->complete;
    stream->has_response = head->status > HTTP_STATUS_CONTINUE;
    if (!http2)
        return;
    http2_head_list(head, http2->sock->tls ? "https" : "http", &list);
    loop_wake(http2->owner);
    if (head->status == HTTP_STATUS_CONTINUE)
        nghttp2_submit_headers(http2->session, 0, stream->id, NULL, list.items, list.count, NULL);
    else if (head->status)
        nghttp2_submit_response(http2->session, stream->id, list.items, list.count, body);
    else if ((stream->id = nghttp2_submit_request(http2->session, NULL, list.items, list.count,
                                                  body, stream)) < 0) {
        base->was_refused = http2->is_going_away = true; /* its numbers are used up */
        detach(stream);
    }
    free(list.items);
}

/* What the peer's window has room for is sent straight from a large piece, with no copy here. */
static void put_body(struct http_stream *base, struct span piece)
{
    struct http2_stream *stream = stream_of(base);
    struct http2 *http2 = stream->http2;

    base->is_lost |= !http2;
    if (!http2)
        return;
    nghttp2_session_resume_data(http2->session, stream->id);
    loop_wake(http2->owner);
    stream->lent = piece;
    if (piece.length >= PIECE_BYTES / 16)
        nghttp2_session_send(http2->session);
    if (stream->http2)
        buffer_add(&stream->out, stream->lent.data, stream->lent.length);
    stream->lent = (struct span){0};
}

static void put_end(struct http_stream *base, const struct http *trailers)
{
    struct http2_stream *stream = stream_of(base);

    if (stream->has_ended)
        return;
    stream->has_ended = true;
    if (trailers && trailers->field_count) {
        FIELDS_FOREACH (field, trailers)
            http_add_field(&stream->trailers, field->name, field->value);
        http_finish_head(&stream->trailers);
    }
    put_body(base, (struct span){0});
}

static bool flush(struct http_stream *base __attribute__((unused)))
{
    return false; /* the connection's task does it */
}

static size_t unsent(const struct http_stream *base)
{
    const struct http2_stream *stream = stream_of(base);

    return buffer_length(&stream->out) +
           (stream->http2 && stream->has_ended && !stream->has_sent_end);
}

/* Reading */

static void open_window(struct http2_stream *stream, size_t read)
{
    nghttp2_session *session = stream->http2->session;

    nghttp2_session_consume_stream(session, stream->id, read);
    loop_wake(stream->http2->owner);
    if ((stream->read_in_window += read) < stream->window / 2 || stream->window == WINDOW_MAX ||
        windows_granted + 4 * stream->window > WINDOWS_BUDGET)
        return;
    windows_granted += stream->window;
    stream->window *= 2;
    stream->read_in_window = 0;
    nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, stream->id,
                                          (int32_t)stream->window);
}

/* A server takes a sized request for whole at its last byte, so that waits for the stream's end. */
static size_t readable(const struct http2_stream *stream)
{
    const struct http *in = &stream->stream.in;
    size_t waiting = buffer_length(&stream->in);

    return waiting - (waiting && in->method && in->framing == BODY_SIZED &&
                      stream->received == in->length && !stream->has_received_end);
}

static int read_some(struct http_stream *base, struct span *piece)
{
    struct http2_stream *stream = stream_of(base);
    bool was_complete = base->in.complete;
    size_t most = buffers_held() < LARGE_PIECES_BELOW ? PIECE_BYTES : SMALL_PIECE_BYTES;

    if (stream->fault)
        return fail("%s", stream->fault);
    *piece = buffer_take(&stream->in, MIN(readable(stream), most));
    if (piece->length && stream->http2 && !stream->has_received_end)
        open_window(stream, piece->length);
    base->in.complete |= stream->has_received_end && !buffer_length(&stream->in);
    base->at_eof = !stream->http2 && !readable(stream);
    return piece->length || base->in.complete != was_complete;
}

/* For the pending error. The stream's task answers, and then closes it. */
static void note_fault(struct http2_stream *stream)
{
    stream->fault = stream->fault ?: xstrdup(error_text());
    wake(stream);
}

static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_length __attribute__((unused)), const uint8_t *value,
                    size_t value_length __attribute__((unused)),
                    uint8_t flags __attribute__((unused)), void *context)
{
    struct http2_stream *stream =
        nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);

    if (!stream)
        return 0;

    struct http *section = &stream->stream.in;
    if (section->has_head)
        section = section->trailers = section->trailers ?: xalloc(sizeof *section);
    if (http2_head_add(section, (const char *)name, (const char *)value) < 0)
        note_fault(stream);
    if (section->head_bytes <= (size_t)4 * HEAD_BYTES_MAX)
        return 0;
    ((struct http2 *)context)->fault = "its headers do not end";
    return NGHTTP2_ERR_CALLBACK_FAILURE;
}

static void finish_fields(struct http2_stream *stream, bool is_last)
{
    struct http *in = &stream->stream.in;

    if (in->has_head) {
        if (in->trailers)
            http_finish_head(in->trailers);
    } else if (in->status / 100 == 1) {
        stream->stream.may_continue |= in->status == HTTP_STATUS_CONTINUE;
        http_free(in);
    } else if (http2_head_finish(in, is_last) < 0)
        note_fault(stream);
}

/* Some clients lose an early response if their request is reset, so its rest is read. */
static void discard(struct http2_stream *stream, size_t length)
{
    nghttp2_session_consume_stream(stream->http2->session, stream->id, length);
    loop_wake(stream->http2->owner);
    if ((stream->discarded += length) > DISCARDED_MAX && stream->has_sent_end)
        reset(stream, NGHTTP2_NO_ERROR);
}

/* The buffer's size is a power of two, as the window is, so it never grows past that. */
static void add_data(struct http2_stream *stream, const uint8_t *data, size_t length)
{
    size_t waiting = buffer_length(&stream->in), size = 1024;

    while (size < waiting + length)
        size *= 2;
    if (size > stream->in.size)
        buffer_reserve(&stream->in, size - waiting);
    buffer_add(&stream->in, data, length);
    stream->received += length;
    wake(stream);
}

static int on_data(nghttp2_session *session, uint8_t flags __attribute__((unused)), int32_t id,
                   const uint8_t *data, size_t length, void *context __attribute__((unused)))
{
    struct http2_stream *stream = nghttp2_session_get_stream_user_data(session, id);

    nghttp2_session_consume_connection(session, length);
    if (stream && stream->stream.task)
        add_data(stream, data, length);
    else if (stream)
        discard(stream, length);
    return 0;
}

static bool allows_reset(struct http2 *http2)
{
    const int64_t cost = NS_PER_S / RESETS_EACH_SECOND;

    http2->resets_paid_ns = MAX(http2->resets_paid_ns, loop_now()) + cost;
    return http2->resets_paid_ns - loop_now() <= RESETS_AT_ONCE * cost;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2_stream *stream =
        nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    struct http2 *http2 = context;

    if (frame->hd.type == NGHTTP2_RST_STREAM && http2->accept && !allows_reset(http2)) {
        http2->fault = "it resets too many streams";
        nghttp2_session_terminate_session(session, NGHTTP2_ENHANCE_YOUR_CALM);
    }
    http2->has_settings |= frame->hd.type == NGHTTP2_SETTINGS;
    if (frame->hd.type == NGHTTP2_GOAWAY) {
        http2->is_going_away = true;
        http2->wants_http1 |= frame->goaway.error_code == NGHTTP2_HTTP_1_1_REQUIRED;
    }
    if (!stream)
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS && !stream->fault)
        finish_fields(stream, ends_stream(frame));
    stream->has_received_end |= ends_stream(frame);
    if (frame->hd.type == NGHTTP2_HEADERS || ends_stream(frame))
        wake(stream);
    return 0;
}

static int on_invalid_frame(nghttp2_session *session, const nghttp2_frame *frame, int error,
                            void *context __attribute__((unused)))
{
    struct http2_stream *stream =
        nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);

    if (stream && !stream->has_received_end) {
        stream->stream.is_malformed = error == NGHTTP2_ERR_HTTP_HEADER;
        (void)fail("%s", nghttp2_strerror(error));
        note_fault(stream);
    }
    return 0;
}

/* Opening and closing streams */

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    struct http2_stream *stream = nghttp2_session_get_stream_user_data(session, id);
    struct http2 *http2 = context;

    if (!stream)
        return 0;
    http2->wants_http1 |= code == NGHTTP2_HTTP_1_1_REQUIRED;
    stream->stream.was_refused =
        code == NGHTTP2_REFUSED_STREAM || code == NGHTTP2_HTTP_1_1_REQUIRED;
    stream->stream.is_lost = !stream->has_sent_end;
    stream->stream.is_reused = false;
    if (!http2->accept)
        loop_wake(http2->owner); /* a request may be waiting for its place */
    detach(stream);
    return 0;
}

static void free_idle(struct http_stream *base)
{
    buffer_free_if_empty(&stream_of(base)->in);
    buffer_free_if_empty(&stream_of(base)->out);
}

static void close_stream(struct http_stream *base)
{
    struct http2_stream *stream = stream_of(base);
    const struct http2 *http2 = stream->http2;
    size_t unread = buffer_length(&stream->in);

    base->task = NULL;
    buffer_free(&stream->in);
    if (!http2)
        free_if_closed(stream);
    else if (!stream->id)
        detach(stream);
    else if (!stream->has_response)
        reset(stream, http2->accept ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_CANCEL);
    else { /* a response that is cut off is sent as far as it came, before the reset */
        nghttp2_session_resume_data(http2->session, stream->id);
        discard(stream, unread);
    }
}

static struct http2_stream *new_stream(struct http2 *http2)
{
    static const struct http_stream_type type = {read_some, put_head, put_body,  put_end,
                                                 flush,     unsent,   free_idle, close_stream};
    struct http2_stream *stream = xalloc(sizeof *stream);

    stream->stream.type = &type;
    stream->http2 = http2;
    stream->window = WINDOW_FIRST;
    LIST_INSERT_HEAD(&http2->streams, stream, in_connection);
    http2->stream_count++;
    return stream;
}

static int on_fields_begin(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;

    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;

    struct http2_stream *stream = new_stream(http2);
    stream->id = frame->hd.stream_id;
    if (http2->accept(http2->owner, &stream->stream))
        return nghttp2_session_set_stream_user_data(session, stream->id, stream);
    reset(stream, NGHTTP2_REFUSED_STREAM);
    detach(stream);
    return 0;
}

struct http_stream *http2_open(struct http2 *http2, struct task *task)
{
    uint32_t most = nghttp2_session_get_remote_settings(http2->session,
                                                        NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);

    if (http2->is_going_away || http2->wants_http1 ||
        http2->stream_count >= (http2->has_settings ? MAX(most, 1) : 1))
        return NULL;

    struct http_stream *stream = &new_stream(http2)->stream;
    stream->task = task;
    return stream;
}

/* The connection */

static nghttp2_session_callbacks *new_callbacks(void)
{
    nghttp2_session_callbacks *callbacks = NULL;

    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_send_callback(allocated(callbacks), on_send);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, on_send_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_fields_begin);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    return callbacks;
}

static nghttp2_option *new_options(void)
{
    nghttp2_option *options = NULL;

    nghttp2_option_new(&options);
    nghttp2_option_set_no_auto_window_update(allocated(options), true);
    nghttp2_option_set_no_closed_streams(options, true);
    nghttp2_option_set_max_deflate_dynamic_table_size(options, HEADER_TABLE_BYTES);
    nghttp2_option_set_max_send_header_block_length(options, SIZE_MAX); /* heads are bounded */
#if NGHTTP2_VERSION_NUM >= 0x013200 /* older ones take blanks around a value anyway */
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, true);
#endif
    return options;
}

struct http2 *http2_new(struct sock *sock, struct task *owner, http2_acceptor *accept)
{
    static nghttp2_session_callbacks *callbacks;
    static nghttp2_option *options;
    const nghttp2_settings_entry settings[] = {
        {accept ? NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS : NGHTTP2_SETTINGS_ENABLE_PUSH,
         accept ? STREAMS_MAX : 0},
        {NGHTTP2_SETTINGS_HEADER_TABLE_SIZE, HEADER_TABLE_BYTES},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HEAD_BYTES_MAX},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_FIRST},
    };
    struct http2 *http2 = xalloc(sizeof *http2);

    *http2 = (struct http2){.sock = sock, .owner = owner, .accept = accept};
    callbacks = callbacks ?: new_callbacks();
    options = options ?: new_options();
    (accept ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(&http2->session, callbacks,
                                                                         http2, options);
    nghttp2_submit_settings(allocated(http2->session), NGHTTP2_FLAG_NONE, settings,
                            COUNT(settings));
    nghttp2_session_set_local_window_size(http2->session, NGHTTP2_FLAG_NONE, 0, 1 << 30);
    return http2;
}

enum progress http2_step(struct http2 *http2, const char **fault)
{
    nghttp2_session *session = http2->session;
    struct sock *sock = http2->sock;
    bool may_read = nghttp2_session_get_outbound_queue_size(session) < FRAMES_QUEUED_MAX;
    bool moved = may_read && sock_receive(sock);
    struct span bytes = buffer_take(&sock->in, SIZE_MAX);
    ssize_t result = nghttp2_session_mem_recv(session, (uint8_t *)bytes.data, bytes.length);

    if (result >= 0)
        result = nghttp2_session_send(session);
    moved |= sock_flush(sock);
    *fault = http2->fault ?: result < 0 ? nghttp2_strerror((int)result) : NULL;
    if (result < 0 || sock->at_eof ||
        !(nghttp2_session_want_read(session) || nghttp2_session_want_write(session)))
        return FINISHED;
    return moved ? MOVED : STALLED;
}

bool http2_has_settings(const struct http2 *http2)
{
    return http2->has_settings;
}

bool http2_wants_http1(const struct http2 *http2)
{
    return http2->wants_http1;
}

void http2_go_away(struct http2 *http2)
{
    int32_t last = nghttp2_session_get_last_proc_stream_id(http2->session);

    if (http2->is_going_away || !last)
        return;
    http2->is_going_away = true;
    nghttp2_submit_goaway(http2->session, NGHTTP2_FLAG_NONE, last, NGHTTP2_NO_ERROR, NULL, 0);
    loop_wake(http2->owner);
}

void http2_free(struct http2 *http2)
{
    if (!http2)
        return;
    nghttp2_session_del(http2->session);
    for (struct http2_stream *stream = LIST_FIRST(&http2->streams), *next; stream; stream = next) {
        next = LIST_NEXT(stream, in_connection);
        detach(stream);
    }
    free(http2);
}
