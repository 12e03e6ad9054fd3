#include "helpers/gateway/secrets/grpc_filter.h"

#include "helpers/gateway/secrets/compressed.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"

#include <string.h>
#include <sys/param.h>

/* Before each message come its flags, in one byte, and its length, in four. */
enum { PREFIX_BYTES = 5, COMPRESSED = 0x01, KNOWN_FLAGS = 0x83, COMPRESSED_MAX = 16 << 20 };

struct grpc_filter {
    struct body_filter filter;
    size_t left; /* of the message that is passing, with its prefix */
};

/* The type, perhaps with a "+" and the messages' format. */
static bool has_type(const struct http *http, const char *type)
{
    const char *given;

    http_find(http, "Content-Type", &given);
    return strncasecmp(given, type, strlen(type)) == 0 && strchr("+;", given[strlen(type)]);
}

bool grpc_is_call(const struct http *request)
{
    return has_type(request, "application/grpc");
}

bool grpc_has_messages(const struct http *response)
{
    return response->status == HTTP_STATUS_OK &&
           (grpc_is_call(response) || has_type(response, "application/grpc-web") ||
            has_type(response, "application/connect"));
}

/* How many of the bytes belong to messages that are not compressed; or -1 with an error. */
static ssize_t measure_plain(struct grpc_filter *grpc)
{
    struct span bytes = buffer_span(&grpc->filter.bytes);
    size_t at = 0;

    while (at < bytes.length) {
        if (!grpc->left) {
            struct reader prefix = {(unsigned char *)bytes.data + at, bytes.length - at};
            size_t flags = read_byte(&prefix), length = read_number(&prefix, PREFIX_BYTES - 1);

            if (flags & ~(size_t)KNOWN_FLAGS)
                return fail("its gRPC messages are malformed");
            if (prefix.overrun || flags & COMPRESSED)
                break;
            grpc->left = PREFIX_BYTES + length;
        }

        size_t part = MIN(grpc->left, bytes.length - at);
        grpc->left -= part;
        at += part;
    }
    return (ssize_t)at;
}

static int pass_compressed(struct buffer *bytes, struct scrubber *scrubber, struct buffer *out)
{
    struct reader reader = {(unsigned char *)buffer_span(bytes).data, buffer_length(bytes)};
    uint8_t flags = read_byte(&reader) & (uint8_t)~COMPRESSED;
    size_t length = read_number(&reader, PREFIX_BYTES - 1);
    struct reader packed = read_part(&reader, length);
    AUTO_BUFFER struct buffer message = {0};

    if (length > COMPRESSED_MAX)
        return fail("a compressed gRPC message is over 16 MiB");
    if (reader.overrun)
        return 0;
    buffer_add(&message, packed.at, packed.left);
    buffer_take(bytes, PREFIX_BYTES + length);
    if (compressed_decode(&message, COMPRESSED_MAX) < 0)
        return -1;
    scrub_part(scrubber, buffer_span(&message));
    buffer_add(out, &flags, 1);
    buffer_add(out, &(uint32_t){htobe32((uint32_t)buffer_length(&message))}, PREFIX_BYTES - 1);
    buffer_add(out, buffer_span(&message).data, buffer_length(&message));
    return 1;
}

/* All that has come is scrubbed as one text, so a false length cannot cut a secret in two. */
static int step(struct body_filter *filter, struct scrubber *scrubber, struct buffer *out)
{
    struct grpc_filter *grpc = (struct grpc_filter *)filter;
    ssize_t length = measure_plain(grpc);

    if (length <= 0)
        return length ? -1 : pass_compressed(&filter->bytes, scrubber, out);

    struct span clean =
        scrub_stream(scrubber, buffer_take(&filter->bytes, (size_t)length), !grpc->left);
    buffer_add(out, clean.data, clean.length);
    return 1;
}

static int finish(struct body_filter *filter, struct scrubber *scrubber __attribute__((unused)),
                  struct buffer *out __attribute__((unused)))
{
    if (((struct grpc_filter *)filter)->left || buffer_length(&filter->bytes))
        return fail("its last gRPC message is truncated");
    return 0;
}

static void free_filter(struct body_filter *filter)
{
    free(filter);
}

struct body_filter *grpc_filter_new(void)
{
    struct grpc_filter *grpc = xalloc(sizeof *grpc);

    grpc->filter = (struct body_filter){step, finish, free_filter};
    return &grpc->filter;
}
