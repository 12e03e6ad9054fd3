#include "lib/base/buffer.h"

#include "lib/base/alloc.h"

#include <string.h>
#include <sys/param.h>

enum { BUFFER_LEAST = 1000 };

static size_t held;

char *buffer_reserve(struct buffer *buffer, size_t length)
{
    size_t used = buffer_length(buffer);

    if (buffer->start && (!used || length > buffer->size - buffer->end)) {
        memmove(buffer->data, buffer->data + buffer->start, used);
        buffer->start = 0;
        buffer->end = used;
    }
    if (!buffer->data || length > buffer->size - buffer->end) {
        size_t size = MAX(BUFFER_LEAST, used + MAX(used, length));

        buffer->data = allocated(realloc(buffer->data, size));
        held += size - buffer->size;
        buffer->size = size;
    }
    return buffer->data + buffer->end;
}

void buffer_add(struct buffer *buffer, const void *data, size_t length)
{
    if (!length)
        return;
    memcpy(buffer_reserve(buffer, length), data, length);
    buffer->end += length;
}

void buffer_add_texts(struct buffer *buffer, const char *const texts[])
{
    for (; *texts; texts++)
        buffer_add(buffer, *texts, strlen(*texts));
}

/* printf would be a twentieth of what a request costs. */
void buffer_add_number(struct buffer *buffer, uint64_t number, unsigned base)
{
    if (number >= base)
        buffer_add_number(buffer, number / base, base);
    buffer_add(buffer, &"0123456789abcdef"[number % base], 1);
}

struct span buffer_take(struct buffer *buffer, size_t length)
{
    struct span taken = buffer_span(buffer);

    taken.length = MIN(length, taken.length);
    buffer->start += taken.length;
    return taken;
}

void buffer_free_if_empty(struct buffer *buffer)
{
    if (!buffer_length(buffer))
        buffer_free(buffer);
}

void buffer_free(struct buffer *buffer)
{
    held -= buffer->size;
    free(buffer->data);
    *buffer = (struct buffer){0};
}

size_t buffers_held(void)
{
    return held;
}

struct reader read_part(struct reader *reader, size_t length)
{
    struct reader part = {reader->at, length};

    if (reader->overrun || length > reader->left)
        return *reader = (struct reader){.overrun = true};
    reader->at += length;
    reader->left -= length;
    return part;
}

size_t read_number(struct reader *reader, size_t bytes)
{
    struct reader part = read_part(reader, bytes);
    size_t number = 0;

    for (size_t i = 0; i < part.left; i++)
        number = number << 8 | part.at[i];
    return number;
}

struct reader read_counted(struct reader *reader, size_t bytes)
{
    return read_part(reader, read_number(reader, bytes));
}

uint64_t read_varint(struct reader *reader)
{
    uint64_t number = 0;

    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = read_byte(reader);

        number |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return number;
    }
    reader->overrun = true;
    return 0;
}
