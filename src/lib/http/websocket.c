#include "lib/http/websocket.h"

#include "lib/base/alloc.h"
#include "lib/http/writer.h"

#include <nettle/sha1.h>
#include <string.h>
#include <sys/random.h>

#define KEY_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

enum { FINAL = 0x80, RESERVED = 0x70, OPCODE = 0x0f };                       /* the first byte */
enum { MASKED = 0x80, SHORT_MAX = 125, TWO_BYTES = 126, EIGHT_BYTES = 127 }; /* the second */
enum close_code { CLOSE_NORMAL = 1000, CLOSE_MALFORMED = 1002, CLOSE_TOO_LARGE = 1009 };

bool websocket_is_handshake(const struct http *http)
{
    const char *key;

    return http_lists(http, "Upgrade", "websocket") &&
           http_lists(http, "Sec-WebSocket-Version", "13") &&
           http_find(http, "Sec-WebSocket-Key", &key) == 1;
}

void websocket_accept(const struct http *http, struct buffer *out)
{
    uint8_t digest[SHA1_DIGEST_SIZE];
    struct sha1_ctx context;
    const char *key;

    http_find(http, "Sec-WebSocket-Key", &key);

    AUTO_FREE char *text = xformat("%s" KEY_SUFFIX, key);
    sha1_init(&context);
    sha1_update(&context, strlen(text), (const uint8_t *)text);
    sha1_digest(&context, sizeof digest, digest);
    http_put_status(out, HTTP_STATUS_SWITCHING_PROTOCOLS, NULL);
    buffer_add_text(out, "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ");
    buffer_add_base64(out, digest, sizeof digest);
    buffer_add_text(out, "\r\n\r\n");
}

struct websocket_frame websocket_read_header(struct reader *reader)
{
    size_t first = read_number(reader, 1), second = read_number(reader, 1);
    size_t length = second & ~(size_t)MASKED;
    enum websocket_opcode opcode = first & OPCODE;

    return (struct websocket_frame){
        .opcode = opcode,
        .is_final = first & FINAL,
        .is_masked = second & MASKED,
        .is_malformed = (first & RESERVED) || (opcode >= WEBSOCKET_CLOSE && length > SHORT_MAX),
        .length = length <= SHORT_MAX ? length : read_number(reader, length == TWO_BYTES ? 2 : 8),
    };
}

void websocket_add_masked(struct buffer *out, const void *payload, size_t length,
                          const unsigned char *mask)
{
    char *bytes = buffer_reserve(out, length);

    for (size_t i = 0; i < length; i++)
        bytes[i] = (char)(((const unsigned char *)payload)[i] ^ mask[i % WEBSOCKET_MASK_BYTES]);
    out->end += length;
}

static void put_header(struct buffer *out, unsigned first, unsigned masked, size_t length)
{
    size_t extra = length > UINT16_MAX ? 8 : length > SHORT_MAX ? 2 : 0;
    size_t second = extra == 8 ? EIGHT_BYTES : extra ? TWO_BYTES : length;
    uint8_t header[2 + 8] = {(uint8_t)first, (uint8_t)(masked | second)};

    for (size_t i = 0; i < extra; i++)
        header[1 + extra - i] = (uint8_t)(length >> 8 * i);
    buffer_add(out, header, 2 + extra);
}

void websocket_put_frame(struct buffer *out, enum websocket_opcode opcode, bool is_final,
                         struct span payload)
{
    put_header(out, (is_final ? FINAL : 0U) | opcode, 0, payload.length);
    buffer_add(out, payload.data, payload.length);
}

void websocket_put_text(struct buffer *out, struct span text)
{
    websocket_put_frame(out, WEBSOCKET_TEXT, true, text);
}

void websocket_put_masked_text(struct buffer *out, struct span text)
{
    unsigned char mask[WEBSOCKET_MASK_BYTES];

    if (getrandom(mask, sizeof mask, 0) != sizeof mask)
        memset(mask, 0, sizeof mask);
    put_header(out, (unsigned)FINAL | WEBSOCKET_TEXT, MASKED, text.length);
    buffer_add(out, mask, sizeof mask);
    websocket_add_masked(out, text.data, text.length, mask);
}

static int end_stream(struct buffer *out, enum close_code code)
{
    char payload[] = {(char)(code >> 8), (char)code};

    websocket_put_frame(out, WEBSOCKET_CLOSE, true, (struct span){payload, sizeof payload});
    return -1;
}

static bool is_expected(const struct websocket_inbox *inbox, struct websocket_frame frame)
{
    if (frame.is_malformed || !frame.is_masked)
        return false;
    if (frame.opcode >= WEBSOCKET_CLOSE)
        return frame.opcode <= WEBSOCKET_PONG && frame.is_final;
    return frame.opcode == (inbox->is_begun ? WEBSOCKET_CONTINUATION : WEBSOCKET_TEXT);
}

int websocket_read(struct websocket_inbox *inbox, struct buffer *in, struct buffer *out)
{
    for (;;) {
        struct reader reader = {(unsigned char *)buffer_span(in).data, buffer_length(in)};
        struct websocket_frame frame = websocket_read_header(&reader);

        if (reader.overrun)
            return 0;
        if (!is_expected(inbox, frame))
            return end_stream(out, CLOSE_MALFORMED);
        if (frame.length > WEBSOCKET_MESSAGE_MAX - buffer_length(&inbox->message))
            return end_stream(out, CLOSE_TOO_LARGE);

        struct reader mask = read_part(&reader, WEBSOCKET_MASK_BYTES);
        struct reader payload = read_part(&reader, frame.length);
        if (reader.overrun)
            return 0;
        buffer_take(in, buffer_length(in) - reader.left);
        if (frame.opcode == WEBSOCKET_CLOSE)
            return end_stream(out, CLOSE_NORMAL);
        if (frame.opcode == WEBSOCKET_PING) {
            put_header(out, (unsigned)FINAL | WEBSOCKET_PONG, 0, frame.length);
            websocket_add_masked(out, payload.at, frame.length, mask.at);
        }
        if (frame.opcode > WEBSOCKET_CLOSE)
            continue;
        websocket_add_masked(&inbox->message, payload.at, frame.length, mask.at);
        inbox->is_begun = !frame.is_final;
        if (frame.is_final)
            return 1;
    }
}
