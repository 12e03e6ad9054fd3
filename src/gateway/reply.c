#include "gateway/reply.h"

#include "base/alloc.h"
#include "base/error.h"
#include "gateway/login.h"
#include "gateway/scrub.h"

#include <string.h>

enum { UNPACKED_PIECE = 64 << 10, GZIP_OR_ZLIB = 32 };

void put_piece(struct wire *to, enum framing framing, struct span piece)
{
    if (!piece.length)
        return;
    if (framing == BODY_CHUNKED) {
        buffer_add_number(&to->out, piece.length, 16);
        buffer_add_text(&to->out, "\r\n");
    }
    wire_put(to, piece);
    if (framing == BODY_CHUNKED)
        buffer_add_text(&to->out, "\r\n");
}

void put_last_piece(struct wire *to, enum framing framing)
{
    if (framing == BODY_CHUNKED)
        buffer_add_text(&to->out, "0\r\n\r\n");
}

/* The head */

/* 1 if the body is packed in a way that can be undone here, 0 if it is plain. */
static int is_packed(const struct http *response)
{
    const char *coding, *extensions;
    size_t codings = http_find(response, "Content-Encoding", &coding);

    if (http_find(response, "Sec-WebSocket-Extensions", &extensions))
        return fail("its WebSocket extension would keep it from being scrubbed");
    if (codings <= 1 && field_is_among(coding, (const char *const[]){"", "identity", NULL}))
        return 0;
    if (response->parser.status_code == HTTP_STATUS_PARTIAL_CONTENT)
        return fail("a range of a compressed body cannot be scrubbed; fetch it whole");
    if (codings == 1 &&
        field_is_among(coding, (const char *const[]){"gzip", "x-gzip", "deflate", NULL}))
        return 1;
    return fail("its Content-Encoding would keep it from being scrubbed");
}

static void put_fields(const struct reply *reply, const struct http *response, bool unpacked)
{
    struct buffer *out = &reply->to->out;

    http_put_status(out, response->parser.status_code, "", http_start(response));
    /* A cookie from a brokered host is a credential that was got with the secret. */
    FIELDS_FOREACH (field, response)
        if (!http_is_hop(response, field->name) && !field_is(field->name, "Alt-Svc") &&
            !(reply->scrubbed && field_is(field->name, "Set-Cookie") &&
              !login_passes_cookie(reply->from, field->value)) &&
            !(unpacked && field_is(field->name, "Content-Encoding")))
            http_put_field(out, field->name, field->value);
}

static void put_interim(const struct reply *reply, const struct http *request,
                        const struct http *response)
{
    if (http_is_old(request))
        return;
    put_fields(reply, response, false);
    if (response->parser.status_code == HTTP_STATUS_SWITCHING_PROTOCOLS)
        buffer_add_text(&reply->to->out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    buffer_add_text(&reply->to->out, "\r\n");
}

static void choose_framing(struct reply *reply, const struct http *request, struct http *response,
                           bool unpacked)
{
    unsigned status = response->parser.status_code;

    reply->framing = unpacked ? BODY_CHUNKED : response->framing;
    if (reply->framing == BODY_CHUNKED && http_is_old(request))
        reply->framing = BODY_UNTIL_END;
    if (request->parser.method == HTTP_HEAD || status == HTTP_STATUS_NO_CONTENT ||
        status == HTTP_STATUS_NOT_MODIFIED) {
        response->complete = true;
        if (reply->framing != BODY_SIZED) /* which tells what a GET would bring */
            reply->framing = BODY_NONE;
    }
    reply->closes |= reply->framing == BODY_UNTIL_END || http_is_old(request) ||
                     http_lists(request, "Connection", "close");
}

int reply_put_head(struct reply *reply, const struct http *request, struct http *response)
{
    struct buffer *out = &reply->to->out;
    int unpacked = reply->scrubbed ? is_packed(response) : 0;

    if (unpacked < 0)
        return -1;
    if (reply->scrubbed)
        scrub(buffer_span(&response->text));
    if (response->parser.status_code < HTTP_STATUS_OK) {
        put_interim(reply, request, response);
        return 0;
    }
    if (unpacked) {
        reply->inflater = xalloc(sizeof *reply->inflater);
        if (inflateInit2(reply->inflater, MAX_WBITS + GZIP_OR_ZLIB) != Z_OK)
            return fail("there is no memory to unpack it");
    }
    choose_framing(reply, request, response, unpacked);
    put_fields(reply, response, unpacked);
    http_put_framing(out, reply->framing, response->length);
    buffer_add_text(out, reply->closes ? "Connection: close\r\n\r\n" : "\r\n");
    reply->begun = true;
    return 0;
}

/* The body */

static void deliver(struct reply *reply, struct span piece, bool last)
{
    put_piece(reply->to, reply->framing,
              reply->scrubbed ? scrub_stream(&reply->held, piece, last) : piece);
}

void reply_put_body(struct reply *reply, struct span piece)
{
    if (reply->inflater)
        buffer_add(&reply->packed, piece.data, piece.length);
    else
        deliver(reply, piece, false);
}

/* A piece at a time, so that a small body that unpacks to a huge one takes no memory. */
static int unpack(struct reply *reply)
{
    static char plain[UNPACKED_PIECE];
    struct span packed = buffer_span(&reply->packed);
    z_stream *stream = reply->inflater;

    stream->next_in = (Bytef *)packed.data;
    stream->avail_in = (uInt)packed.length;
    stream->next_out = (Bytef *)plain;
    stream->avail_out = sizeof plain;

    int result = inflate(stream, Z_SYNC_FLUSH);
    if (result == Z_BUF_ERROR)
        return 0;
    if (result != Z_OK && (result != Z_STREAM_END || inflateReset(stream) != Z_OK))
        return fail("its compressed body is damaged");
    reply->inflating = result == Z_OK;
    buffer_take(&reply->packed, packed.length - stream->avail_in);
    deliver(reply, (struct span){plain, sizeof plain - stream->avail_out}, false);
    return 1;
}

int reply_advance(struct reply *reply, bool all_has_come)
{
    if (reply->inflater && !wire_is_clear(reply->to))
        return 0;

    int moved = reply->inflater ? unpack(reply) : 0;
    if (moved || !all_has_come || reply->done)
        return moved;
    if (reply->inflating)
        return fail("its compressed body is cut short");
    deliver(reply, (struct span){0}, true);
    put_last_piece(reply->to, reply->framing);
    return reply->done = true;
}

void reply_free(struct reply *reply)
{
    if (reply->inflater)
        inflateEnd(reply->inflater);
    free(reply->inflater);
    buffer_free(&reply->packed);
    buffer_free(&reply->held);
    *reply = (struct reply){0};
}
