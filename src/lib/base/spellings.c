#include "lib/base/spellings.h"

#include "lib/base/alloc.h"

#include <ctype.h>
#include <nettle/base16.h>
#include <nettle/base64.h>
#include <string.h>
#include <sys/param.h>

/* After `shift` bytes of something else: the characters that the secret alone decides. */
static void add_base64(struct strv *list, const char *secret, size_t shift)
{
    AUTO_FREE char *shifted = xformat("%*s%s", (int)shift, "", secret);
    size_t length = strlen(shifted);
    AUTO_FREE char *whole = xalloc(BASE64_ENCODE_RAW_LENGTH(length) + 1);
    char *text = whole + (shift * 8 + 5) / 6;

    base64_encode_raw(whole, length, (const uint8_t *)shifted);
    whole[length * 8 / 6] = '\0';
    strv_add_once(list, text);
    for (char *c = text; *c; c++)
        *c = (char)(*c == '+' ? '-' : *c == '/' ? '_' : *c);
    strv_add_once(list, text);
}

void spellings_add(struct strv *list, const char *secret)
{
    AUTO_FREE char *hex = xalloc(BASE16_ENCODE_LENGTH(strlen(secret)) + 1);

    base16_encode_update(hex, strlen(secret), (const uint8_t *)secret);
    strv_add_once(list, secret);
    strv_add_once(list, hex);
    for (size_t shift = 0; shift < 3; shift++)
        add_base64(list, secret, shift);
}

/* The length of the escape of `c` that `text` starts with, or 0. HTML has a name for each. */
static size_t escape_length(unsigned char c, const char *text)
{
    static const struct {
        const char *lead, *end;
        int base;
        size_t digits; /* or 0 for all that follow */
    } numbered[] = {{"%25", "", 16, 2}, {"%", "", 16, 2},    {"\\u", "", 16, 4},
                    {"\\x", "", 16, 2}, {"&#x", ";", 16, 0}, {"&#", ";", 10, 0}};
    size_t name = *text == '&' ? strspn(text + 1, "abcdefghijklmnopqrstuvwxyz") : 0;

    for (size_t i = 0; i < COUNT(numbered); i++) {
        size_t lead = strlen(numbered[i].lead);
        char digits[ESCAPE_BYTES_MAX + 1] = "", *end;

        if (strncasecmp(text, numbered[i].lead, lead) != 0 || !isxdigit((unsigned char)text[lead]))
            continue;
        strncat(digits, text + lead, numbered[i].digits ?: ESCAPE_BYTES_MAX);
        if (strtoul(digits, &end, numbered[i].base) == c &&
            (numbered[i].digits ? end == digits + numbered[i].digits : *end == *numbered[i].end))
            return lead + (size_t)(end - digits) + strlen(numbered[i].end);
    }
    if (name > 1 && text[1 + name] == ';')
        return name + 2;
    if (*text == '\\' && (unsigned char)text[1] == c)
        return 2;
    return c == ' ' && *text == '+';
}

size_t spelling_escaped(const char *secret, const char *bytes, size_t length)
{
    size_t at = 0;

    for (; *secret; secret++) {
        char next[ESCAPE_BYTES_MAX + 1] = "";
        size_t escape = 0;

        if (at == length)
            return 0;
        if (bytes[at] && strchr("%\\&+", bytes[at]) && !strchr(UNESCAPED, *secret)) {
            memcpy(next, bytes + at, MIN(length - at, ESCAPE_BYTES_MAX));
            escape = escape_length((unsigned char)*secret, next);
        }
        if (!escape && bytes[at] != *secret)
            return 0;
        at += escape ?: 1;
    }
    return at;
}
