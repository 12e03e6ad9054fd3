/* What the targets share. Each also checks what its parser's callers rely on. */
#pragma once

#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"

#undef NDEBUG
#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* `input` is a copy of just the right size, which the target may change. */
#define FUZZ(input)                                              \
    static void try_one(struct span input);                      \
    int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) \
    {                                                            \
        AUTO_FREE char *copy = allocated(malloc(size ?: 1));     \
                                                                 \
        try_one((struct span){memcpy(copy, data, size), size});  \
        return 0;                                                \
    }                                                            \
    static void try_one(struct span input)

/* Takes up to `length` bytes off the front. */
static inline struct span cut(struct span *input, size_t length)
{
    struct span piece = {input->data, length < input->length ? length : input->length};

    input->data += piece.length;
    input->length -= piece.length;
    return piece;
}

/* A choice that the fuzzer makes, such as how the rest is split. */
static inline size_t choice(struct span *input)
{
    return input->length ? (uint8_t)*cut(input, 1).data : 0;
}

/* Up to the next newline, as a new string. */
static inline char *cut_line(struct span *input)
{
    const char *end = memchr(input->data, '\n', input->length);
    struct span line = cut(input, end ? (size_t)(end - input->data) : input->length);

    cut(input, 1);
    return xstrndup(line.data, line.length);
}

static inline bool is_printable(const char *text, size_t length, const char *also)
{
    for (size_t i = 0; i < length; i++)
        if (((uint8_t)text[i] < ' ' || text[i] == '\177') && !(text[i] && strchr(also, text[i])))
            return false;
    return true;
}
