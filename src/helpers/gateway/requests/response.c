#include "helpers/gateway/requests/response.h"

#include "helpers/gateway/secrets/compressed.h"
#include "helpers/gateway/secrets/cookies.h"
#include "helpers/gateway/secrets/grpc_filter.h"
#include "helpers/gateway/secrets/recoded.h"
#include "helpers/gateway/secrets/url_secrets.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <inttypes.h>

/*
 * A compressed body's length gives hints about a secret in it, so it is sent only after scrubbing.
 */
enum { GATHERED_MAX = 1 << 20 };

/* Content codings */

enum coding { CODING_NONE, CODING_GZIP, CODING_DEFLATE, CODING_BROTLI, CODING_ZSTD };

/* Returns an enum coding, or -1 with an error. */
static int find_coding(const struct http *response)
{
    static const struct {
        const char *name;
        enum coding coding;
    } known[] = {{"", CODING_NONE},
                 {"identity", CODING_NONE},
                 {"gzip", CODING_GZIP},
                 {"x-gzip", CODING_GZIP},
                 {"br", CODING_BROTLI},
                 {"zstd", CODING_ZSTD},
                 {"deflate", CODING_DEFLATE},
                 /* Stores such as S3 repeat these from an upload, and clients ignore them. */
                 {"aws-chunked", CODING_NONE},
                 {"utf-8", CODING_NONE},
                 {"binary", CODING_NONE},
                 {"none", CODING_NONE}};
    const char *name, *extensions;
    size_t count = http_find(response, "Content-Encoding", &name);

    if (http_find(response, "Sec-WebSocket-Extensions", &extensions))
        return fail("its WebSocket extension would prevent removing secrets from it");
    for (size_t i = 0; count <= 1 && i < COUNT(known); i++)
        if (field_is(name, known[i].name))
            return (int)known[i].coding;
    return fail("its Content-Encoding would prevent removing secrets from it");
}

int response_decode(const struct http *response, struct buffer *body, size_t limit)
{
    int coding = find_coding(response);

    return coding <= CODING_NONE     ? coding
           : coding >= CODING_BROTLI ? recoded_decode(coding == CODING_BROTLI, body, limit)
                                     : compressed_decode(body, limit);
}

/*
 * A range is asked for with no coding, so one that has a coding is a part of a file that is stored
 * that way. Like a part of an archive, it cannot be decoded.
 */
static bool is_part(const struct http *response)
{
    const char *range;

    http_find(response, "Content-Range", &range);

    uintmax_t size = strtoumax(strrchr(range, '/') ? strrchr(range, '/') + 1 : "", NULL, 10);
    AUTO_FREE char *all = xformat("bytes 0-%ju/%ju", size - 1, size);
    return *range && !field_is(range, all);
}

static struct body_filter *choose_filter(const struct response_writer *writer,
                                         const struct http *response, enum coding coding)
{
    const char *range;

    if (!coding)
        return grpc_has_messages(response) ? grpc_filter_new() : NULL;
    if (response->status == HTTP_STATUS_PARTIAL_CONTENT &&
        http_find(writer->from.request, "Range", &range) && is_part(response))
        return NULL;
    return coding >= CODING_BROTLI ? recoded_new(coding == CODING_BROTLI, response->length)
                                   : compressed_new(coding == CODING_DEFLATE);
}

/* The head */

static void add_field(const struct response_writer *writer, struct field field, struct http *to)
{
    static const char *const links[] = {"Location", "Content-Location", "Link", NULL};
    AUTO_FREE char *link = writer->scrubbed && field_is_among(field.name, links)
                               ? url_secrets_hide(field.value)
                               : NULL;

    if (!field_is(field.name, "Set-Cookie") || !cookies_keep(writer->from, field.value))
        http_add_field(to, field.name, link ?: field.value);
}

static void copy_fields(const struct response_writer *writer, const struct http *from,
                        bool has_new_body, struct http *to)
{
    static const char *const of_body[] = {
        "Content-Encoding", "Content-MD5", "Content-Digest", "Repr-Digest", "Digest", "ETag", NULL};

    to->status = from->status;
    to->start = from->start ? xstrdup(from->start) : NULL;
    FIELDS_FOREACH (field, from)
        if (!http_is_hop(from, field->name) && !field_is(field->name, "Alt-Svc") &&
            !(has_new_body && field_is_among(field->name, of_body)))
            add_field(writer, *field, to);
}

/* gRPC fails a call if such a field is not base64. */
static bool is_binary(const char *name)
{
    return field_is(strrchr(name, '-') ?: "", "-bin");
}

static void finish_fields(struct response_writer *writer, struct http *section)
{
    http_finish_head(section);
    if (!writer->scrubbed)
        return;
    scrub_part(&writer->scrubber, (struct span){http_start(section), strlen(http_start(section))});
    if (!scrub_part(&writer->scrubber, buffer_span(&section->text)))
        return;
    FIELDS_FOREACH (field, section)
        for (char *mask = strchr(field->value, '*'); mask && is_binary(field->name);
             mask = strchr(mask, '*'))
            *mask = 'A';
}

