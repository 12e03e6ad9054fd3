/* Apart from buffer.c, so that a program can have buffers without linking nettle. */
#include "lib/base/buffer.h"

#include <nettle/base64.h>

void buffer_add_base64(struct buffer *buffer, const void *data, size_t length)
{
    base64_encode_raw(buffer_reserve(buffer, BASE64_ENCODE_RAW_LENGTH(length)), length, data);
    buffer->end += BASE64_ENCODE_RAW_LENGTH(length);
}
