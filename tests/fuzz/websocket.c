/* A WebSocket as `motte browser` serves it: the handshake, and then a client's frames in pieces. */
#include "lib/http/websocket.h"
#include "frontends/browser/admission.h"
#include "fuzz.h"
#include "lib/http/reader.h"

/* All that the server has written must be whole frames of a server's. */
static void check_frames(struct span written)
{
    struct reader reader = {(unsigned char *)written.data, written.length};

    while (reader.left) {
        struct websocket_frame frame = websocket_read_header(&reader);

        assert(frame.is_final && !frame.is_masked && !frame.is_malformed);
        read_part(&reader, frame.length);
    }
    assert(!reader.overrun);
}

/* 1 if the request was a handshake and is accepted, 0 if more must come, and otherwise -1. */
static int shake_hands(struct http *http, struct buffer *in)
{
    AUTO_BUFFER struct buffer out = {0};
    SCOPED(http_free) struct http response = {0};
    int whole = http_read_head(http, in);

    if (whole <= 0)
        return whole;
    if (admission_check(http, "key", &out) != ADMIT_SOCKET)
        return -1;
    assert(text_is(http_start(http), "/?token=key"));
    websocket_accept(http, &out);
    http_begin(&response, HTTP_RESPONSE);
    whole = http_read_head(&response, &out);
    assert(whole == 1 && !buffer_length(&out));
    return 1;
}

FUZZ(input)
{
    SCOPED(http_free) struct http http = {0};
    AUTO_BUFFER struct buffer in = {0}, out = {0};
    struct websocket_inbox inbox = {0};
    int is_open = (int)choice(&input) % 2, result = 0;
    size_t step = choice(&input) ?: SIZE_MAX;

    http_begin(&http, HTTP_REQUEST);
    for (struct span piece; is_open >= 0 && result >= 0 && (piece = cut(&input, step)).length;) {
        buffer_add(&in, piece.data, piece.length);
        is_open = is_open ?: shake_hands(&http, &in);
        while (is_open > 0 && (result = websocket_read(&inbox, &in, &out)) > 0)
            websocket_put_text(&out, buffer_take(&inbox.message, SIZE_MAX));
    }
    check_frames(buffer_span(&out));
    buffer_free(&inbox.message);
}
