#include "frontends/browser/websocket.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

#include <nettle/memops.h>
#include <nettle/sha1.h>

#define KEY_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

enum { FINAL = 0x80, RESERVED = 0x70, OPCODE = 0x0f, MASKED = 0x80, MASK_BYTES = 4 };
enum { MORE = 0, TEXT = 1, CLOSE = 8, PING = 9, PONG = 10 };
enum { SHORT_MAX = 125, TWO_BYTES = 126, EIGHT_BYTES = 127 };
enum farewell { NORMAL = 1000, MALFORMED = 1002, TOO_LARGE = 1009 };

void websocket_put_answer(struct buffer *out, unsigned status, const char *type, const char *body)
{
    http_put_status(out, status, "", status == 200 ? "OK" : "Refused");
    http_put_field(out, "Content-Type", type);
    http_put_field(out, "Connection", "close");
    http_put_framing(out, BODY_SIZED, strlen(body));
    buffer_add_text(out, "\r\n", body);
}

static enum admission turn_away(struct buffer *out, unsigned status, const char *why)
{
    websocket_put_answer(out, status, "text/plain", why);
    return ADMIT_NOBODY;
}

/* Any other name may be a stranger's, made to resolve to the loopback. A tunnel changes the port.
 */
static bool is_for_loopback(const struct http *http)
{
    const char *host;

    if (http_find(http, "Host", &host) != 1)
        return false;

    const char *port = text_after(host, "127.0.0.1") ?: text_after(host, "localhost");
    return port && (!*port || (*port == ':' && !port[1 + strspn(port + 1, "0123456789")]));
}

static bool has_token(const char *query, const char *token)
{
    const char *given = text_after(query, "?token=");

    return given && strlen(given) == strlen(token) && memeql_sec(given, token, strlen(token));
}

enum admission websocket_admit(const struct http *http, const char *token, struct buffer *out)
{
    const char *query = strchrnul(http_start(http), '?'), *value;
    AUTO_FREE char *path = xstrndup(http_start(http), (size_t)(query - http_start(http)));

    if (!is_for_loopback(http) || http_find(http, "Origin", &value) ||
        http_find(http, "Sec-Fetch-Site", &value))
        return turn_away(out, 403, "this is for programs that dial 127.0.0.1, and not for pages\n");
    if (!has_token(query, token))
        return turn_away(out, 401, "use the whole URL that `motte browser` printed\n");
    if (!text_is(http_method(http), "GET") || http->framing != BODY_NONE)
        return turn_away(out, 400, "there is only GET here, with no body\n");
    if (text_is(path, "/json/version") || text_is(path, "/json/version/"))
        return ADMIT_VERSION;
    if (!text_is(path, "/"))
        return turn_away(out, 404, "there are only the WebSocket at / and /json/version\n");
    if (!http_lists(http, "Upgrade", "websocket") ||
        !http_lists(http, "Sec-WebSocket-Version", "13") ||
        http_find(http, "Sec-WebSocket-Key", &value) != 1)
        return turn_away(out, 400, "this is a WebSocket; give the URL to connectOverCDP\n");
    return ADMIT_SOCKET;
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
    http_put_status(out, 101, "", "Switching Protocols");
    buffer_add_text(out, "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ");
    buffer_add_base64(out, digest, sizeof digest);
    buffer_add_text(out, "\r\n\r\n");
}

static void put(struct buffer *out, unsigned opcode, const void *payload, size_t length)
{
    int bytes = length > UINT16_MAX ? 8 : length > SHORT_MAX ? 2 : 0;
    size_t second = bytes == 8 ? EIGHT_BYTES : bytes ? TWO_BYTES : length;

    buffer_add(out, (uint8_t[]){(uint8_t)(FINAL | opcode), (uint8_t)second}, 2);
    while (bytes--)
        buffer_add(out, &(uint8_t){(uint8_t)(length >> 8 * bytes)}, 1);
    buffer_add(out, payload, length);
}

void websocket_put_text(struct buffer *out, struct span text)
{
    put(out, TEXT, text.data, text.length);
}

static int end_stream(struct buffer *out, enum farewell code)
{
    put(out, CLOSE, (uint8_t[]){(uint8_t)(code >> 8), (uint8_t)code}, 2);
    return -1;
}

static bool is_in_turn(const struct inbox *inbox, size_t first, size_t length)
{
    size_t opcode = first & OPCODE;

    if (opcode >= CLOSE)
        return opcode <= PONG && (first & FINAL) && length <= SHORT_MAX;
    return opcode == (inbox->is_begun ? MORE : TEXT);
}

int websocket_read(struct inbox *inbox, struct buffer *in, struct buffer *out)
{
    for (;;) {
        struct reader reader = {(unsigned char *)buffer_span(in).data, buffer_length(in)};
        size_t first = read_number(&reader, 1), second = read_number(&reader, 1);
        size_t length = second & ~(size_t)MASKED, opcode = first & OPCODE;

        if (length > SHORT_MAX)
            length = read_number(&reader, length == TWO_BYTES ? 2 : 8);
        if (reader.spoiled)
            return 0;
        if ((first & RESERVED) || !(second & MASKED) || !is_in_turn(inbox, first, length))
            return end_stream(out, MALFORMED);
        if (length > AGENT_MESSAGE_MAX - buffer_length(&inbox->message))
            return end_stream(out, TOO_LARGE);

        struct reader mask = read_part(&reader, MASK_BYTES);
        if (reader.spoiled || reader.left < length)
            return 0;
        buffer_take(in, buffer_length(in) - reader.left);

        char *payload = buffer_span(in).data;
        for (size_t i = 0; i < length; i++)
            payload[i] = (char)(payload[i] ^ mask.at[i % MASK_BYTES]);
        buffer_take(in, length);
        if (opcode == CLOSE)
            return end_stream(out, NORMAL);
        if (opcode == PING)
            put(out, PONG, payload, length);
        if (opcode > CLOSE)
            continue;
        buffer_add(&inbox->message, payload, length);
        inbox->is_begun = !(first & FINAL);
        if (!inbox->is_begun)
            return 1;
    }
}
