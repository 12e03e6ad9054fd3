#include "helpers/gateway/secrets/aws_chunks.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"

#include <sys/param.h>

#define HEX "0123456789abcdefABCDEF"
#define CHUNK_MARK ";chunk-signature="
#define TRAILER_MARK "x-amz-trailer-signature:"

enum { SIGNATURE_BYTES = 2 * SHA256_DIGEST_SIZE, SIZE_DIGITS_MAX = 16, CHUNK_LINE_MAX = 128 };

/* Returns the length of the chunk that `text` starts with, 0 if it is not whole yet, or -1. */
static ssize_t sign_chunk(struct aws_chunks *chunks, struct span text)
{
    char line[CHUNK_LINE_MAX + 1] = "";
    const char *end = memchr(text.data, '\n', MIN(text.length, CHUNK_LINE_MAX));

    if (!end && text.length < CHUNK_LINE_MAX)
        return 0;

    size_t start = end ? (size_t)(end + 1 - text.data) : 0;
    size_t digits = strspn(memcpy(line, text.data, start), HEX);
    const char *old = text_after(line + digits, CHUNK_MARK);
    if (!digits || digits > SIZE_DIGITS_MAX || !old || strspn(old, HEX) != SIGNATURE_BYTES ||
        !text_is(old + SIGNATURE_BYTES, "\r\n"))
        return fail("a chunk of its signed upload does not start with a size and a signature");

    uint64_t size = strtoull(line, NULL, 16);
    if (size > AWS_CHUNK_MAX)
        return fail("a chunk of its signed upload has more than %s", text_size(AWS_CHUNK_MAX).text);

    size_t length = start + (size ? size + strlen("\r\n") : 0);
    if (text.length < length)
        return 0;
    if (size && memcmp(text.data + start + size, "\r\n", strlen("\r\n")) != 0)
        return fail("a chunk of its signed upload is longer than it says");

    AUTO_FREE char *lines = xformat("%s\n%s\n%s", chunks->signer.signature.hex,
                                    hash_bytes("", 0).hex, hash_bytes(text.data + start, size).hex);
    aws_signer_sign(&chunks->signer, AWS_ALGORITHM "-PAYLOAD", lines);
    memcpy(text.data + (old - line), chunks->signer.signature.hex, SIGNATURE_BYTES);
    chunks->has_last_chunk = !size;
    return (ssize_t)length;
}

static bool is_blank(const char *text)
{
    return !text[strspn(text, "\r\n")];
}

/* For all that follows the last chunk. Clients differ in how they end its lines. */
static int sign_trailer(struct aws_chunks *chunks, struct span text)
{
    AUTO_FREE char *copy = xstrndup(text.data, text.length);
    char *mark = strcasestr(copy, TRAILER_MARK), *old = mark ? mark + strlen(TRAILER_MARK) : NULL;
    AUTO_STRV struct strv fields = {0};

    if (strlen(copy) == text.length && chunks->form == AWS_CHUNKS_PLAIN && is_blank(copy))
        return 0;
    if (strlen(copy) != text.length || chunks->form == AWS_CHUNKS_PLAIN || !old ||
        strspn(old, HEX) != SIGNATURE_BYTES || !is_blank(old + SIGNATURE_BYTES))
        return fail("the trailer of its signed upload is not the one that it has announced");
    *mark = '\0';
    strv_split(&fields, copy, "\r\n");
    strv_add(&fields, "");

    AUTO_FREE char *joined = strv_join(&fields, "\n");
    AUTO_FREE char *lines =
        xformat("%s\n%s", chunks->signer.signature.hex, hash_bytes(joined, strlen(joined)).hex);
    aws_signer_sign(&chunks->signer, AWS_ALGORITHM "-TRAILER", lines);
    memcpy(text.data + (old - copy), chunks->signer.signature.hex, SIGNATURE_BYTES);
    return 0;
}

int aws_chunks_sign(struct aws_chunks *chunks, struct span *piece, bool is_last)
{
    if (!chunks->form)
        return 0;
    if (piece->length)
        buffer_add(&chunks->held, piece->data, piece->length);

    struct span rest = buffer_span(&chunks->held);
    for (ssize_t length; !chunks->has_last_chunk && (length = sign_chunk(chunks, rest));) {
        if (length < 0)
            return -1;
        rest = (struct span){rest.data + length, rest.length - (size_t)length};
    }
    if (chunks->has_last_chunk && rest.length > AWS_TRAILER_MAX)
        return fail("the trailer of its signed upload has more than %s",
                    text_size(AWS_TRAILER_MAX).text);
    if (is_last && !chunks->has_last_chunk)
        return fail("its signed upload ends before its last chunk");
    if (is_last && sign_trailer(chunks, rest) < 0)
        return -1;
    *piece = buffer_take(&chunks->held, buffer_length(&chunks->held) - (is_last ? 0 : rest.length));
    return 0;
}

void aws_chunks_free(struct aws_chunks *chunks)
{
    buffer_free(&chunks->held);
    *chunks = (struct aws_chunks){0};
}
