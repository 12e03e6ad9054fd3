#include "helpers/gateway/requests/response.h"

#include "helpers/gateway/secrets/cookies.h"
#include "helpers/gateway/secrets/url_secrets.h"
#include "lib/base/error.h"
#include "lib/http/writer.h"

#include <string.h>

/*
 * A compressed body's length gives hints about a secret in it, so it is sent only after scrubbing.
 */
enum { GATHERED_MAX = 1 << 20 };

void body_put_piece(struct sock *to, enum framing framing, struct span piece)
{
    if (!piece.length)
        return;
    if (framing == BODY_CHUNKED)
        http_begin_chunk(&to->out, piece.length);
    sock_put(to, piece);
    if (framing == BODY_CHUNKED)
        http_end_chunk(&to->out);
}

void body_put_end(struct sock *to, enum framing framing)
{
    if (framing != BODY_CHUNKED)
        return;
    http_begin_chunk(&to->out, 0);
    http_end_chunk(&to->out);
}

/* The head */

int response_is_compressed(const struct http *response)
{
    const char *coding, *extensions;
    size_t codings = http_find(response, "Content-Encoding", &coding);

    if (http_find(response, "Sec-WebSocket-Extensions", &extensions))
        return fail("its WebSocket extension would prevent removing secrets from it");
    if (codings <= 1 && field_is_among(coding, (const char *const[]){"", "identity", NULL}))
        return 0;
    if (response->parser.status_code == HTTP_STATUS_PARTIAL_CONTENT)
        return fail(
            "secrets cannot be removed from a range of a compressed body; fetch the whole body");
    if (codings == 1 &&
        field_is_among(coding, (const char *const[]){"gzip", "x-gzip", "deflate", NULL}))
        return 1;
    return fail("its Content-Encoding would prevent removing secrets from it");
}

static void put_field(struct response_writer *writer, struct field field)
{
    static const char *const links[] = {"Location", "Content-Location", "Link", NULL};
    AUTO_FREE char *link = writer->scrubbed && field_is_among(field.name, links)
                               ? url_secrets_hide(field.value)
                               : NULL;

    if (!field_is(field.name, "Set-Cookie") || !cookies_keep(writer->from, field.value))
        http_put_field(&writer->head, field.name, link ?: field.value);
}

static void put_fields(struct response_writer *writer, const struct http *response,
                       bool has_new_body)
{
    static const char *const of_body[] = {
        "Content-Encoding", "Content-MD5", "Content-Digest", "Repr-Digest", "Digest", "ETag", NULL};

    http_put_status(&writer->head, response->parser.status_code, http_start(response));
    FIELDS_FOREACH (field, response)
        if (!http_is_hop(response, field->name) && !field_is(field->name, "Alt-Svc") &&
            !(has_new_body && field_is_among(field->name, of_body)))
            put_field(writer, *field);
    writer->scrubbed &= scrub_has_secrets(); /* these cookies may be the first */
}

static void end_head(struct response_writer *writer, uint64_t length)
{
    struct span head = buffer_take(&writer->head, SIZE_MAX);
    struct buffer *out = &writer->to->out;

    writer->scrubber.has_altered |= writer->scrubbed && scrub(head);
    buffer_add(out, head.data, head.length);
    http_put_framing(out, writer->framing, length);
    http_end_head(out, writer->begun && writer->closes);
}

static void begin(struct response_writer *writer, enum framing framing)
{
    const struct http *request = writer->from.request;

    writer->framing = framing == BODY_CHUNKED && http_is_1_0(request) ? BODY_UNTIL_END : framing;
    writer->closes |= writer->framing == BODY_UNTIL_END || http_is_1_0(request) ||
                      http_lists(request, "Connection", "close");
    writer->begun = true;
}

/*
 * Content-Length tells what a GET would bring, so it is hidden for a compressed body too. But a
 * server that compresses without being asked has the body stored that way.
 */
static void begin_bodiless(struct response_writer *writer, struct http *response,
                           bool is_compressed)
{
    bool hides_length =
        is_compressed && http_lists(writer->from.request, "Accept-Encoding", "gzip");

    response->complete = true;
    begin(writer, response->framing == BODY_SIZED && !hides_length ? BODY_SIZED : BODY_NONE);
}

