#include "inspect/format.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

enum { COLUMNS = 100 };

/* Up to the last space that fits. A word that is too long is cut, but not inside a character. */
static size_t line_length(const char *text, size_t room)
{
    if (strnlen(text, room + 1) <= room)
        return strlen(text);

    const char *space = memrchr(text, ' ', room + 1);
    if (space)
        return (size_t)(space - text);
    while ((text[room] & 0xc0) == 0x80)
        room--;
    return room;
}

void format_wrapped(FILE *out, const char *lead, const char *text)
{
    AUTO_FREE char *escaped = text_escape(text);
    const char *rest = escaped;
    size_t indent = strlen(lead);

    do {
        size_t length = line_length(rest, COLUMNS - indent);

        fprintf(out, "%-*s%.*s\n", (int)indent, lead, (int)length, rest);
        rest += length + strspn(rest + length, " ");
        lead = "";
    } while (*rest);
}

char *format_list(const struct strv *items, size_t most)
{
    size_t shown = items->count > most + 1 ? most : items->count - 1;
    char *head = xstrdup(items->count ? *items->items : "");

    if (items->count < 2)
        return head;
    for (size_t i = 1; i < shown; i++) {
        AUTO_FREE char *shorter = head;

        head = xformat("%s, %s", shorter, items->items[i]);
    }

    AUTO_FREE char *all_but_last __attribute__((unused)) = head;
    return shown + 1 < items->count ? xformat("%s and %zu more", head, items->count - shown)
                                    : xformat("%s and %s", head, items->items[shown]);
}
