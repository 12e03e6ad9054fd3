#include "helpers/gateway/connections/client_hello.h"

#include "lib/base/alloc.h"

#include <string.h>

enum { CLIENT_HELLO = 1, SERVER_NAME = 0, HOST_NAME = 0, VERSION_BYTES = 2, RANDOM_BYTES = 32 };
enum { ENCRYPTED_HELLO = 0xfe0d, GREASE_MASK = 0x0f0f, GREASE = 0x0a0a };

/* Servers differ on which of two names counts, so there may be only one. */
static int read_name(struct reader extension, struct endpoint *name)
{
    struct reader list = read_counted(&extension, 2);
    size_t kind = read_number(&list, 1);
    struct reader text = read_counted(&list, 2);

    if (*name->host || kind != HOST_NAME || !text.left || list.left || extension.left ||
        memchr(text.at, '\0', text.left))
        return -1;

    AUTO_FREE char *host = xstrndup((const char *)text.at, text.left);
    return host_parse(host, name);
}

static int read_hello(struct reader hello, struct client_hello *found)
{
    read_part(&hello, VERSION_BYTES + RANDOM_BYTES);
    read_counted(&hello, 1); /* the session */
    for (struct reader ciphers = read_counted(&hello, 2); ciphers.left;)
        found->cipher_hash = found->cipher_hash * 31 + read_byte(&ciphers);
    read_counted(&hello, 1); /* compression */

    struct reader extensions = hello.left ? read_counted(&hello, 2) : hello;
    while (extensions.left) {
        size_t type = read_number(&extensions, 2);
        struct reader extension = read_counted(&extensions, 2);

        found->is_browser |= type == ENCRYPTED_HELLO || (type & GREASE_MASK) == GREASE;
        if (type == SERVER_NAME && read_name(extension, &found->name) < 0)
            return -1;
    }
    return extensions.overrun || hello.left ? -1 : 1;
}

/* A hello may be spread over many records. */
int client_hello_read(struct span start_of_stream, struct client_hello *found)
{
    struct reader stream = {(unsigned char *)start_of_stream.data, start_of_stream.length};
    AUTO_BUFFER struct buffer joined = {0};

    *found = (struct client_hello){0};
    while (stream.left && start_of_stream.length - stream.left < CLIENT_HELLO_MAX) {
        if (read_number(&stream, 1) != TLS_HANDSHAKE)
            return -1;
        read_part(&stream, VERSION_BYTES);

        struct reader record = read_counted(&stream, 2);
        buffer_add(&joined, record.at, record.left);

        struct reader message = {(unsigned char *)joined.data, joined.end};
        size_t type = read_number(&message, 1);
        struct reader hello = read_counted(&message, 3);
        if (!message.overrun)
            return type == CLIENT_HELLO && !message.left ? read_hello(hello, found) : -1;
    }
    return start_of_stream.length < CLIENT_HELLO_MAX ? 0 : -1;
}
