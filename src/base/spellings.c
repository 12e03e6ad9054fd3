#include "base/spellings.h"

#include "base/alloc.h"

#include <ctype.h>
#include <nettle/base64.h>
#include <string.h>

enum { BYTE_SPELLED_MAX = sizeof "&quot;" };

/* Which bytes are escaped: those in `only`; or else all but letters, digits and `but`. */
static const struct escape {
    const char *only, *but, *lead, *digits;
} escapes[] = {
    {""},
    {"\"\\", NULL, "\\"},
    {"\"\\/", NULL, "\\"},
    {NULL, "-._~", "%", "0123456789ABCDEF"},
    {NULL, "-._~/", "%", "0123456789ABCDEF"},
    {NULL, "-._~", "%", "0123456789abcdef"},
    {NULL, NULL, "", "0123456789abcdef"},
};

/* How templates write a double and a single quote. */
static const char *const in_pages[][2] = {
    {"\"", "'"},          {"&quot;", "'"},      {"&quot;", "&#39;"}, {"&quot;", "&#039;"},
    {"&quot;", "&#x27;"}, {"&quot;", "&apos;"}, {"&#34;", "&#39;"},
};

static void add_escaped(struct strv *list, const char *secret, const struct escape *escape)
{
    AUTO_FREE char *text = xalloc(strlen(secret) * BYTE_SPELLED_MAX + 1);
    char *end = text;

    for (const unsigned char *c = (const unsigned char *)secret; *c; c++) {
        bool is_escaped = escape->only ? !!strchr(escape->only, *c)
                                       : !escape->but || !(isalnum(*c) || strchr(escape->but, *c));

        end = stpcpy(end, is_escaped ? escape->lead : "");
        if (is_escaped && escape->digits)
            end = mempcpy(end, (char[]){escape->digits[*c >> 4], escape->digits[*c & 0xf]}, 2);
        else
            *end++ = (char)*c;
    }
    strv_add_once(list, text);
}

static void add_in_page(struct strv *list, const char *secret, const char *const quotes[2])
{
    static const char special[] = "&<>\"'";
    const char *const entities[] = {"&amp;", "&lt;", "&gt;", quotes[0], quotes[1]};
    AUTO_FREE char *text = xalloc(strlen(secret) * BYTE_SPELLED_MAX + 1);
    char *end = text;

    for (const char *c = secret; *c; c++)
        if (strchr(special, *c))
            end = stpcpy(end, entities[strchr(special, *c) - special]);
        else
            *end++ = *c;
    strv_add_once(list, text);
}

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
    for (size_t i = 0; i < COUNT(escapes); i++)
        add_escaped(list, secret, &escapes[i]);
    for (size_t i = 0; i < COUNT(in_pages); i++)
        add_in_page(list, secret, in_pages[i]);
    for (size_t shift = 0; shift < 3; shift++)
        add_base64(list, secret, shift);
}