static void begin(struct response_writer *writer, const struct http *response, bool has_new_body)
{
    copy_fields(writer, response, has_new_body, &writer->head);
    writer->scrubbed &= scrub_has_secrets(); /* these cookies may be the first */
    writer->begun = true;
}

static void send_head(struct response_writer *writer, enum framing framing, uint64_t length)
{
    writer->head.framing = framing;
    writer->head.length = length;
    writer->head.closes = writer->closes;
    finish_fields(writer, &writer->head);
    stream_put_head(writer->to, &writer->head);
    http_free(&writer->head);
    writer->has_sent_head = true;
}

/*
 * Content-Length tells what a GET would bring, so it is hidden for a compressed body too. But a
 * server that compresses without being asked has the body stored that way.
 */
static void send_bodiless(struct response_writer *writer, struct http *response, enum coding coding)
{
    bool hides_length =
        response->status == HTTP_STATUS_NO_CONTENT ||
        (coding == CODING_GZIP && http_lists(writer->from.request, "Accept-Encoding", "gzip"));
    bool has_length = response->framing == BODY_SIZED && !hides_length;

    response->complete = writer->head.complete = true;
    send_head(writer, has_length ? BODY_SIZED : BODY_NONE, has_length ? response->length : 0);
}

int response_put_head(struct response_writer *writer, struct http *response)
{
    const char *trailer;

    begin(writer, response, false);

    int coding = writer->scrubbed ? find_coding(response) : CODING_NONE;
    if (coding < 0)
        return -1;
    if (response->status == HTTP_STATUS_SWITCHING_PROTOCOLS) {
        http_add_field(&writer->head, "Connection", "Upgrade");
        http_add_field(&writer->head, "Upgrade", "websocket");
        send_head(writer, BODY_NONE, 0);
    } else if (response->complete || text_is(http_method(writer->from.request), "HEAD") ||
               response->status == HTTP_STATUS_NO_CONTENT ||
               response->status == HTTP_STATUS_NOT_MODIFIED) {
        send_bodiless(writer, response, (enum coding)coding);
    } else if (writer->scrubbed &&
               (writer->filter = choose_filter(writer, response, (enum coding)coding))) {
        if (!coding || response->framing != BODY_SIZED || response->length > GATHERED_MAX)
            send_head(writer, BODY_CHUNKED, 0);
    } else /* in HTTP/1, only chunks can have trailers */
        send_head(writer,
                  http_find(response, "Trailer", &trailer) ? BODY_CHUNKED : response->framing,
                  response->length);
    return 0;
}

void response_put_whole(struct response_writer *writer, const struct http *response,
                        const char *type, struct span body)
{
    begin(writer, response ?: &(struct http){.status = HTTP_STATUS_OK}, true);
    if (!response) {
        http_add_field(&writer->head, "Content-Type", type);
        http_add_field(&writer->head, "Cache-Control", "no-store");
    }
    send_head(writer, BODY_SIZED, body.length);
    stream_put_body(writer->to, scrub_stream(&writer->scrubber, body, true));
    stream_put_end(writer->to, NULL);
    writer->done = true;
}

/* The body */

void response_put_body(struct response_writer *writer, struct span piece, bool is_last)
{
    if (writer->filter)
        buffer_add(&writer->filter->bytes, piece.data, piece.length);
    else
        stream_put_body(writer->to,
                        writer->scrubbed ? scrub_stream(&writer->scrubber, piece, is_last) : piece);
}

bool response_needs_more(const struct response_writer *writer)
{
    return !writer->is_filtering;
}

static int advance_filter(struct response_writer *writer, bool is_complete)
{
    struct body_filter *filter = writer->filter;
    int moved = filter->step(filter, &writer->scrubber, &writer->body);

    writer->is_filtering = moved;
    if (moved == 0 && is_complete)
        moved = filter->finish(filter, &writer->scrubber, &writer->body);
    if (moved < 0)
        return -1;
    if (!writer->has_sent_head && !moved && is_complete)
        send_head(writer, BODY_SIZED, buffer_length(&writer->body));
    if (!writer->has_sent_head && buffer_length(&writer->body) > (size_t)2 * GATHERED_MAX)
        send_head(writer, BODY_CHUNKED, 0); /* writing it again has made it longer */
    if (writer->has_sent_head)
        stream_put_body(writer->to, buffer_take(&writer->body, SIZE_MAX));
    return moved;
}

int response_advance(struct response_writer *writer, const struct http *response)
{
    bool was_filtering = writer->is_filtering;
    int moved = writer->filter ? advance_filter(writer, response->complete) : 0;

    if (moved || !response->complete)
        return moved ?: was_filtering;

    SCOPED(http_free) struct http trailers = {0};
    if (response->trailers) {
        copy_fields(writer, response->trailers, false, &trailers);
        finish_fields(writer, &trailers);
    }
    stream_put_end(writer->to, &trailers);
    return writer->done = true;
}

void response_writer_free(struct response_writer *writer)
{
    body_filter_free(writer->filter);
    buffer_free(&writer->scrubber.held);
    http_free(&writer->head);
    buffer_free(&writer->body);
}