int response_put_head(struct response_writer *writer, struct http *response)
{
    const struct http *request = writer->from.request;
    unsigned status = response->parser.status_code;
    bool was_scrubbed = writer->scrubbed;

    put_fields(writer, response, false);

    int is_compressed = writer->scrubbed ? response_is_compressed(response) : 0;
    if (is_compressed < 0)
        return -1;
    if (status < HTTP_STATUS_OK) {
        if (status == HTTP_STATUS_SWITCHING_PROTOCOLS)
            buffer_add_text(&writer->head, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
        if (!http_is_1_0(request))
            end_head(writer, 0);
        buffer_free(&writer->head);
        writer->scrubbed = was_scrubbed;
        return 0;
    }
    if (request->parser.method == HTTP_HEAD || status == HTTP_STATUS_NO_CONTENT ||
        status == HTTP_STATUS_NOT_MODIFIED)
        begin_bodiless(writer, response, is_compressed);
    else if (is_compressed) {
        writer->compressed = compressed_new();
        writer->waits = response->framing == BODY_SIZED && response->length <= GATHERED_MAX;
        begin(writer, writer->waits ? BODY_SIZED : BODY_CHUNKED);
    } else
        begin(writer, response->framing);
    if (!writer->waits)
        end_head(writer, response->length);
    return 0;
}

void response_put_whole(struct response_writer *writer, const struct http *response,
                        const char *type, struct span body)
{
    if (response) {
        put_fields(writer, response, true);
    } else {
        http_put_status(&writer->head, HTTP_STATUS_OK, NULL);
        http_put_field(&writer->head, "Content-Type", type);
        http_put_field(&writer->head, "Cache-Control", "no-store");
    }
    begin(writer, BODY_SIZED);
    end_head(writer, body.length);
    body_put_piece(writer->to, BODY_SIZED, scrub_stream(&writer->scrubber, body, true));
    writer->done = true;
}

/* The body */

static void deliver(struct response_writer *writer, struct span piece, bool last)
{
    body_put_piece(writer->to, writer->framing,
                   writer->scrubbed ? scrub_stream(&writer->scrubber, piece, last) : piece);
}

void response_put_body(struct response_writer *writer, struct span piece)
{
    if (writer->compressed)
        compressed_add(writer->compressed, piece);
    else
        deliver(writer, piece, false);
}

bool response_needs_more(const struct response_writer *writer)
{
    return !writer->compressed || compressed_needs_more(writer->compressed);
}

static int advance_compressed(struct response_writer *writer, bool is_complete)
{
    int moved = compressed_step(writer->compressed, &writer->scrubber, &writer->body);

    if (moved == 0 && is_complete) {
        moved = compressed_finish(writer->compressed, &writer->scrubber, &writer->body);
        writer->done = moved == 0;
    }
    if (moved < 0)
        return -1;
    if (writer->waits && !writer->done && buffer_length(&writer->body) > (size_t)2 * GATHERED_MAX)
        begin(writer, BODY_CHUNKED); /* compressing it again has made it longer */
    if (writer->waits && (writer->done || writer->framing != BODY_SIZED)) {
        end_head(writer, buffer_length(&writer->body));
        writer->waits = false;
    }
    if (!writer->waits)
        body_put_piece(writer->to, writer->framing, buffer_take(&writer->body, SIZE_MAX));
    return moved;
}

int response_advance(struct response_writer *writer, bool is_complete)
{
    if (writer->done || (writer->compressed && !sock_is_flushed(writer->to)))
        return 0;
    if (writer->compressed) {
        int moved = advance_compressed(writer, is_complete);

        if (!writer->done)
            return moved;
    } else if (is_complete)
        deliver(writer, (struct span){0}, true);
    else
        return 0;
    body_put_end(writer->to, writer->framing);
    return writer->done = true;
}

void response_writer_free(struct response_writer *writer)
{
    compressed_free(writer->compressed);
    buffer_free(&writer->scrubber.held);
    buffer_free(&writer->head);
    buffer_free(&writer->body);
    *writer = (struct response_writer){0};
}
