#include "builder/dockerfile/words.h"

#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <fnmatch.h>

enum { MATCHED_MAX = 512 }; /* bytes of a value or a pattern, since each part is tried in turn */

void words_split(const char *text, char escape, struct strv *words)
{
    while (*(text += strspn(text, " \t"))) {
        const char *start = text;

        for (char quote = 0; *text && (quote || !isblank((unsigned char)*text)); text++)
            if (*text == escape && quote != '\'')
                text += text[1] != '\0';
            else if (*text == quote)
                quote = 0;
            else if (!quote && strchr("'\"", *text))
                quote = *text;
        strv_take(words, xstrndup(start, (size_t)(text - start)));
    }
}

struct expansion {
    const struct scope *scope;
    const char *at;
    bool has_quotes;
    int depth;
};

static int add_until(struct expansion *expansion, const char *ends, struct buffer *out);

/* What comes before one of `ends`, or before the end of the text if there are none. */
static char *read_until(struct expansion *expansion, const char *ends)
{
    AUTO_BUFFER struct buffer out = {0};

    if (add_until(expansion, ends, &out) < 0)
        return NULL;
    return xstrndup(buffer_span(&out).data, buffer_length(&out));
}

static bool part_matches(const char *pattern, const char *start, size_t length)
{
    AUTO_FREE char *part = xstrndup(start, length);

    return fnmatch(pattern, part, 0) == 0;
}

/* For # and %, and for their doubled forms, which remove the longest match. */
static void add_trimmed(const char *value, const char *pattern, bool is_end, bool is_longest,
                        struct buffer *out)
{
    size_t length = strlen(value), removed = 0;

    for (size_t i = 0; i <= length; i++) {
        size_t size = is_longest ? length - i : i;

        if (part_matches(pattern, is_end ? value + length - size : value, size)) {
            removed = size;
            break;
        }
    }
    buffer_add(out, is_end ? value : value + removed, length - removed);
}

static void add_replaced(const char *value, const char *pattern, const char *replacement,
                         bool is_every, struct buffer *out)
{
    AUTO_FREE char *start = xformat("%s*", pattern);

    for (bool goes_on = true; *value && goes_on && buffer_length(out) <= EXPANSION_MAX;) {
        size_t size = fnmatch(start, value, 0) == 0 ? strlen(value) : 0;

        while (size && !part_matches(pattern, value, size))
            size--;
        buffer_add(out, size ? replacement : value, size ? strlen(replacement) : 1);
        value += size ?: 1;
        goes_on = is_every || !size;
    }
    buffer_add_text(out, value);
}

/* ${NAME#PATTERN}, ${NAME%PATTERN} and ${NAME/PATTERN/TEXT}, from their operator on. */
static int add_matched(struct expansion *expansion, const char *value, struct buffer *out)
{
    char sign = *expansion->at++;
    bool is_doubled = *expansion->at == sign;

    expansion->at += is_doubled;

    AUTO_FREE char *pattern = read_until(expansion, sign == '/' ? "/}" : "}");
    if (!pattern)
        return -1;
    expansion->at += *expansion->at == '/';

    AUTO_FREE char *replacement = read_until(expansion, "}");
    if (!replacement)
        return -1;
    if (strlen(value) > MATCHED_MAX || strlen(pattern) > MATCHED_MAX)
        return fail("a pattern, and the value that it is matched with, can have at most %d bytes",
                    MATCHED_MAX);
    if (sign == '/')
        add_replaced(value, pattern, replacement, is_doubled, out);
    else
        add_trimmed(value, pattern, sign == '%', is_doubled, out);
    return 0;
}

/* ${NAME-TEXT}, ${NAME+TEXT} and ${NAME?TEXT}. After a colon, an empty value counts as none. */
static int add_chosen(struct expansion *expansion, const char *name, const char *value,
                      struct buffer *out)
{
    bool has_colon = *expansion->at == ':', is_set = value && (*value || !has_colon);
    char sign = expansion->at[has_colon];

    if (!sign || !strchr("-+?", sign))
        return fail("${%.64s%.2s is not a form of variable that a Dockerfile can have", name,
                    expansion->at);
    expansion->at += has_colon + 1;

    AUTO_FREE char *text = read_until(expansion, "}");
    if (!text)
        return -1;
    if (sign == '?' && !is_set)
        return fail("%.64s has no value%s%.200s", name, *text ? ": " : "", text);
    buffer_add_text(out, sign == '+' ? (is_set ? text : "") : is_set ? value : text);
    return 0;
}

static int add_variable(struct expansion *expansion, struct buffer *out)
{
    bool is_braced = *++expansion->at == '{';
    const char *start = expansion->at += is_braced;

    while (isalnum((unsigned char)*expansion->at) || *expansion->at == '_')
        expansion->at++;

    AUTO_FREE char *name = xstrndup(start, (size_t)(expansion->at - start));
    const char *value = strv_get(expansion->scope->variables, name);
    if (!is_braced) {
        buffer_add_text(out, *name ? value ?: "" : "$");
        return 0;
    }
    if (!*name || !*expansion->at)
        return fail("a ${ needs the name of a variable, and then a }");
    if (++expansion->depth > EXPANSION_DEPTH_MAX)
        return fail("variables are nested more than %d deep", EXPANSION_DEPTH_MAX);
    if (*expansion->at == '}')
        buffer_add_text(out, value ?: "");
    else if ((strchr("#%/", *expansion->at) ? add_matched(expansion, value ?: "", out)
                                            : add_chosen(expansion, name, value, out)) < 0)
        return -1;
    expansion->depth--;
    expansion->at++;
    return 0;
}

/* Between double quotes and in a document, the escape stays unless what follows is special. */
static int add_next(struct expansion *expansion, bool is_quoted, struct buffer *out)
{
    const char *at = expansion->at;
    char escape = expansion->scope->escape;

    if (buffer_length(out) > EXPANSION_MAX)
        return fail("its variables make it longer than %s", text_size(EXPANSION_MAX).text);
    if (*at == '$')
        return add_variable(expansion, out);
    if (*at == escape && at[1])
        at += !is_quoted || at[1] == '$' || at[1] == escape ||
              (at[1] == '"' && expansion->has_quotes);
    buffer_add(out, at, 1);
    expansion->at = at + 1;
    return 0;
}

static int add_quoted(struct expansion *expansion, struct buffer *out)
{
    char quote = *expansion->at++;

    while (*expansion->at != quote) {
        if (!*expansion->at)
            return fail("a %c is not closed", quote);
        if (quote == '\'')
            buffer_add(out, expansion->at++, 1);
        else if (add_next(expansion, true, out) < 0)
            return -1;
    }
    expansion->at++;
    return 0;
}

static int add_until(struct expansion *expansion, const char *ends, struct buffer *out)
{
    while (!strchr(ends, *expansion->at))
        if ((expansion->has_quotes && strchr("'\"", *expansion->at)
                 ? add_quoted(expansion, out)
                 : add_next(expansion, !expansion->has_quotes, out)) < 0)
            return -1;
    return *ends && !*expansion->at ? fail("a ${ is not closed") : 0;
}

char *word_expand(const struct scope *scope, const char *word)
{
    return read_until(&(struct expansion){scope, word, .has_quotes = true}, "");
}

char *document_expand(const struct scope *scope, const char *text)
{
    return read_until(&(struct expansion){scope, text}, "");
}
