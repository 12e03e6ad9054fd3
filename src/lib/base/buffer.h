/* A growing queue of bytes, and a bounded reader for untrusted ones. */
#pragma once

#include "lib/base/scope.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
    char *data;
    size_t length;
};

/* All zeroes is empty. */
struct buffer {
    char *data;
    size_t start, end, size;
};

#define AUTO_BUFFER SCOPED(buffer_free)

static inline size_t buffer_length(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

static inline struct span buffer_span(const struct buffer *buffer)
{
    static char nothing[1];

    return (struct span){buffer->data ? buffer->data + buffer->start : nothing,
                         buffer_length(buffer)};
}

/* Room for `length` more bytes. The caller adds to `end` what it has put there. */
char *buffer_reserve(struct buffer *buffer, size_t length);
void buffer_add(struct buffer *buffer, const void *data, size_t length);
void buffer_add_number(struct buffer *buffer, uint64_t number, unsigned base);
void buffer_add_base64(struct buffer *buffer, const void *data, size_t length);

/* Adds strings, one after another. */
#define buffer_add_text(buffer, ...) \
    buffer_add_texts(buffer, (const char *const[]){__VA_ARGS__, NULL})
void buffer_add_texts(struct buffer *buffer, const char *const texts[]);

/* The bytes that are taken stay where they are until the next call. */
struct span buffer_take(struct buffer *buffer, size_t length);

/* Frees it if it is empty, so that an idle connection holds no memory. */
void buffer_free_if_empty(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

size_t buffers_held(void); /* by all of them together */

/* A read past the end gives nothing and spoils the reader, so that one check at the end will do. */
struct reader {
    const unsigned char *at;
    size_t left;
    bool overrun;
};

struct reader read_part(struct reader *reader, size_t length);
size_t read_number(struct reader *reader, size_t bytes);         /* big-endian */
struct reader read_counted(struct reader *reader, size_t bytes); /* a length, and then so much */
uint64_t read_varint(struct reader *reader);                     /* LEB128, of up to ten bytes */

static inline uint8_t read_byte(struct reader *reader)
{
    reader->overrun |= !reader->left;
    if (reader->overrun)
        return 0;
    reader->left--;
    return *reader->at++;
}

static inline bool reader_has_more(const struct reader *reader)
{
    return !reader->overrun && reader->left;
}
