#include "gateway/websocket.h"

#include "gateway/scrub.h"

enum { FINAL = 0x80, EXTENDED = 0x70, CONTROL = 0x08, OPCODE = 0x0f, MASKED = 0x80 };
enum { SHORT_MAX = 125, TWO_BYTES = 126, EIGHT_BYTES = 127, KEPT_WHOLE = 16 << 10 };

static void put_frame(struct buffer *out, unsigned first, struct span payload)
{
    size_t extra = payload.length <= SHORT_MAX ? 0 : payload.length <= 0xffff ? 2 : 8;
    unsigned char header[2 + 8] = {(unsigned char)first, extra == 8 ? EIGHT_BYTES
                                                         : extra    ? TWO_BYTES
                                                                 : (unsigned char)payload.length};

    for (size_t i = 0; i < extra; i++)
        header[1 + extra - i] = (unsigned char)(payload.length >> 8 * i);
    buffer_add(out, header, 2 + extra);
    buffer_add(out, payload.data, payload.length);
}

static void pass_payload(struct frames *frames, struct buffer *in, struct buffer *out)
{
    struct span piece = buffer_take(in, frames->left);
    bool last = (frames->left -= piece.length) == 0 && frames->final;

    put_frame(out, (last ? FINAL : 0) | frames->opcode, scrub_stream(&frames->held, piece, last));
    frames->opcode = 0; /* the rest are continuations */
}

/* 1 if it has begun a frame, 0 if more must come. */
static int begin_frame(struct frames *frames, struct buffer *in, struct buffer *out)
{
    struct reader reader = {(unsigned char *)buffer_span(in).data, buffer_length(in)};
    size_t first = read_number(&reader, 1), second = read_number(&reader, 1);
    size_t length =
        second <= SHORT_MAX ? second : read_number(&reader, second == TWO_BYTES ? 2 : 8);

    if ((first & EXTENDED) || (second & MASKED) || ((first & CONTROL) && second > SHORT_MAX))
        return -1;
    if (reader.spoiled || (length <= KEPT_WHOLE ? reader.left < length : !reader.left))
        return 0;
    buffer_take(in, buffer_length(in) - reader.left);
    if (first & CONTROL) {
        struct span payload = buffer_take(in, length);

        scrub(payload);
        put_frame(out, (unsigned)first, payload);
        return 1;
    }
    *frames = (struct frames){length, first & OPCODE, first & FINAL, frames->held};
    pass_payload(frames, in, out);
    return 1;
}

int frames_scrub(struct frames *frames, struct buffer *in, struct buffer *out)
{
    int result = 1;

    while (result > 0 && buffer_length(in))
        if (frames->left)
            pass_payload(frames, in, out);
        else
            result = begin_frame(frames, in, out);
    return result < 0 ? -1 : 0;
}
