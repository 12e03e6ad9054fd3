/*
 * The search looks at four bytes in every few dozen: any form of a secret is long enough to hold
 * one of those samples. Only where a sample occurs in some form are the forms themselves compared.
 */
#include "gateway/scrub.h"

#include "base/alloc.h"
#include "base/strv.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

enum { SAMPLE = 4, STRETCH_MAX = 64, SAMPLE_BITS = 16, TELLTALE = 3 };

static struct strv forms;                     /* the longest first, in case one holds another */
static size_t stretch = STRETCH_MAX, longest; /* every form has `stretch` bytes or more */
static uint8_t samples[(1 << SAMPLE_BITS) / 8];
static bool starts_form[UINT8_MAX + 1];

static uint32_t sample_at(const char *bytes)
{
    uint32_t word;

    memcpy(&word, bytes, sizeof word);
    return word * 2654435761U >> (32 - SAMPLE_BITS);
}

static int longest_first(const void *left, const void *right)
{
    return (int)strlen(*(char *const *)right) - (int)strlen(*(char *const *)left);
}

static void add_form(struct span form)
{
    AUTO_FREE char *text = xstrndup(form.data, form.length);

    strv_add_once(&forms, text);
    stretch = MIN(stretch, form.length);
    longest = MAX(longest, form.length);
    starts_form[(uint8_t)*text] = true;
    for (size_t i = 0; i + SAMPLE <= MIN(form.length, STRETCH_MAX); i++)
        samples[sample_at(text + i) / 8] |= (uint8_t)(1 << sample_at(text + i) % 8);
}

/* After `shift` bytes of something else: the characters that the secret alone decides. */
static void add_base64(const char *secret, size_t shift)
{
    AUTO_FREE char *shifted = xformat("%*s%s", (int)shift, "", secret);
    AUTO_BUFFER struct buffer text = {0};

    buffer_add_base64(&text, shifted, strlen(shifted));
    text.start = (shift * 8 + 5) / 6;
    text.end = strlen(shifted) * 8 / 6;
    add_form(buffer_span(&text));
    for (char *c = text.data; c < text.data + text.end; c++)
        *c = (char)(*c == '+' ? '-' : *c == '/' ? '_' : *c);
    add_form(buffer_span(&text));
}

/* How templates write a double and a single quote. */
static const char *const in_pages[][2] = {
    {"\"", "'"},          {"&quot;", "'"},      {"&quot;", "&#39;"}, {"&quot;", "&#039;"},
    {"&quot;", "&#x27;"}, {"&quot;", "&apos;"}, {"&#34;", "&#39;"},
};

static void add_in_page(const char *secret, const char *const quotes[2])
{
    static const char special[] = "&<>\"'";
    const char *const entities[] = {"&amp;", "&lt;", "&gt;", quotes[0], quotes[1]};
    AUTO_BUFFER struct buffer text = {0};

    for (const char *c = secret; *c; c++)
        if (strchr(special, *c))
            buffer_add_text(&text, entities[strchr(special, *c) - special]);
        else
            buffer_add(&text, c, 1);
    add_form(buffer_span(&text));
}

void scrub_learn(const char *secret)
{
    /* Which bytes are escaped: those in `only`; or else all but letters, digits and `but`. */
    static const struct {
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

    for (size_t i = 0; i < COUNT(escapes); i++) {
        const char *only = escapes[i].only, *but = escapes[i].but, *digits = escapes[i].digits;
        AUTO_BUFFER struct buffer text = {0};

        for (const unsigned char *c = (const unsigned char *)secret; *c; c++) {
            bool escaped = only ? !!strchr(only, *c) : !but || !(isalnum(*c) || strchr(but, *c));

            buffer_add_text(&text, escaped ? escapes[i].lead : "");
            if (escaped && digits)
                buffer_add(&text, (char[]){digits[*c >> 4], digits[*c & 0xf]}, 2);
            else
                buffer_add(&text, c, 1);
        }
        add_form(buffer_span(&text));
    }
    for (size_t i = 0; i < COUNT(in_pages); i++)
        add_in_page(secret, in_pages[i]);
    for (size_t shift = 0; shift < 3; shift++)
        add_base64(secret, shift);
    qsort(forms.items, forms.count, sizeof *forms.items, longest_first);
}

void scrub_forget_all(void)
{
    strv_free(&forms);
    stretch = STRETCH_MAX;
    longest = 0;
    memset(samples, 0, sizeof samples);
    memset(starts_form, 0, sizeof starts_form);
}

static void cover_near(struct span text, size_t sample)
{
    STRV_FOREACH (form, &forms) {
        size_t length = strlen(form);
        char *at = text.data + sample - MIN(sample, stretch - SAMPLE);
        const char *end = text.data + MIN(text.length, sample + length);

        while ((at = memmem(at, (size_t)(end - at), form, length)))
            at = (char *)memset(at, '*', length) + length;
    }
}

void scrub(struct span text)
{
    for (size_t at = 0; at + SAMPLE <= text.length; at += stretch - SAMPLE + 1) {
        uint32_t sample = sample_at(text.data + at);

        if (samples[sample / 8] & 1 << sample % 8)
            cover_near(text, at);
    }
}

/*
 * Only the first bytes of a form are compared. The box sees what is held back, so to compare more
 * would let it guess a secret byte by byte, by having its guesses sent back to it.
 */
static bool may_start_form(const char *bytes, size_t length)
{
    STRV_FOREACH (form, &forms)
        if (memcmp(bytes, form, MIN(length, TELLTALE)) == 0 && length < strlen(form))
            return true;
    return false;
}

/* No secret has a control character, so all up to the end of a line goes on at once. */
static size_t doubtful_tail(struct span text)
{
    size_t tail = 0;

    for (size_t length = 1; length < longest && length <= text.length; length++) {
        const char *start = text.data + text.length - length;

        if (!isprint((uint8_t)*start))
            break;
        if (starts_form[(uint8_t)*start] && may_start_form(start, length))
            tail = length;
    }
    return tail;
}

struct span scrub_stream(struct buffer *held, struct span piece, bool last)
{
    bool joined = buffer_length(held);

    if (joined) {
        buffer_add(held, piece.data, piece.length);
        piece = buffer_span(held);
    }
    scrub(piece);

    size_t tail = last ? 0 : doubtful_tail(piece);
    piece.length -= tail;
    if (joined)
        return buffer_take(held, piece.length);
    if (tail)
        buffer_add(held, piece.data + piece.length, tail);
    return piece;
}
