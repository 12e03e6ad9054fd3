#include "helpers/gateway/secrets/compressed.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"

#include <zlib.h>

enum { PIECE = 64 << 10, BLOCK_BYTES_MAX = 8 << 20 };

/* zlib's numbers: what to add to the window's bits, and the parts of `data_type`. */
enum { GZIP_ONLY = 16, GZIP_OR_ZLIB = 32, SPARE_BITS = 7, LAST_BLOCK = 64, BETWEEN_BLOCKS = 128 };
enum { GZIP_FIRST_BYTE = 0x1f, MEMORY_LEVEL = 8 };

/* A place in the body: between two blocks, or before a header if `state` has read nothing. */
struct block_position {
    z_stream *state; /* NULL for none */
    size_t offset;   /* in `bytes`. The byte before it may have bits of the next block */
    uint64_t plain;  /* how many bytes have been decompressed */
    bool is_gzip;
};

struct compressed_body {
    struct body_filter filter;
    struct block_position now;
    struct block_position safe; /* all before it is clean, and has been passed on */
    struct block_position next; /* becomes `safe` once the scrubber holds nothing before it */
    z_stream *deflater;         /* NULL until a secret is found */
    uLong check, size; /* for the trailer, if the deflater goes on in the server's stream */
    bool may_be_raw, is_raw;
};

static void position_clear(struct block_position *position)
{
    if (position->state)
        inflateEnd(position->state);
    free(take(&position->state));
}

static void position_copy(struct block_position *to, const struct block_position *from)
{
    position_clear(to);
    *to = *from;
    to->state = xalloc(sizeof *to->state);
    allocated(inflateCopy(to->state, from->state) == Z_OK ? to : NULL);
}

static void free_compressed(struct body_filter *filter)
{
    struct compressed_body *compressed = (struct compressed_body *)filter;

    position_clear(&compressed->now);
    position_clear(&compressed->safe);
    position_clear(&compressed->next);
    if (compressed->deflater)
        deflateEnd(compressed->deflater);
    free(compressed->deflater);
    free(compressed);
}

/* False until the first two bytes are here, which tell a header from raw deflate. */
static bool detect_raw(struct compressed_body *compressed)
{
    enum { ZLIB_METHOD_MASK = 0x8f, ZLIB_CHECK = 31 };
    struct span bytes = buffer_span(&compressed->filter.bytes);
    const unsigned char *start = (unsigned char *)bytes.data;

    if (bytes.length < 2)
        return false;
    compressed->may_be_raw = false;
    compressed->is_raw =
        *start != GZIP_FIRST_BYTE &&
        ((*start & ZLIB_METHOD_MASK) != Z_DEFLATED || (*start << CHAR_BIT | start[1]) % ZLIB_CHECK);
    if (compressed->is_raw) {
        inflateReset2(compressed->now.state, -MAX_WBITS);
        position_copy(&compressed->safe, &compressed->now);
    }
    return true;
}

/* Decompresses one piece, at most to the end of a block, so a huge body takes little memory. */
static int decompress(struct compressed_body *compressed, struct span *plain)
{
    static char piece[PIECE];
    struct span bytes = buffer_span(&compressed->filter.bytes);
    struct block_position *now = &compressed->now;
    z_stream *stream = now->state;

    if (compressed->may_be_raw && !detect_raw(compressed))
        return 0;
    if (!stream->total_in && now->offset < bytes.length)
        now->is_gzip = bytes.data[now->offset] == GZIP_FIRST_BYTE;
    stream->next_in = (Bytef *)bytes.data + now->offset;
    stream->avail_in = (uInt)(bytes.length - now->offset);
    stream->next_out = (Bytef *)piece;
    stream->avail_out = sizeof piece;

    int result = inflate(stream, Z_BLOCK);
    *plain = (struct span){piece, sizeof piece - stream->avail_out};
    if (result == Z_BUF_ERROR && !(stream->data_type & BETWEEN_BLOCKS))
        return 0;
    if (result != Z_OK && result != Z_BUF_ERROR &&
        (result != Z_STREAM_END || inflateReset(stream) != Z_OK))
        return fail("its compressed body is damaged");
    now->offset = bytes.length - stream->avail_in;
    now->plain += plain->length;
    return 1;
}

static unsigned spare_bits(const struct block_position *position)
{
    return position->state->total_in ? position->state->data_type & SPARE_BITS : 0;
}

static void release(struct compressed_body *compressed, const struct block_position *position,
                    struct scrubber *scrubber, struct buffer *out)
{
    struct span bytes =
        buffer_take(&compressed->filter.bytes, position->offset - !!spare_bits(position));

    /* A header may hold a name, and plain text may happen to be valid as raw deflate. */
    if ((position->state->total_in && !position->state->total_out) || compressed->is_raw)
        scrub_part(scrubber, bytes);
    buffer_add(out, bytes.data, bytes.length);
    position_copy(&compressed->safe, position);
    position_clear(&compressed->next);
    compressed->safe.offset -= bytes.length;
    compressed->now.offset -= bytes.length;
}

static void release_clean(struct compressed_body *compressed, struct scrubber *scrubber,
                          struct buffer *out)
{
    const z_stream *stream = compressed->now.state;
    bool is_between =
        !stream->total_in || (stream->data_type & (BETWEEN_BLOCKS | LAST_BLOCK)) == BETWEEN_BLOCKS;
    size_t held = buffer_length(&scrubber->held);

