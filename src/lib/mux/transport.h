/*
 * Frames over one byte stream. The peer may be hostile, and transport_next is the only reader of
 * what it sends. Both sides are the same build on the same machine, so numbers are in its byte
 * order.
 */
#pragma once

#include "lib/base/buffer.h"
#include <poll.h>

enum frame_type {
    /* either way, about a stream */
    FRAME_DATA = 1,
    FRAME_END,    /* no more data will come */
    FRAME_CREDIT, /* value: how much more data may come */
    FRAME_SHUT,   /* no more data is wanted */
    /* from the client */
    FRAME_REQUEST, /* a piece of it; value: 1 for the last */
    FRAME_SIGNAL,  /* value: its number */
    FRAME_SIZE,    /* a struct winsize */
    /* from the server */
    FRAME_STARTED,    /* value: the command's process id */
    FRAME_NO_PROGRAM, /* value: errno */
    FRAME_FAILED,     /* the error message */
    FRAME_RAW,        /* value: whether the pty wants each key as it is typed */
    FRAME_CONNECT,    /* value: the number of the new connection; a launcher sends it too */
    FRAME_CONSUMED,   /* value: how much of stdin the command has read, modulo 2^32 */
    FRAME_STOPPED,
    FRAME_EXITED, /* value: the wait status */
    /* from a client of an exec server, as its only frame: see lib/proto/exec_server.h */
    FRAME_DIAL, /* value: a port */
    /* about a lasting call, which is described there too */
    FRAME_LABEL,      /* a piece of it; from the client, value: a timeout in ms, or 0 */
    FRAME_RELEASE,    /* from the client */
    FRAME_REATTACH,   /* from the client, as its first frame; value: the lowest slot to look in */
    FRAME_REATTACHED, /* a struct lasting_status */
};

struct frame {
    uint8_t type, stream;
    uint16_t length; /* of the body that follows */
    int32_t value;
};

enum { FRAME_BODY_MAX = UINT16_MAX, TRANSPORT_WAITS = 2 };

struct transport {
    int from, to; /* not owned */
    bool ended;   /* nothing more will be read, though frames may still wait in `in` */
    struct buffer in, out;
};

int transport_open(struct transport *transport, int from, int to);
void transport_close(struct transport *transport);

/* These only queue. The transport ends if the peer leaves too much unread. */
void transport_send(struct transport *transport, struct frame frame, const void *body);
void transport_send_value(struct transport *transport, enum frame_type type, int value);

/* Whether so much is queued that what can wait should. */
bool transport_is_busy(const struct transport *transport);

/* Writes what it can, and says what to wait for. */
void transport_waits(struct transport *transport, struct pollfd waits[TRANSPORT_WAITS]);
void transport_read(struct transport *transport, const struct pollfd waits[TRANSPORT_WAITS]);

/* The body of the next whole frame, valid until transport_read; or NULL. */
const char *transport_next(struct transport *transport, struct frame *frame);

/* Writes all that is queued, and waits until the peer has gone. */
void transport_finish(struct transport *transport);
