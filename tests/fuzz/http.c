/* HTTP messages, in pieces, and all that the gateway reads from their parts. */
#include "fuzz.h"
#include "helpers/gateway/connections/proxy_request.h"
#include "helpers/gateway/requests/body_summary.h"
#include "helpers/gateway/requests/sent_body.h"
#include "helpers/gateway/requests/websocket_filter.h"
#include "helpers/gateway/secrets/compressed.h"
#include "helpers/gateway/secrets/credential.h"
#include "helpers/gateway/secrets/grpc_filter.h"
#include "helpers/gateway/secrets/recoded.h"
#include "lib/http/message.h"
#include "lib/http/reader.h"
#include "lib/net/url_path.h"
#include "lib/proto/gateway_events.h"

#define SECRET "made-up-secret"

static char *describe_sent(const struct http *http, struct span body, size_t step)
{
    struct sent_body *sent = sent_body_new(http);

    while (body.length)
        sent_body_add(sent, cut(&body, step));
    return sent_body_finish(&sent, http);
}

static void check_head(const struct http *http)
{
    const char *start = http_start(http);
    AUTO_FREE char *path = xstrndup(start, strcspn(start, "?"));

    assert(!strpbrk(start, "\r\n"));
    if (url_path_is_plain(path) && url_path_surely_matches("/a/**/b*", path))
        assert(url_path_may_match("/a/**/b*", path));
    FIELDS_FOREACH (field, http) {
        AUTO_CREDENTIAL struct header_credential credential = credential_parse(field->value);
        SCOPED(http_free) struct http head = {0};

        assert(*field->name && !strpbrk(field->name, ": \t\r\n") && !strpbrk(field->value, "\r\n"));
        http_is_hop(http, field->name);
        credential_add_field(&head, field->name, &credential);
        assert(!memchr(head.text.data, '\n', head.text.end));
    }
}

static void read_message(struct span input, enum llhttp_type type, size_t step)
{
    SCOPED(http_free) struct http http = {0};
    AUTO_BUFFER struct buffer in = {0}, body = {0};
    int whole = 0;

    http_begin(&http, type);
    while (input.length && whole >= 0 && !http.complete) {
        struct span piece = cut(&input, step);

        buffer_add(&in, piece.data, piece.length);
        if (!whole && (whole = http_read_head(&http, &in)) > 0)
            check_head(&http);
        if (whole > 0 && (whole = http_read_body(&http, &in, &piece) < 0 ? -1 : 1) > 0)
            buffer_add(&body, piece.data, piece.length);
    }
    if (whole > 0 && http.complete && http.framing == BODY_SIZED)
        assert(buffer_length(&body) == http.length);
    if (whole > 0 && http.complete && http.trailers)
        check_head(http.trailers);
    if (whole <= 0)
        return;
    json_decref(body_summary(&http, buffer_span(&body)));

    AUTO_FREE char *at_once = describe_sent(&http, buffer_span(&body), SIZE_MAX),
                   *in_pieces = describe_sent(&http, buffer_span(&body), step);
    assert(strlen(at_once) <= EVENT_BODY_MAX &&
           (!http.complete || strstr(at_once, "\"incomplete\"") || text_is(at_once, in_pieces)));
}

static void read_frames(struct span input, size_t step)
{
    AUTO_BUFFER struct buffer in = {0}, out = {0};
    struct websocket_filter frames = {0};

    scrub_clear();
    scrub_add_secret(SECRET);
    scrub_add_secret("/ab&c %");
    for (struct span piece; (piece = cut(&input, step)).length;) {
        buffer_add(&in, piece.data, piece.length);
        if (websocket_filter_scrub(&frames, &in, &out) < 0)
            break;
    }
    buffer_free(&frames.scrubber.held);
}

/* What goes on must unpack, and to no secret. */
static void read_filtered(struct span input, size_t step)
{
    enum { STEPS_MAX = 200, DEFLATE = 0, BROTLI, ZSTD, GRPC, KINDS, PLAIN_MAX = 1 << 26 };
    AUTO_BUFFER struct buffer out = {0};
    size_t kind = choice(&input) % KINDS, option = choice(&input) % 2;
    struct body_filter *filter = kind == DEFLATE ? compressed_new(option)
                                 : kind == GRPC
                                     ? grpc_filter_new()
                                     : recoded_new(kind == BROTLI, option * input.length);
    struct scrubber stream = {0};
    int moved = 0, steps = 0;

    scrub_clear();
    scrub_add_secret(SECRET);
    for (struct span piece; !moved && (piece = cut(&input, step)).length;)
        for (buffer_add(&filter->bytes, piece.data, piece.length);
             (moved = filter->step(filter, &stream, &out)) > 0 && steps++ < STEPS_MAX;)
            ;
    if (!moved && filter->finish(filter, &stream, &out) == 0 &&
        (kind == GRPC      ? 0
         : kind == DEFLATE ? compressed_decode(&out, PLAIN_MAX)
                           : recoded_decode(kind == BROTLI, &out, PLAIN_MAX)) == 0)
        assert(!memmem(buffer_span(&out).data, buffer_length(&out), SECRET, strlen(SECRET)));
    body_filter_free(filter);
    buffer_free(&stream.held);
}

FUZZ(input)
{
    size_t kind = choice(&input) % 6, step = choice(&input) ?: SIZE_MAX;
    AUTO_BUFFER struct buffer in = {0};

    if (kind < 2) {
        read_message(input, kind ? HTTP_RESPONSE : HTTP_REQUEST, step);
    } else if (kind == 2) {
        read_frames(input, step);
    } else if (kind == 4) {
        read_filtered(input, step);
    } else if (kind == 5) {
        size_t length;

        if (websocket_filter_peek(input, &in, &length) > 0)
            assert(buffer_length(&in) < length && length <= input.length);
    } else {
        buffer_add(&in, input.data, input.length);
        proxy_request_read(&in, &(struct endpoint){0});
    }
}