    if (compressed->next.state && compressed->next.plain + held <= compressed->now.plain)
        release(compressed, &compressed->next, scrubber, out);
    if (is_between && !held)
        release(compressed, &compressed->now, scrubber, out);
    else if (is_between && !compressed->next.state)
        position_copy(&compressed->next, &compressed->now);
}

/* Goes back to the last safe place, and writes on from its very bit. */
static void begin_recompressing(struct compressed_body *compressed, struct scrubber *scrubber)
{
    const struct block_position *safe = &compressed->safe;
    const unsigned char *first = (unsigned char *)buffer_span(&compressed->filter.bytes).data;
    unsigned spare = spare_bits(safe);
    int window = safe->state->total_in || compressed->is_raw
                     ? -MAX_WBITS
                     : MAX_WBITS + (*first == GZIP_FIRST_BYTE ? GZIP_ONLY : 0);
    z_stream *stream = compressed->deflater = xalloc(sizeof *stream);

    allocated(deflateInit2(stream, Z_BEST_SPEED, Z_DEFLATED, window, MEMORY_LEVEL,
                           Z_DEFAULT_STRATEGY) == Z_OK
                  ? stream
                  : NULL);
    if (spare)
        deflatePrime(stream, CHAR_BIT - (int)spare, *first & UCHAR_MAX >> spare);
    compressed->check = safe->state->adler;
    compressed->size = safe->state->total_out;
    position_copy(&compressed->now, safe);
    buffer_free(&scrubber->held);
    scrubber->has_altered = true;
}

static void recompress(struct compressed_body *compressed, struct span plain, int flush,
                       struct buffer *out)
{
    z_stream *stream = compressed->deflater;

    if (plain.length)
        compressed->check = (compressed->safe.is_gzip ? crc32 : adler32)(
            compressed->check, (Bytef *)plain.data, (uInt)plain.length);
    compressed->size += plain.length;
    stream->next_in = (Bytef *)plain.data;
    stream->avail_in = (uInt)plain.length;
    do {
        stream->next_out = (Bytef *)buffer_reserve(out, PIECE);
        stream->avail_out = PIECE;
        deflate(stream, flush);
        out->end += PIECE - stream->avail_out;
    } while (!stream->avail_out);
}

static int step(struct body_filter *filter, struct scrubber *scrubber, struct buffer *out)
{
    struct compressed_body *compressed = (struct compressed_body *)filter;
    struct span plain;
    int moved = decompress(compressed, &plain);

    if (moved <= 0)
        return moved;
    if (compressed->deflater) {
        compressed->now.offset -=
            buffer_take(&compressed->filter.bytes, compressed->now.offset).length;
        recompress(compressed, scrub_stream(scrubber, plain, false), Z_SYNC_FLUSH, out);
    } else if (scrub_is_clean(scrubber, plain) && compressed->now.offset <= BLOCK_BYTES_MAX)
        release_clean(compressed, scrubber, out);
    else
        begin_recompressing(compressed, scrubber);
    return 1;
}

static void put_word(struct buffer *out, uLong word, bool is_little_endian)
{
    uint32_t bytes = is_little_endian ? htole32((uint32_t)word) : htobe32((uint32_t)word);

    buffer_add(out, &bytes, sizeof bytes);
}

static int finish(struct body_filter *filter, struct scrubber *scrubber, struct buffer *out)
{
    struct compressed_body *compressed = (struct compressed_body *)filter;
    struct span rest = buffer_span(&compressed->filter.bytes);

    if (compressed->now.state->total_in || (compressed->may_be_raw && rest.length))
        return fail("its compressed body is truncated");
    if (!compressed->deflater) { /* what the scrubber holds can no longer grow into a secret */
        if (compressed->is_raw)
            scrub_part(scrubber, rest);
        buffer_add(out, rest.data, rest.length);
        return 0;
    }
    recompress(compressed, scrub_stream(scrubber, (struct span){0}, true), Z_FINISH, out);
    if (compressed->is_raw)
        return 0;
    if (compressed->safe.state->total_in)
        put_word(out, compressed->check, compressed->safe.is_gzip);
    if (compressed->safe.state->total_in && compressed->safe.is_gzip)
        put_word(out, compressed->size, true);
    return 0;
}

struct body_filter *compressed_new(bool may_be_raw)
{
    struct compressed_body *compressed = xalloc(sizeof *compressed);

    compressed->filter = (struct body_filter){step, finish, free_compressed};
    compressed->may_be_raw = may_be_raw;
    compressed->now.state = xalloc(sizeof(z_stream));
    allocated(inflateInit2(compressed->now.state, MAX_WBITS + GZIP_OR_ZLIB) == Z_OK ? compressed
                                                                                    : NULL);
    position_copy(&compressed->safe, &compressed->now);
    return &compressed->filter;
}

int compressed_decode(struct buffer *body, size_t limit)
{
    struct compressed_body *compressed = (struct compressed_body *)compressed_new(true);
    struct span plain;
    int moved;

    compressed->filter.bytes = *body;
    *body = (struct buffer){0};
    while ((moved = decompress(compressed, &plain)) > 0 && buffer_length(body) <= limit)
        buffer_add(body, plain.data, plain.length);
    if (moved >= 0 && (moved || compressed->now.state->total_in ||
                       compressed->now.offset < buffer_length(&compressed->filter.bytes)))
        moved = fail("its compressed body is truncated, or too long");
    body_filter_free(&compressed->filter);
    return moved;
}
