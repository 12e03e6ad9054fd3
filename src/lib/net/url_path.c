#include "lib/net/url_path.h"

#include "lib/base/alloc.h"
#include "lib/base/glob.h"
#include "lib/base/text.h"

#include <ctype.h>

enum path_reading { LOOSE = 1 << 0, CASELESS = 1 << 1, PATTERN = 1 << 2 };

/* The byte at *text with its escape undone; 0 for an escape that is malformed. */
static char take_byte(const char **text)
{
    const char *at = (*text)++;

    if (*at != '%')
        return *at;
    if (!isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
        return 0;
    *text += 2;
    return (char)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16);
}

char *url_decode(const char *text)
{
    char *result = xalloc(strlen(text) + 1);

    for (char *end = result; *text;)
        *end++ = take_byte(&text) ?: '%';
    return result;
}

char *url_encode(const char *text, const char *kept)
{
    char *result = xalloc(3 * strlen(text) + 1), *end = result;

    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        end += sprintf(end, isalnum(*c) || strchr("-._~", *c) || strchr(kept, *c) ? "%c" : "%%%02X",
                       *c);
    return result;
}

/* A new string in which only a slash separates segments. A pattern gets the syntax of glob.h. */
static char *read_path(const char *text, unsigned how)
{
    char *result = xalloc(2 * strlen(text) + 1), *end = result;
    bool in_parameter = false;

    while (*text) {
        bool escaped = *text == '%';
        char byte = take_byte(&text) ?: '\x01';

        if ((how & LOOSE) && (byte == '/' || byte == '\\')) {
            in_parameter = false;
            if (end == result || end[-1] != '/')
                *end++ = '/';
        } else if ((how & LOOSE) && (in_parameter || byte == ';'))
            in_parameter = true;
        else if (byte == '/' && escaped)
            end = stpcpy(end, "%2f");
        else {
            if ((how & PATTERN) && strchr(escaped ? "*?[\\" : "?[\\", byte))
                *end++ = '\\';
            *end++ = (char)(how & CASELESS ? tolower((unsigned char)byte) : byte);
        }
    }
    if ((how & LOOSE) && end > result && end[-1] == '/')
        end[-1] = '\0';
    return result;
}

static bool is_text(const char *bytes)
{
    uint32_t code;

    for (size_t size, left = strlen(bytes); left; bytes += size, left -= size)
        if (!(size = text_decode(bytes, left, &code)) || code < ' ' || code == 0x7f)
            return false;
    return true;
}

bool url_path_is_plain(const char *path)
{
    AUTO_FREE char *strict = read_path(path, 0), *loose = read_path(path, LOOSE | CASELESS);

    if (*path != '/' || !is_text(strict) || strstr(loose, "%2e") || strstr(loose, "%2f") ||
        strstr(loose, "%5c") || strstr(loose, "%25"))
        return false;
    /* Some servers trim the spaces from ".. " first. */
    for (const char *dot = loose; (dot = strstr(dot, "/.")); dot++)
        if (strchr("/", dot[1 + strspn(dot + 1, ". ")]))
            return false;
    return true;
}

/* Segments are named by the slash before them; the end of the text follows the last. */
static const char *next_segment(const char *slash)
{
    return strchrnul(slash + 1, '/');
}

static bool is_any_depth(const char *slash)
{
    return text_after(slash, "/**") == next_segment(slash);
}

/* As with a star in a name, only the latest `**` is ever tried again. */
static bool segments_match(const char *pattern, const char *path)
{
    const char *after_stars = NULL, *retry = NULL;

    while (*path || *pattern) {
        if (*pattern && is_any_depth(pattern)) {
            after_stars = pattern = next_segment(pattern);
            retry = path;
        } else if (*pattern && *path && glob_matches(pattern + 1, path + 1)) {
            pattern = next_segment(pattern);
            path = next_segment(path);
        } else if (retry && *retry) {
            pattern = after_stars;
            path = retry = next_segment(retry);
        } else
            return false;
    }
    return true;
}

static bool matches(const char *pattern, const char *path, unsigned how)
{
    AUTO_FREE char *wanted = read_path(pattern, how | PATTERN), *given = read_path(path, how);

    return segments_match(wanted, given);
}

bool url_path_surely_matches(const char *pattern, const char *path)
{
    return matches(pattern, path, 0) && matches(pattern, path, LOOSE);
}

bool url_path_may_match(const char *pattern, const char *path)
{
    return matches(pattern, path, CASELESS) || matches(pattern, path, LOOSE | CASELESS);
}
