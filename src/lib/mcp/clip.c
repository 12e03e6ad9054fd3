#include "lib/mcp/clip.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

enum { CHARACTER_MAX = 4 };

static const char kept_controls[] = "\n\r\t";

void clip_add(struct clip *clip, const char *bytes, size_t length)
{
    while (length) {
        char *part = clip->total < CLIP_HALF ? clip->head : clip->tail;
        size_t at = clip->total % CLIP_HALF;
        size_t size = length < CLIP_HALF - at ? length : CLIP_HALF - at;

        memcpy(part + at, bytes, size);
        clip->total += size;
        bytes += size;
        length -= size;
    }
}

static bool continues(char byte)
{
    return (byte & 0xc0) == 0x80;
}

size_t clip_whole_characters(const char *bytes, size_t length)
{
    uint32_t code;

    for (size_t back = 1; back < CHARACTER_MAX && back <= length; back++)
        if (!continues(bytes[length - back]))
            return text_decode(bytes + length - back, back, &code) ? length : length - back;
    return length;
}

char *clip_text(const struct clip *clip, uint64_t *omitted)
{
    char kept[2 * CLIP_HALF], *text;
    bool is_cut = clip->total > sizeof kept;
    size_t oldest = is_cut ? clip->total % CLIP_HALF : 0, size;
    size_t length = is_cut ? sizeof kept : clip->total;
    size_t head_end = is_cut ? clip_whole_characters(clip->head, CLIP_HALF) : length;
    size_t tail_start = is_cut ? CLIP_HALF : length;
    FILE *out = allocated(open_memstream(&text, &size));

    char *end = mempcpy(kept, clip->head, CLIP_HALF);
    memcpy(mempcpy(end, clip->tail + oldest, CLIP_HALF - oldest), clip->tail, oldest);
    while (is_cut && tail_start < CLIP_HALF + CHARACTER_MAX - 1 && continues(kept[tail_start]))
        tail_start++;
    *omitted = clip->total - head_end - (length - tail_start);
    text_print(out, kept, head_end, kept_controls);
    if (is_cut)
        fprintf(out, "\n[motte: %ju of %ju bytes were cut here]\n", (uintmax_t)*omitted,
                (uintmax_t)clip->total);
    text_print(out, kept + tail_start, length - tail_start, kept_controls);
    fclose(out);
    return text;
}
