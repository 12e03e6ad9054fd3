#include "helpers/gateway/secrets/recoded.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"

#include <brotli/decode.h>
#include <sys/param.h>
#include <zstd.h>

/* A decoder may take a window of 16 MiB. RFC 9659 allows zstd half of that. */
enum { PIECE = 64 << 10, DECODERS_MAX = 32, ZSTD_WINDOW_BITS = 23 };

struct recoded_body {
    struct body_filter filter;
    bool is_brotli;
    uint64_t held_length; /* of a body that is held; else 0 */
    BrotliDecoderState *brotli;
    ZSTD_DCtx *zstd;
    size_t offset;  /* in the filter's bytes */
    bool is_inside; /* the stream has begun, and not ended */
    bool has_more;  /* to give out, with no further input */
    bool has_written;
};

static size_t decoder_count;

/* Decoding */

static void stop_decoder(struct recoded_body *recoded)
{
    decoder_count -= recoded->brotli || recoded->zstd;
    BrotliDecoderDestroyInstance(take(&recoded->brotli));
    ZSTD_freeDCtx(take(&recoded->zstd));
    recoded->offset = 0;
}

static int start_decoder(struct recoded_body *recoded)
{
    if (decoder_count == DECODERS_MAX)
        return fail("over %d brotli or zstd bodies are being scrubbed at once", DECODERS_MAX);
    decoder_count++;
    if (recoded->is_brotli)
        recoded->brotli = allocated(BrotliDecoderCreateInstance(NULL, NULL, NULL));
    else
        ZSTD_DCtx_setParameter(recoded->zstd = allocated(ZSTD_createDCtx()), ZSTD_d_windowLogMax,
                               ZSTD_WINDOW_BITS);
    return 0;
}

static int decode_brotli(struct recoded_body *recoded, struct span bytes, struct span *plain)
{
    size_t left = bytes.length - recoded->offset, room = PIECE;
    BrotliDecoderResult result = BrotliDecoderDecompressStream(
        recoded->brotli, &left, &(const uint8_t *){(uint8_t *)bytes.data + recoded->offset}, &room,
        &(uint8_t *){(uint8_t *)plain->data}, NULL);

    recoded->offset = bytes.length - left;
    recoded->is_inside = result != BROTLI_DECODER_RESULT_SUCCESS;
    recoded->has_more = !room && recoded->is_inside;
    plain->length = PIECE - room;
    return result == BROTLI_DECODER_RESULT_ERROR || (!recoded->is_inside && left)
               ? fail("its compressed body is damaged")
               : 0;
}

static int decode_zstd(struct recoded_body *recoded, struct span bytes, struct span *plain)
{
    ZSTD_inBuffer in = {bytes.data, bytes.length, recoded->offset};
    ZSTD_outBuffer out = {plain->data, PIECE};
    size_t result = ZSTD_decompressStream(recoded->zstd, &out, &in);

    recoded->offset = in.pos;
    recoded->is_inside = result;
    recoded->has_more = out.pos == PIECE && result;
    plain->length = out.pos;
    return ZSTD_isError(result)
               ? fail("its compressed body cannot be read (%s)", ZSTD_getErrorName(result))
               : 0;
}

/* Decodes one piece. Returns whether it made progress, or -1 with an error. */
static int decode(struct recoded_body *recoded, struct span *plain)
{
    static char piece[PIECE];
    struct span bytes = buffer_span(&recoded->filter.bytes);

    *plain = (struct span){piece};
    if (recoded->offset == bytes.length && !recoded->has_more)
        return 0;
    if (!recoded->brotli && !recoded->zstd && start_decoder(recoded) < 0)
        return -1;
    return (recoded->is_brotli ? decode_brotli : decode_zstd)(recoded, bytes, plain) ?: 1;
}

/* Writing, as RFC 7932 (9.2) and RFC 8878 (3.1.1) define uncompressed blocks */

