#include "helpers/gateway/compressed.h"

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
    uint64_t plain;  /* how much has been unpacked */
    bool is_gzip;
};

struct packed {
    struct buffer bytes; /* what has not gone on */
    struct block_position now;
    struct block_position safe; /* all before it is clean, and has gone on */
    struct block_position next; /* the same, once the scrubber has let go of what it holds */
    z_stream *deflater;         /* from a secret on */
    uLong check, size; /* for the trailer, if the deflater goes on in the server's stream */
    bool is_drained;
};

static void place_clear(struct block_position *place)
{
    if (place->state)
        inflateEnd(place->state);
    free(take(&place->state));
}

static void place_copy(struct block_position *to, const struct block_position *from)
{
    place_clear(to);
    *to = *from;
    to->state = xalloc(sizeof *to->state);
    allocated(inflateCopy(to->state, from->state) == Z_OK ? to : NULL);
}

struct packed *packed_new(void)
{
    struct packed *packed = xalloc(sizeof *packed);

    packed->now.state = xalloc(sizeof(z_stream));
    allocated(inflateInit2(packed->now.state, MAX_WBITS + GZIP_OR_ZLIB) == Z_OK ? packed : NULL);
    place_copy(&packed->safe, &packed->now);
    packed->is_drained = true;
    return packed;
}

void packed_free(struct packed *packed)
{
    if (!packed)
        return;
    place_clear(&packed->now);
    place_clear(&packed->safe);
    place_clear(&packed->next);
    if (packed->deflater)
        deflateEnd(packed->deflater);
    free(packed->deflater);
    buffer_free(&packed->bytes);
    free(packed);
}

void packed_add(struct packed *packed, struct span piece)
{
    buffer_add(&packed->bytes, piece.data, piece.length);
    packed->is_drained &= !piece.length;
}

bool packed_needs_more(const struct packed *packed)
{
    return packed->is_drained;
}

