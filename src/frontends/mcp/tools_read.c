/* read_file. The file comes as a stream, and is dropped as soon as enough of it has. */
#include "frontends/mcp/box_call.h"
#include "frontends/mcp/tools.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <sys/param.h>

enum {
    TEXT_SHOWN_MAX = 48 << 10,
    IMAGE_MAX = 3 << 20, /* in base64, still below what the models' APIs take */
    SNIFFED_BYTES = 8000,
    BINARY_SHOWN = 32,
    LINES_MAX = 1000 * 1000 * 1000,
};

static const struct {
    const char *type, *start, *at_eight;
} images[] = {
    {"image/png", "\x89PNG\r\n\x1a\n", ""},
    {"image/jpeg", "\xff\xd8\xff", ""},
    {"image/gif", "GIF87a", ""},
    {"image/gif", "GIF89a", ""},
    {"image/webp", "RIFF", "WEBP"},
};

struct file_read {
    enum { UNSNIFFED, TEXT, IMAGE, BINARY } kind;
    const char *image_type;
    struct buffer start; /* until it is sniffed; all of an image */
    struct buffer text;  /* the lines that were asked for */
    uint64_t first_line, end_line;
    uint64_t line; /* that of the next byte */
    bool in_line, has_more;
};

static void file_read_free(struct file_read *reading)
{
    buffer_free(&reading->start);
    buffer_free(&reading->text);
}

static bool take_text(struct file_read *reading, const char *bytes, size_t length)
{
    for (const char *end = bytes + length; bytes < end;) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        size_t size = (size_t)((newline ? newline + 1 : end) - bytes);

        if (reading->line >= reading->first_line && reading->line < reading->end_line)
            buffer_add(&reading->text, bytes, size);
        if (reading->line >= reading->end_line || reading->text.end > TEXT_SHOWN_MAX)
            return !(reading->has_more = true);
        reading->line += newline != NULL;
        reading->in_line = !newline;
        bytes += size;
    }
    return true;
}

static bool has_at(const struct buffer *bytes, size_t offset, const char *mark)
{
    return offset + strlen(mark) <= bytes->end &&
           memcmp(bytes->data + offset, mark, strlen(mark)) == 0;
}

static bool sniff(struct file_read *reading)
{
    const struct buffer *start = &reading->start;

    for (size_t i = 0; i < COUNT(images); i++)
        if (has_at(start, 0, images[i].start) && has_at(start, 8, images[i].at_eight))
            reading->image_type = images[i].type;

    bool has_nul = start->end && memchr(start->data, '\0', MIN(start->end, SNIFFED_BYTES));
    reading->kind = !has_nul ? TEXT : reading->image_type ? IMAGE : BINARY;
    return reading->kind == TEXT ? take_text(reading, start->data ?: "", start->end)
                                 : reading->kind == IMAGE;
}

static bool take_bytes(void *context, const char *bytes, size_t length)
{
    struct file_read *reading = context;

    if (reading->kind == TEXT)
        return take_text(reading, bytes, length);
    buffer_add(&reading->start, bytes, length);
    if (reading->kind == IMAGE)
        return reading->start.end <= IMAGE_MAX;
    return reading->start.end < SNIFFED_BYTES || sniff(reading);
}

static bool is_utf8(const char *bytes, size_t length)
{
    uint32_t code = 0;

    for (size_t at = 0, size; at < length; at += size)
        if (!(size = text_decode(bytes + at, length - at, &code)) || !code)
            return false;
    return true;
}

/* Shows the text unchanged if it can, since the model may write it back. */
static void show(const char *bytes, size_t length, struct answer *answer)
{
    char *text;
    size_t size;
    FILE *out = allocated(open_memstream(&text, &size));

    if (is_utf8(bytes, length)) {
        fwrite(bytes, 1, length, out);
    } else {
        text_print(out, bytes, length, "\n\r\t");
        strv_add(&answer->notes, "this is not all UTF-8; other bytes are shown in hex, after a "
                                 "backslash and an x");
    }
    fclose(out);
    strv_take(&answer->paragraphs, text);
}

static void answer_text(const struct file_read *reading, struct answer *answer)
{
    const char *text = reading->text.data ?: "";
    size_t length = MIN(reading->text.end, TEXT_SHOWN_MAX);
    const char *last = memrchr(text, '\n', length);
    uintmax_t lines = reading->line - !reading->in_line;

    if (reading->has_more)
        length = last ? (size_t)(last + 1 - text) : clip_whole_characters(text, length);
    show(text, length, answer);
    if (reading->has_more && last)
        strv_take(
            &answer->notes,
            xformat("that was lines %ju to %ju, and more follows; continue with first_line %ju",
                    (uintmax_t)reading->first_line, (uintmax_t)reading->line - 1,
                    (uintmax_t)reading->line));
    else if (reading->has_more)
        strv_take(&answer->notes, xformat("line %ju was cut after %zu bytes; for the rest of it, "
                                          "use run_command",
                                          (uintmax_t)reading->line, length));
    else if (!length)
        strv_take(&answer->notes,
                  lines ? xformat("the file has only %ju line%s", lines, plural(lines))
                        : xstrdup("the file is empty"));
}

static void answer_binary(const struct buffer *start, struct answer *answer)
{
    char hex[3 * BINARY_SHOWN + 1] = "";

    for (size_t i = 0; i < MIN(start->end, BINARY_SHOWN); i++)
        sprintf(hex + 3 * i, " %02x", (unsigned char)start->data[i]);
    strv_take(&answer->notes, xformat("this file is binary, or text in UTF-16; inspect it with "
                                      "run_command or run_code. It starts with%s",
                                      hex));
}

static int read_box_file(const struct tool_call *call, struct answer *answer)
{
    uint64_t first = (uint64_t)argument_number(call, "first_line");
    uint64_t count = (uint64_t)argument_number(call, "line_count");
    SCOPED(file_read_free)
    struct file_read reading = {
        .first_line = first, .end_line = count ? first + count : UINT64_MAX, .line = 1};
    AUTO_BOX_CALL struct box_call box = {BOX_CALL_FOR(call), .take = take_bytes,
                                         .context = &reading};

    if (box_call_file_op(&box, "read", NULL) < 0)
        return -1;
    if (reading.kind == UNSNIFFED)
        sniff(&reading);
    if (reading.kind == IMAGE && reading.start.end > IMAGE_MAX)
        return fail("the image is larger than %s; scale it down first", text_size(IMAGE_MAX).text);
    if (reading.kind == IMAGE)
        answer_image(answer, reading.image_type, reading.start.data, reading.start.end);
    else if (reading.kind == BINARY)
        answer_binary(&reading.start, answer);
    else
        answer_text(&reading, answer);
    return 0;
}

/* It has no `results`: a client that shows a model only those would hide an image. */
const struct mcp_tool read_file_tool = {
    "read_file",
    "Read a file",
    "Read a file in the sandbox. Text is returned as it is, up to 48 KiB per call; a note says "
    "where to continue. A PNG, JPEG, GIF or WebP file of up to 3 MiB is returned as an image. "
    "Other binary files are only described.",
    TOOL_ONLY_READS | TOOL_IS_IDEMPOTENT,
    (const struct tool_field[]){{"path", PATH_FIELD_TEXT, FIELD_TEXT, true},
                                {"first_line", "The line to start at.", FIELD_INTEGER, .least = 1,
                                 .most = LINES_MAX, .default_value = 1},
                                {"line_count",
                                 "The number of lines to read. The default is as many as fit.",
                                 FIELD_INTEGER, .least = 1, .most = LINES_MAX},
                                {0}},
    NULL,
    read_box_file,
};
