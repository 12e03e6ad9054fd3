/*
 * One message in and one message out, on either side of the gateway and in either protocol. The
 * code in requests/ sees nothing else of HTTP/1 or HTTP/2.
 *
 * Nothing here blocks, and writing cannot fail. Memory stays bounded because a stream is read only
 * while the other one has room.
 */
#pragma once

#include "lib/http/message.h"
#include "lib/os/loop.h"

struct http_stream {
    const struct http_stream_type *type;
    struct task *task; /* woken when anything changes */
    struct http in;    /* the head that has arrived, and in the end its trailers */
    bool may_continue; /* a 100 has arrived. No interim response shows in any other way */
    bool at_eof;       /* all that will ever arrive has been read */
    bool hung_up;      /* the peer has closed its side, perhaps with input still unread */
    bool is_lost;      /* what is written is thrown away */
    bool was_refused;  /* the server says that it has not acted on the request */
    bool is_malformed; /* it has fields that HTTP/2 forbids, and HTTP/1 may allow */
    bool is_reused;    /* its connection has had an earlier stream, and may have closed as idle */
};

struct http_stream_type {
    int (*read)(struct http_stream *stream, struct span *piece);
    void (*put_head)(struct http_stream *stream, const struct http *head);
    void (*put_body)(struct http_stream *stream, struct span piece);
    void (*put_end)(struct http_stream *stream, const struct http *trailers);
    bool (*flush)(struct http_stream *stream);
    size_t (*unsent)(const struct http_stream *stream);
    void (*free_idle)(struct http_stream *stream);
    void (*close)(struct http_stream *stream);
};

/*
 * Reads more of the head, or once that is whole a piece of the body, which is valid until the next
 * call. Returns whether it made progress, or -1 with an error.
 */
static inline int stream_read(struct http_stream *stream, struct span *piece)
{
    *piece = buffer_span(&(struct buffer){0});
    return stream->type->read(stream, piece);
}

/*
 * A head that is `complete` has no body, and needs stream_put_end only if it says chunks. The
 * stream writes the fields that frame the body.
 */
static inline void stream_put_head(struct http_stream *stream, const struct http *head)
{
    stream->type->put_head(stream, head);
}

static inline void stream_put_continue(struct http_stream *stream)
{
    stream_put_head(stream, &(struct http){.status = HTTP_STATUS_CONTINUE});
}

static inline void stream_put_body(struct http_stream *stream, struct span piece)
{
    if (piece.length)
        stream->type->put_body(stream, piece);
}

/* `trailers` may be NULL. It does nothing if the message has ended. */
static inline void stream_put_end(struct http_stream *stream, const struct http *trailers)
{
    stream->type->put_end(stream, trailers);
}

/* Returns whether it made progress. */
static inline bool stream_flush(struct http_stream *stream)
{
    return stream->type->flush(stream);
}

static inline bool stream_is_flushed(const struct http_stream *stream)
{
    return !stream->type->unsent(stream);
}

/* A head leaves room, so that it goes out together with the start of its body. */
static inline bool stream_has_room(const struct http_stream *stream)
{
    enum { HEAD_BYTES_USUAL = 4096 };

    return stream->type->unsent(stream) < HEAD_BYTES_USUAL;
}

static inline void stream_free_idle(struct http_stream *stream)
{
    if (stream)
        stream->type->free_idle(stream);
}

/* A message that has ended is still delivered. One that has not never looks whole to the peer. */
static inline void stream_close(struct http_stream **stream)
{
    struct http_stream *open = take(stream);

    if (open)
        open->type->close(open);
}
