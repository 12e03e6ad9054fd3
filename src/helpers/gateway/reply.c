#include "helpers/gateway/reply.h"

#include "helpers/gateway/cookies.h"
#include "helpers/gateway/target.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/http/writer.h"

#include <string.h>

/* The length of a packed body tells of a secret in it, so it is given only once that is checked. */
enum { GATHERED_MAX = 1 << 20 };

void put_piece(struct wire *to, enum framing framing, struct span piece)
{
    if (!piece.length)
        return;
    if (framing == BODY_CHUNKED)
        http_begin_chunk(&to->out, piece.length);
    wire_put(to, piece);
    if (framing == BODY_CHUNKED)
        http_end_chunk(&to->out);
}

void put_last_piece(struct wire *to, enum framing framing)
{
    if (framing != BODY_CHUNKED)
        return;
    http_begin_chunk(&to->out, 0);
    http_end_chunk(&to->out);
}

/* The head */

int reply_is_packed(const struct http *response)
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

static void put_field(struct reply *reply, struct field field)
{
    static const char *const links[] = {"Location", "Content-Location", "Link", NULL};
    AUTO_FREE char *link =
        reply->scrubbed && field_is_among(field.name, links) ? target_unfill(field.value) : NULL;

    if (!field_is(field.name, "Set-Cookie") || !cookies_keep(reply->from, field.value))
        http_put_field(&reply->head, field.name, link ?: field.value);
}

static void put_fields(struct reply *reply, const struct http *response, bool has_new_body)
{
    static const char *const of_body[] = {
        "Content-Encoding", "Content-MD5", "Content-Digest", "Repr-Digest", "Digest", "ETag", NULL};

    http_put_status(&reply->head, response->parser.status_code, http_start(response));
    FIELDS_FOREACH (field, response)
        if (!http_is_hop(response, field->name) && !field_is(field->name, "Alt-Svc") &&
            !(has_new_body && field_is_among(field->name, of_body)))
            put_field(reply, *field);
    reply->scrubbed &= scrub_knows_any(); /* which it may have learnt from these very cookies */
}

static void end_head(struct reply *reply, uint64_t length)
{
    struct span head = buffer_take(&reply->head, SIZE_MAX);
    struct buffer *out = &reply->to->out;

    reply->scrubbing.has_altered |= reply->scrubbed && scrub(head);
    buffer_add(out, head.data, head.length);
    http_put_framing(out, reply->framing, length);
    http_end_head(out, reply->begun && reply->closes);
}

static void begin(struct reply *reply, enum framing framing)
{
    const struct http *request = reply->from.request;

    reply->framing = framing == BODY_CHUNKED && http_is_old(request) ? BODY_UNTIL_END : framing;
    reply->closes |= reply->framing == BODY_UNTIL_END || http_is_old(request) ||
                     http_lists(request, "Connection", "close");
    reply->begun = true;
}

/* A length tells what a GET would bring. A server that packs unasked has the body stored so. */
static void begin_bodiless(struct reply *reply, struct http *response, bool is_packed)
{
    bool hides_length = is_packed && http_lists(reply->from.request, "Accept-Encoding", "gzip");

    response->complete = true;
    begin(reply, response->framing == BODY_SIZED && !hides_length ? BODY_SIZED : BODY_NONE);
}

int reply_put_head(struct reply *reply, struct http *response)
{
    const struct http *request = reply->from.request;
    unsigned status = response->parser.status_code;
    bool was_scrubbed = reply->scrubbed;

    put_fields(reply, response, false);

    int is_packed = reply->scrubbed ? reply_is_packed(response) : 0;
    if (is_packed < 0)
        return -1;
    if (status < HTTP_STATUS_OK) {
        if (status == HTTP_STATUS_SWITCHING_PROTOCOLS)
            buffer_add_text(&reply->head, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
        if (!http_is_old(request))
            end_head(reply, 0);
        buffer_free(&reply->head);
        reply->scrubbed = was_scrubbed;
        return 0;
    }
    if (request->parser.method == HTTP_HEAD || status == HTTP_STATUS_NO_CONTENT ||
        status == HTTP_STATUS_NOT_MODIFIED)
        begin_bodiless(reply, response, is_packed);
    else if (is_packed) {
        reply->packed = packed_new();
        reply->waits = response->framing == BODY_SIZED && response->length <= GATHERED_MAX;
        begin(reply, reply->waits ? BODY_SIZED : BODY_CHUNKED);
    } else
        begin(reply, response->framing);
    if (!reply->waits)
        end_head(reply, response->length);
    return 0;
}

void reply_put_whole(struct reply *reply, const struct http *response, const char *type,
                     struct span body)
{
    if (response) {
        put_fields(reply, response, true);
    } else {
        http_put_status(&reply->head, HTTP_STATUS_OK, NULL);
        http_put_field(&reply->head, "Content-Type", type);
        http_put_field(&reply->head, "Cache-Control", "no-store");
    }
    begin(reply, BODY_SIZED);
    end_head(reply, body.length);
    put_piece(reply->to, BODY_SIZED, scrub_stream(&reply->scrubbing, body, true));
    reply->done = true;
}

/* The body */

static void deliver(struct reply *reply, struct span piece, bool last)
{
    put_piece(reply->to, reply->framing,
              reply->scrubbed ? scrub_stream(&reply->scrubbing, piece, last) : piece);
}

void reply_put_body(struct reply *reply, struct span piece)
{
    if (reply->packed)
        packed_add(reply->packed, piece);
    else
        deliver(reply, piece, false);
}

bool reply_needs_more(const struct reply *reply)
{
    return !reply->packed || packed_needs_more(reply->packed);
}

static int advance_packed(struct reply *reply, bool all_has_come)
{
    int moved = packed_step(reply->packed, &reply->scrubbing, &reply->body);

    if (moved == 0 && all_has_come) {
        moved = packed_finish(reply->packed, &reply->scrubbing, &reply->body);
        reply->done = moved == 0;
    }
    if (moved < 0)
        return -1;
    if (reply->waits && !reply->done && buffer_length(&reply->body) > (size_t)2 * GATHERED_MAX)
        begin(reply, BODY_CHUNKED); /* packing it again has made it longer */
    if (reply->waits && (reply->done || reply->framing != BODY_SIZED)) {
        end_head(reply, buffer_length(&reply->body));
        reply->waits = false;
    }
    if (!reply->waits)
        put_piece(reply->to, reply->framing, buffer_take(&reply->body, SIZE_MAX));
    return moved;
}

int reply_advance(struct reply *reply, bool all_has_come)
{
    if (reply->done || (reply->packed && !wire_is_clear(reply->to)))
        return 0;
    if (reply->packed) {
        int moved = advance_packed(reply, all_has_come);

        if (!reply->done)
            return moved;
    } else if (all_has_come)
        deliver(reply, (struct span){0}, true);
    else
        return 0;
    put_last_piece(reply->to, reply->framing);
    return reply->done = true;
}

void reply_free(struct reply *reply)
{
    packed_free(reply->packed);
    buffer_free(&reply->scrubbing.held);
    buffer_free(&reply->head);
    buffer_free(&reply->body);
    *reply = (struct reply){0};
}