/* Up to the end of a block, and a piece at a time, so that a huge body takes no memory. */
static int unpack(struct packed *packed, struct span *plain)
{
    static char piece[PIECE];
    struct span bytes = buffer_span(&packed->bytes);
    struct block_position *now = &packed->now;
    z_stream *stream = now->state;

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

static unsigned spare_bits(const struct block_position *place)
{
    return place->state->total_in ? place->state->data_type & SPARE_BITS : 0;
}

static void release(struct packed *packed, const struct block_position *place,
                    struct scrubbing *scrubbing, struct buffer *out)
{
    struct span bytes = buffer_take(&packed->bytes, place->offset - !!spare_bits(place));

    if (place->state->total_in && !place->state->total_out) /* a header may hold a name */
        scrubbing->has_altered |= scrub(bytes);
    buffer_add(out, bytes.data, bytes.length);
    place_copy(&packed->safe, place);
    place_clear(&packed->next);
    packed->safe.offset -= bytes.length;
    packed->now.offset -= bytes.length;
}

static void release_clean(struct packed *packed, struct scrubbing *scrubbing, struct buffer *out)
{
    const z_stream *stream = packed->now.state;
    bool is_between =
        !stream->total_in || (stream->data_type & (BETWEEN_BLOCKS | LAST_BLOCK)) == BETWEEN_BLOCKS;
    size_t held = buffer_length(&scrubbing->held);

    if (packed->next.state && packed->next.plain + held <= packed->now.plain)
        release(packed, &packed->next, scrubbing, out);
    if (is_between && !held)
        release(packed, &packed->now, scrubbing, out);
    else if (is_between && !packed->next.state)
        place_copy(&packed->next, &packed->now);
}

/* Goes back to the last safe place, and writes on from its very bit. */
static void begin_repacking(struct packed *packed, struct scrubbing *scrubbing)
{
    const struct block_position *safe = &packed->safe;
    const unsigned char *first = (unsigned char *)buffer_span(&packed->bytes).data;
    unsigned spare = spare_bits(safe);
    int window = safe->state->total_in ? -MAX_WBITS
                                       : MAX_WBITS + (*first == GZIP_FIRST_BYTE ? GZIP_ONLY : 0);
    z_stream *stream = packed->deflater = xalloc(sizeof *stream);

    allocated(deflateInit2(stream, Z_BEST_SPEED, Z_DEFLATED, window, MEMORY_LEVEL,
                           Z_DEFAULT_STRATEGY) == Z_OK
                  ? stream
                  : NULL);
    if (spare)
        deflatePrime(stream, CHAR_BIT - (int)spare, *first & UCHAR_MAX >> spare);
    packed->check = safe->state->adler;
    packed->size = safe->state->total_out;
    place_copy(&packed->now, safe);
    packed->is_drained = false;
    buffer_free(&scrubbing->held);
    scrubbing->has_altered = true;
}

static void repack(struct packed *packed, struct span plain, int flush, struct buffer *out)
{
    z_stream *stream = packed->deflater;

    if (plain.length)
        packed->check = (packed->safe.is_gzip ? crc32 : adler32)(packed->check, (Bytef *)plain.data,
                                                                 (uInt)plain.length);
    packed->size += plain.length;
    stream->next_in = (Bytef *)plain.data;
    stream->avail_in = (uInt)plain.length;
    do {
        stream->next_out = (Bytef *)buffer_reserve(out, PIECE);
        stream->avail_out = PIECE;
        deflate(stream, flush);
        out->end += PIECE - stream->avail_out;
    } while (!stream->avail_out);
}

/* Scrubs what was unpacked, and returns whether the server's bytes may still go on. */
static bool is_clean(struct scrubbing *scrubbing, struct span plain, bool last)
{
    bool had_altered = scrubbing->has_altered;

    scrubbing->has_altered = false;
    scrub_stream(scrubbing, plain, last);

    bool clean = !scrubbing->has_altered;
    scrubbing->has_altered = had_altered;
    return clean;
}

int packed_step(struct packed *packed, struct scrubbing *scrubbing, struct buffer *out)
{
    struct span plain;
    int moved = packed->is_drained ? 0 : unpack(packed, &plain);

    packed->is_drained = moved == 0;
    if (moved <= 0)
        return moved;
    if (packed->deflater) {
        packed->now.offset -= buffer_take(&packed->bytes, packed->now.offset).length;
        repack(packed, scrub_stream(scrubbing, plain, false), Z_SYNC_FLUSH, out);
    } else if (is_clean(scrubbing, plain, false) && packed->now.offset <= BLOCK_BYTES_MAX)
        release_clean(packed, scrubbing, out);
    else
        begin_repacking(packed, scrubbing);
    return 1;
}

static void put_word(struct buffer *out, uLong word, bool is_little_endian)
{
    uint32_t bytes = is_little_endian ? htole32((uint32_t)word) : htobe32((uint32_t)word);

    buffer_add(out, &bytes, sizeof bytes);
}

int packed_finish(struct packed *packed, struct scrubbing *scrubbing, struct buffer *out)
{
    struct span rest = buffer_span(&packed->bytes);

    if (packed->now.state->total_in)
        return fail("its compressed body is cut short");
    if (!packed->deflater) { /* what the scrubber still holds can no longer grow into a secret */
        buffer_add(out, rest.data, rest.length);
        return 0;
    }
    repack(packed, scrub_stream(scrubbing, (struct span){0}, true), Z_FINISH, out);
    if (packed->safe.state->total_in)
        put_word(out, packed->check, packed->safe.is_gzip);
    if (packed->safe.state->total_in && packed->safe.is_gzip)
        put_word(out, packed->size, true);
    return 0;
}

int packed_undo(struct buffer *body, size_t limit)
{
    struct packed *packed = packed_new();
    struct span plain;
    int moved;

    packed->bytes = *body;
    *body = (struct buffer){0};
    while ((moved = unpack(packed, &plain)) > 0 && buffer_length(body) <= limit)
        buffer_add(body, plain.data, plain.length);
    if (moved >= 0 && (moved || packed->now.state->total_in))
        moved = fail("its compressed body is cut short, or too long");
    packed_free(packed);
    return moved;
}
