#include "lib/base/glob.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

enum { UTF8_MAX = 4, STRAY_BYTE_BASE = 0x110000 };

static bool at_end(const char *text)
{
    return *text == '\0' || *text == '/';
}

static uint32_t take_character(const char **text)
{
    uint32_t code = (unsigned char)**text;
    size_t size = code < 0x80 ? 1 : text_decode(*text, strnlen(*text, UTF8_MAX), &code);

    *text += size ? size : 1;
    return size ? code : STRAY_BYTE_BASE + code;
}

static uint32_t take_literal(const char **pattern)
{
    if (**pattern == '\\' && !at_end(*pattern + 1))
        ++*pattern;
    return take_character(pattern);
}

/* Returns what follows the set that opens at `set`, or NULL if it never closes. */
static const char *match_set(const char *set, uint32_t code, bool *matches)
{
    bool negated = set[1] == '!' || set[1] == '^', found = false;
    const char *first = set + 1 + negated, *at = first;

    while (!at_end(at) && (*at != ']' || at == first)) {
        uint32_t low = take_literal(&at), high = low;

        if (*at == '-' && !at_end(at + 1) && at[1] != ']') {
            at++;
            high = take_literal(&at);
        }
        found |= code >= low && code <= high;
    }
    *matches = found != negated;
    return *at == ']' ? at + 1 : NULL;
}

/* Steps over one character of the name, and one element of the pattern. */
static bool match_one(const char **pattern, const char **name)
{
    uint32_t code = take_character(name);
    bool matches = true;
    const char *after = **pattern == '?'   ? *pattern + 1
                        : **pattern == '[' ? match_set(*pattern, code, &matches)
                                           : NULL;

    if (!after)
        return take_literal(pattern) == code;
    *pattern = after;
    return matches;
}

/* Only the latest star is ever tried again: it can take up whatever an earlier one could. */
bool glob_matches(const char *pattern, const char *name)
{
    const char *after_star = NULL, *retry = NULL;

    while (!at_end(name)) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = name;
        } else if (at_end(pattern) || !match_one(&pattern, &name)) {
            if (!retry)
                return false;
            take_character(&retry);
            pattern = after_star;
            name = retry;
        }
    }
    return at_end(pattern + strspn(pattern, "*"));
}

char *glob_literal(const char *pattern)
{
    AUTO_FREE char *name = xalloc(strlen(pattern) + 1);

    for (char *end = name; !at_end(pattern); *end++ = *pattern++) {
        if (strchr("*?[", *pattern))
            return NULL;
        pattern += *pattern == '\\' && !at_end(pattern + 1);
    }
    return take(&name);
}

const char *next_part(const char *path)
{
    const char *end = strchrnul(path, '/');

    return *end ? end + 1 : end;
}

char *glob_escape(const char *text)
{
    char *pattern = xalloc(2 * strlen(text) + 1);

    for (char *end = pattern; *text; *end++ = *text++)
        if (strchr("*?[\\", *text))
            *end++ = '\\';
    return pattern;
}
