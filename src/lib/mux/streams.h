/*
 * Streams: one-way flows that share a transport. Each has a source on one side and a sink on the
 * other. A source sends only as much as its sink has given credit for, so a reader that is slow
 * holds up its own stream and nothing else. A source sends FRAME_END once and a sink FRAME_SHUT;
 * after both, the stream can be used again.
 */
#pragma once

#include "lib/mux/transport.h"
#include "lib/os/poller.h"

enum {
    /* 0 to 2 are the standard streams */
    STREAM_KEYS = 3,
    STREAM_SCREEN,
    STREAM_CONNECTIONS, /* two for each connection: see lib/mux/connections.h */
    CONNECTIONS_MAX = 120,
    STREAM_COUNT = STREAM_CONNECTIONS + 2 * CONNECTIONS_MAX,
};

struct stream {
    bool is_sink;
    bool is_open;   /* this side has not ended it, and owns `fd` */
    bool is_wanted; /* the peer has not ended it */
    bool may_block;
    int fd;
    size_t credit;  /* given and not yet used */
    uint32_t moved; /* through `fd`, modulo 2^32 */
    struct buffer held;
    int error;                   /* why a sink could not write, or 0 */
    struct status_line *through; /* of the terminal that a sink writes to; or NULL */
    struct buffer *copy;         /* gets all that a source sends; or NULL */
    /* for a keyboard */
    bool paused;
    char eof;  /* if not 0, what an empty read stands for */
    char last; /* the last byte that was read */
};

struct mux {
    struct transport transport;
    struct stream of[STREAM_COUNT];
};

enum { STREAM_WINDOW = 256 << 10, STREAMS_WAITS = TRANSPORT_WAITS + STREAM_COUNT };

/* Both take `fd`. */
void stream_open_source(struct mux *mux, int number, int fd);
void stream_open_sink(struct mux *mux, int number, int fd);

/* Ends this side of the stream, if it is still open. */
void stream_end(struct mux *mux, int number);

static inline bool stream_is_free(const struct stream *stream)
{
    return !stream->is_open && !stream->is_wanted;
}

/* Sends what a source has now, as far as credit goes. With `last`, finding nothing ends it. */
void stream_drain(struct mux *mux, int number, bool last);

/* Waits until a sink has written all that it holds; false if it takes none for `timeout` ms. */
bool stream_flush(struct mux *mux, int number, int timeout);

/*
 * Has the poller's next turn move bytes between the descriptors and the transport. After that turn,
 * get the frames from transport_next.
 */
void mux_watch(struct mux *mux, struct poller *poller);

/* The two halves of that, for a caller with work between them. Wait n is for stream n. */
void mux_waits(struct mux *mux, struct pollfd waits[STREAMS_WAITS]);
void mux_move(struct mux *mux, const struct pollfd waits[STREAMS_WAITS]);

/*
 * Takes any frame that its caller does not know. Fails unless it is about a stream, and valid in
 * its state.
 */
int mux_receive(struct mux *mux, const struct frame *frame, const char *body);

void mux_close(struct mux *mux);
