#include "lib/base/text.h"

#include "lib/base/alloc.h"
#include "lib/base/strv.h"

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);

    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

/* Not mbrtowc: that needs a locale, and the answer must not depend on which ones are installed. */
size_t text_decode(const char *bytes, size_t length, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    uint32_t value = (unsigned char)bytes[0];
    size_t size = value < 0x80 ? 1 : value < 0xc0 ? 0 : value < 0xe0 ? 2 : value < 0xf0 ? 3 : 4;

    if (size == 0 || size > length || value >= 0xf8)
        return 0;
    if (size > 1)
        value &= 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (uint32_t)(bytes[i] & 0x3f);
    }
    if (value < least[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code = value;
    return size;
}

static bool is_deceptive(uint32_t code)
{
    static const uint32_t ranges[][2] = {
        {0x80, 0x9f},     {0x61c, 0x61c},   {0x200b, 0x200b}, {0x200e, 0x200f},
        {0x2028, 0x202e}, {0x2060, 0x2069}, {0xfeff, 0xfeff}, {0xe0000, 0xe007f},
    };

    for (size_t i = 0; i < COUNT(ranges); i++)
        if (code >= ranges[i][0] && code <= ranges[i][1])
            return true;
    return false;
}

static void print_byte(FILE *out, char byte)
{
    static const char controls[] = "\n\r\t", letters[] = "nrt";
    const char *named = byte ? strchr(controls, byte) : NULL;

    if (named)
        fprintf(out, "\\%c", letters[named - controls]);
    else
        fprintf(out, "\\x%02x", (unsigned char)byte);
}

void text_print(FILE *out, const char *bytes, size_t length, const char *keep)
{
    size_t plain = 0; /* where the bytes begin that are still to be written as they are */

    for (size_t at = 0, size; at < length; at += size) {
        uint32_t code = 0;

        size = text_decode(bytes + at, length - at, &code) ?: 1;

        bool is_control = (code < 0x20 || code == 0x7f) && !(code && strchr(keep, (int)code));
        if (!is_control && (code < 0x80 || !is_deceptive(code)))
            continue;
        fwrite(bytes + plain, 1, at - plain, out);
        plain = at + size;
        if (is_control)
            print_byte(out, bytes[at]);
        else
            fprintf(out, code > 0xffff ? "\\U%08x" : "\\u%04x", code);
    }
    if (plain < length)
        fwrite(bytes + plain, 1, length - plain, out);
}

char *text_escape(const char *text)
{
    char *escaped;
    size_t size;
    FILE *out = allocated(open_memstream(&escaped, &size));

    text_print(out, text, strlen(text), "");
    fclose(out);
    return escaped;
}

static char *quote(const char *word)
{
    AUTO_FREE char *escaped = text_escape(word);

    if (*word && !strpbrk(escaped, " \"'\\$`&|;<>()*?[]{}#~!"))
        return take(&escaped);

    char *quoted = xalloc(4 * strlen(escaped) + 3), *end = stpcpy(quoted, "'");
    for (const char *c = escaped; *c; c++)
        end = *c == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, c, 1);
    *end = '\'';
    return quoted;
}

char *text_command(char *const argv[])
{
    AUTO_STRV struct strv words = {0};

    for (; argv && *argv; argv++)
        strv_take(&words, quote(*argv));
    return strv_join(&words, " ");
}

struct size_text text_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct size_text size;
    double amount = (double)bytes;
    size_t unit = 0;

    for (; amount >= 1024; unit++)
        amount /= 1024;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit && amount < 10, amount, units[unit]);
    return size;
}