static void put_bits(struct buffer *out, uint32_t bits, size_t bytes)
{
    buffer_add(out, &(uint32_t){htole32(bits)}, bytes);
}

/* One of no length ends the stream. Brotli's header is a single bit, 0. */
static void put_block(struct recoded_body *recoded, struct span block, struct buffer *out)
{
    enum { BLOCK_HEAD = 3, BROTLI_STORED = 1 << 19, BROTLI_LAST = 3, ZSTD_WINDOW_128K = 0x3800 };
    uint32_t length = (uint32_t)block.length;
    bool is_first = !recoded->has_written;

    recoded->has_written = true;
    if (recoded->is_brotli) {
        put_bits(out, (length ? (length - 1) << 3 | BROTLI_STORED : BROTLI_LAST) << is_first,
                 length ? BLOCK_HEAD : 1);
    } else {
        put_bits(out, ZSTD_MAGICNUMBER, is_first ? 4 : 0);
        put_bits(out, ZSTD_WINDOW_128K, is_first ? 2 : 0);
        put_bits(out, length << 3 | !length, BLOCK_HEAD);
    }
    buffer_add(out, block.data, block.length);
}

static void put_blocks(struct recoded_body *recoded, struct span plain, struct buffer *out)
{
    for (size_t at = 0; at < plain.length; at += PIECE)
        put_block(recoded, (struct span){plain.data + at, MIN(plain.length - at, PIECE)}, out);
}

/* The filter */

static int step(struct body_filter *filter, struct scrubber *scrubber, struct buffer *out)
{
    struct recoded_body *recoded = (struct recoded_body *)filter;
    struct span plain;
    int moved = buffer_length(&filter->bytes) < recoded->held_length ? 0 : decode(recoded, &plain);

    if (moved <= 0)
        return moved;
    if (!recoded->held_length) {
        recoded->offset -= buffer_take(&filter->bytes, recoded->offset).length;
        put_blocks(recoded, scrub_stream(scrubber, plain, false), out);
    } else if (!scrub_is_clean(scrubber, plain)) {
        recoded->held_length = 0;
        stop_decoder(recoded);
        buffer_free(&scrubber->held);
    }
    return 1;
}

static int finish(struct body_filter *filter, struct scrubber *scrubber, struct buffer *out)
{
    struct recoded_body *recoded = (struct recoded_body *)filter;
    struct span held = buffer_span(&filter->bytes);

    if (recoded->is_inside)
        return fail("its compressed body is truncated");
    if (recoded->held_length) {
        scrub_part(scrubber, held); /* both codings can carry bytes that are skipped */
        buffer_add(out, held.data, held.length);
        return 0;
    }
    put_blocks(recoded, scrub_stream(scrubber, (struct span){0}, true), out);
    put_block(recoded, (struct span){0}, out);
    return 0;
}

static void free_recoded(struct body_filter *filter)
{
    stop_decoder((struct recoded_body *)filter);
    free(filter);
}

struct body_filter *recoded_new(bool is_brotli, uint64_t length)
{
    struct recoded_body *recoded = xalloc(sizeof *recoded);

    *recoded = (struct recoded_body){
        {step, finish, free_recoded}, is_brotli, length <= RECODED_HELD_MAX ? length : 0};
    return &recoded->filter;
}

int recoded_decode(bool is_brotli, struct buffer *body, size_t limit)
{
    struct recoded_body *recoded = (struct recoded_body *)recoded_new(is_brotli, 0);
    struct span plain;
    int moved;

    recoded->filter.bytes = *body;
    *body = (struct buffer){0};
    while ((moved = decode(recoded, &plain)) > 0 && buffer_length(body) <= limit)
        buffer_add(body, plain.data, plain.length);
    if (moved >= 0 && (moved || recoded->is_inside))
        moved = fail("its compressed body is truncated, or too long");
    body_filter_free(&recoded->filter);
    return moved;
}
