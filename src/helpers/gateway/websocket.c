#include "helpers/gateway/websocket.h"

#include <string.h>
#include <sys/random.h>

enum { FINAL = 0x80, EXTENDED = 0x70, CONTROL = 0x08, OPCODE = 0x0f, MASKED = 0x80 };
enum { SHORT_MAX = 125, TWO_BYTES = 126, EIGHT_BYTES = 127, KEPT_WHOLE = 16 << 10 };
enum { TEXT = 1, MASK_BYTES = 4, PEEKED_MAX = 64 << 10 };

static void put_header(struct buffer *out, unsigned first, unsigned masked, struct span payload)
{
    size_t extra = payload.length <= SHORT_MAX ? 0 : payload.length <= 0xffff ? 2 : 8;
    unsigned char header[2 + 8] = {(unsigned char)first, extra == 8 ? EIGHT_BYTES
                                                         : extra    ? TWO_BYTES
                                                                 : (unsigned char)payload.length};

    for (size_t i = 0; i < extra; i++)
        header[1 + extra - i] = (unsigned char)(payload.length >> 8 * i);
    header[1] |= (unsigned char)masked;
    buffer_add(out, header, 2 + extra);
}

static void put_frame(struct buffer *out, unsigned first, struct span payload)
{
    put_header(out, first, 0, payload);
    buffer_add(out, payload.data, payload.length);
}

static void pass_payload(struct frames *frames, struct buffer *in, struct buffer *out)
{
    struct span piece = buffer_take(in, frames->left);
    bool last = (frames->left -= piece.length) == 0 && frames->final;

    put_frame(out, (last ? FINAL : 0) | frames->opcode,
              scrub_stream(&frames->scrubbing, piece, last));
    frames->opcode = 0; /* the rest are continuations */
}

static size_t read_length(struct reader *reader, size_t second)
{
    second &= ~(size_t)MASKED;
    return second <= SHORT_MAX ? second : read_number(reader, second == TWO_BYTES ? 2 : 8);
}

/* 1 if it has begun a frame, 0 if more must come. */
static int begin_frame(struct frames *frames, struct buffer *in, struct buffer *out)
{
    struct reader reader = {(unsigned char *)buffer_span(in).data, buffer_length(in)};
    size_t first = read_number(&reader, 1), second = read_number(&reader, 1);
    size_t length = read_length(&reader, second);

    if ((first & EXTENDED) || (second & MASKED) || ((first & CONTROL) && second > SHORT_MAX))
        return -1;
    if (reader.spoiled || (length <= KEPT_WHOLE ? reader.left < length : !reader.left))
        return 0;
    buffer_take(in, buffer_length(in) - reader.left);
    if (first & CONTROL) {
        struct span payload = buffer_take(in, length);

        frames->scrubbing.has_altered |= scrub(payload);
        put_frame(out, (unsigned)first, payload);
        return 1;
    }
    *frames = (struct frames){length, first & OPCODE, first & FINAL, frames->scrubbing};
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

static void add_masked(struct buffer *out, const void *data, size_t length,
                       const unsigned char *mask)
{
    char *bytes = buffer_reserve(out, length);

    for (size_t i = 0; i < length; i++)
        bytes[i] = (char)(((const unsigned char *)data)[i] ^ mask[i % MASK_BYTES]);
    out->end += length;
}

int frames_peek(struct span in, struct buffer *message, size_t *length)
{
    struct reader reader = {(unsigned char *)in.data, in.length};

    for (size_t opcode = TEXT;; opcode = 0) {
        size_t first = read_number(&reader, 1), second = read_number(&reader, 1);
        size_t size = read_length(&reader, second);
        struct reader mask = read_part(&reader, MASK_BYTES);
        bool is_control = opcode && first & CONTROL;

        if (reader.spoiled)
            return 0;
        if (!(second & MASKED) || (!is_control && (first & ~(size_t)FINAL) != opcode) ||
            size > PEEKED_MAX || in.length - reader.left + size > PEEKED_MAX)
            return -1;

        struct reader payload = read_part(&reader, size);
        if (reader.spoiled)
            return 0;
        if (!is_control)
            add_masked(message, payload.at, size, mask.at);
        *length = in.length - reader.left;
        if (first & FINAL)
            return 1;
    }
}

void frames_put_text(struct buffer *out, struct span message)
{
    unsigned char mask[MASK_BYTES];

    if (getrandom(mask, sizeof mask, 0) != sizeof mask)
        memset(mask, 0, sizeof mask);
    put_header(out, FINAL | TEXT, MASKED, message);
    buffer_add(out, mask, sizeof mask);
    add_masked(out, message.data, message.length, mask);
}
