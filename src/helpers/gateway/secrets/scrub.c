/*
 * The search looks at four bytes in every few dozen: any form of a secret is long enough to hold
 * one of those samples. Only where a sample occurs in some form are the forms themselves compared.
 * A secret with punctuation is also sought by its longest part that has none, and compared there.
 */
#include "helpers/gateway/secrets/scrub.h"

#include "lib/base/spellings.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

enum { SAMPLE = 4, SAMPLED_PREFIX = 64, SAMPLE_BITS = 16, HELD_STEP = 4096 };

static struct strv forms;                         /* the longest first, in case one holds another */
static size_t shortest = SAMPLED_PREFIX, longest; /* every form has `shortest` bytes or more */
static uint8_t samples[(1 << SAMPLE_BITS) / 8];
static struct strv punctuated;
static bool any_has_bracket;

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

static size_t escaped_max(const char *secret, size_t length)
{
    size_t most = 0;

    while (length--)
        most += strchr(UNESCAPED, secret[length]) ? 1 : ESCAPE_BYTES_MAX;
    return most;
}

static void index_forms(size_t known)
{
    for (size_t i = known; i < forms.count; i++) {
        const char *form = forms.items[i];
        size_t length = strlen(form);

        shortest = MIN(shortest, length);
        longest = MAX(longest, length);
        any_has_bracket |= strpbrk(form, "}]") != NULL;
        for (size_t at = 0; at + SAMPLE <= MIN(length, SAMPLED_PREFIX); at++)
            samples[sample_at(form + at) / 8] |= (uint8_t)(1 << sample_at(form + at) % 8);
    }
    qsort(forms.items, forms.count, sizeof *forms.items, longest_first);
}

void scrub_add_secret(const char *secret)
{
    size_t known = forms.count;

    spellings_add(&forms, secret);
    if (secret[strspn(secret, UNESCAPED)]) {
        strv_add_once(&punctuated, secret);
        longest = MAX(longest, escaped_max(secret, strlen(secret)));
    }
    index_forms(known);
}

void scrub_add_form(const char *form)
{
    size_t known = forms.count;

    strv_add_once(&forms, form);
    index_forms(known);
}

void scrub_clear(void)
{
    strv_free(&forms);
    strv_free(&punctuated);
    shortest = SAMPLED_PREFIX;
    longest = 0;
    memset(samples, 0, sizeof samples);
    any_has_bracket = false;
}

bool scrub_has_secrets(void)
{
    return forms.count;
}

static bool mask_all(struct span text, const char *form)
{
    size_t length = strlen(form);
    const char *end = text.data + text.length;
    bool masked = false;

    for (char *at = text.data; (at = memmem(at, (size_t)(end - at), form, length)); masked = true)
        at = (char *)memset(at, '*', length) + length;
    return masked;
}

static bool mask_near(struct span text, size_t sample)
{
    bool masked = false;

    STRV_FOREACH (form, &forms) {
        size_t length = strlen(form);
        char *at = text.data + sample - MIN(sample, shortest - SAMPLE);
        const char *end = text.data + MIN(text.length, sample + length);

        masked |= mask_all((struct span){at, (size_t)(end - at)}, form);
    }
    return masked;
}

static struct span longest_part(char *secret)
{
    struct span best = {secret, 0};

    for (size_t length; *secret; secret += length ?: 1)
        if ((length = strspn(secret, UNESCAPED)) > best.length)
            best = (struct span){secret, length};
    return best;
}

static bool mask_escaped(struct span text, char *secret)
{
    struct span part = longest_part(secret);
    size_t least = (size_t)(part.data - secret), most = escaped_max(secret, least), tried = 0;
    bool masked = false;

    for (size_t at = 0; at < text.length; at++) {
        const char *found = memmem(text.data + at, text.length - at, part.data, part.length);

        if (!found)
            break;
        at = (size_t)(found - text.data);
        for (tried = MAX(tried, at - MIN(at, most)); tried + least <= at; tried++) {
            size_t length = spelling_escaped(secret, text.data + tried, text.length - tried);

            memset(text.data + tried, '*', length);
            masked |= length > 0;
        }
    }
    return masked;
}

bool scrub(struct span text)
{
    bool masked = false;

    for (size_t at = 0; at + SAMPLE <= text.length; at += shortest - SAMPLE + 1) {
        uint32_t sample = sample_at(text.data + at);

        if (samples[sample / 8] & 1 << sample % 8)
            masked |= mask_near(text, at);
    }
    STRV_FOREACH (secret, &punctuated)
        masked |= mask_escaped(text, secret);
    return masked;
}

bool scrub_part(struct scrubber *stream, struct span text)
{
    bool masked = scrub(text);

    if (stream->own && text.length)
        STRV_FOREACH (form, stream->own)
            masked |= mask_all(text, form);
    stream->has_altered |= masked;
    return masked;
}

/*
 * The box can tell what is held back, and can have a server echo its guesses. So the amount depends
 * on no comparison with a secret, nor on a secret's exact length. No secret has a control
 * character, and hardly any a closing bracket, so whole lines and pieces of JSON pass at once.
 */
static size_t tail_to_hold(struct span text)
{
    size_t most = MIN(text.length, roundup(longest, (size_t)HELD_STEP)), tail = 0;

    for (const char *c = text.data + text.length; tail < most; tail++)
        if (!isprint((uint8_t) * --c) || (!any_has_bracket && (*c == '}' || *c == ']')))
            break;
    return tail;
}

struct span scrub_stream(struct scrubber *stream, struct span piece, bool last)
{
    struct buffer *held = &stream->held;
    bool joined = buffer_length(held);

    if (joined) {
        buffer_add(held, piece.data, piece.length);
        piece = buffer_span(held);
    }
    scrub_part(stream, piece);

    size_t tail = last ? 0 : tail_to_hold(piece);
    piece.length -= tail;
    if (joined)
        return buffer_take(held, piece.length);
    if (tail)
        buffer_add(held, piece.data + piece.length, tail);
    return piece;
}

bool scrub_is_clean(struct scrubber *stream, struct span piece)
{
    bool had_altered = stream->has_altered;

    stream->has_altered = false;
    scrub_stream(stream, piece, false);

    bool is_clean = !stream->has_altered;
    stream->has_altered = had_altered;
    return is_clean;
}
