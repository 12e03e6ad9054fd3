#include "helpers/gateway/requests/websocket_filter.h"

enum { KEPT_WHOLE = 16 << 10, PEEKED_MAX = 64 << 10 };

static void pass_payload(struct websocket_filter *filter, struct buffer *in, struct buffer *out)
{
    struct span piece = buffer_take(in, filter->left);
    bool last = (filter->left -= piece.length) == 0 && filter->final;

    websocket_put_frame(out, filter->opcode, last, scrub_stream(&filter->scrubber, piece, last));
    filter->opcode = WEBSOCKET_CONTINUATION;
}

/* 1 if it has begun a frame, 0 if more must come. */
static int begin_frame(struct websocket_filter *filter, struct buffer *in, struct buffer *out)
{
    struct reader reader = {(unsigned char *)buffer_span(in).data, buffer_length(in)};
    struct websocket_frame frame = websocket_read_header(&reader);

    if (frame.is_malformed || frame.is_masked)
        return -1;
    if (reader.overrun || (frame.length <= KEPT_WHOLE ? reader.left < frame.length : !reader.left))
        return 0;
    buffer_take(in, buffer_length(in) - reader.left);
    if (frame.opcode >= WEBSOCKET_CLOSE) {
        struct span payload = buffer_take(in, frame.length);

        scrub_part(&filter->scrubber, payload);
        websocket_put_frame(out, frame.opcode, frame.is_final, payload);
        return 1;
    }
    *filter =
        (struct websocket_filter){frame.length, frame.opcode, frame.is_final, filter->scrubber};
    pass_payload(filter, in, out);
    return 1;
}

int websocket_filter_scrub(struct websocket_filter *filter, struct buffer *in, struct buffer *out)
{
    int result = 1;

    while (result > 0 && buffer_length(in))
        if (filter->left)
            pass_payload(filter, in, out);
        else
            result = begin_frame(filter, in, out);
    return result < 0 ? -1 : 0;
}

int websocket_filter_peek(struct span in, struct buffer *message, size_t *length)
{
    struct reader reader = {(unsigned char *)in.data, in.length};

    for (enum websocket_opcode expected = WEBSOCKET_TEXT;; expected = WEBSOCKET_CONTINUATION) {
        struct websocket_frame frame = websocket_read_header(&reader);
        struct reader mask = read_part(&reader, WEBSOCKET_MASK_BYTES);
        bool is_control = expected == WEBSOCKET_TEXT && frame.opcode >= WEBSOCKET_CLOSE;

        if (reader.overrun)
            return 0;
        if (!frame.is_masked || (!is_control && (frame.is_malformed || frame.opcode != expected)) ||
            frame.length > PEEKED_MAX || in.length - reader.left + frame.length > PEEKED_MAX)
            return -1;

        struct reader payload = read_part(&reader, frame.length);
        if (reader.overrun)
            return 0;
        if (!is_control)
            websocket_add_masked(message, payload.at, frame.length, mask.at);
        *length = in.length - reader.left;
        if (frame.is_final)
            return 1;
    }
}
