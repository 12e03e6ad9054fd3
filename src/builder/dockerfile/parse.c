#include "builder/dockerfile/parse.h"

#include "builder/dockerfile/words.h"
#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/json.h"
#include "lib/base/text.h"

#include <ctype.h>

#define BLANKS " \t"
#define KEYWORD_NAME(name) #name,

struct lines {
    const char *at;
    size_t number; /* of the line that was read last */
};

/* A new string without the line's ending, or NULL at the end of the file. */
static char *next_line(struct lines *lines)
{
    const char *start = lines->at, *end = strchrnul(start, '\n');

    if (!*start)
        return NULL;
    lines->at = end + (*end == '\n');
    lines->number++;
    return xstrndup(start, (size_t)(end - start) - (end > start && end[-1] == '\r'));
}

static size_t trimmed_length(const char *text)
{
    size_t length = strlen(text);

    while (length && isblank((unsigned char)text[length - 1]))
        length--;
    return length;
}

/* Directives look like comments, and end at the first line that is not one. */
static int read_directives(struct lines lines, char *escape)
{
    for (;;) {
        AUTO_FREE char *line = next_line(&lines);
        char name[sizeof "escape"], value[sizeof "\\x"];

        if (!line || sscanf(line, " # %6[A-Za-z] = %2s", name, value) != 2)
            return 0;
        if (strcasecmp(name, "escape") != 0)
            continue;
        if (!text_is(value, "\\") && !text_is(value, "`"))
            return fail("the escape character must be \\ or `");
        *escape = *value;
    }
}

/* Joins continued lines, and skips comments among them. Returns NULL at the end of the file. */
static char *next_source(struct lines *lines, char escape, size_t *first)
{
    AUTO_BUFFER struct buffer source = {0};

    for (bool goes_on = true; goes_on;) {
        AUTO_FREE char *line = next_line(lines);

        if (!line)
            break;
        if (strchr("#", line[strspn(line, BLANKS)]))
            continue;

        const char *start = buffer_length(&source) ? line : line + strspn(line, BLANKS);
        size_t length = trimmed_length(start);
        if (!buffer_length(&source))
            *first = lines->number;
        goes_on = start[length - 1] == escape && (length < 2 || start[length - 2] != escape);
        buffer_add(&source, start, length - goes_on);
    }
    return buffer_length(&source) ? xstrndup(source.data, buffer_length(&source)) : NULL;
}

static int find_keyword(const char *word, enum keyword *keyword)
{
    static const char *const names[] = {KEYWORDS(KEYWORD_NAME)};

    for (*keyword = 0; *keyword < KEYWORD_COUNT; ++*keyword)
        if (strcasecmp(word, names[*keyword]) == 0)
            return 0;
    return fail("this is not an instruction; if it continues the line before, end that with a \\");
}

static void read_list(struct instruction *instruction)
{
    json_auto_t *list = json_loads(instruction->text, 0, NULL);

    instruction->is_list = json_is_array(list);
    for (size_t i = 0; i < json_array_size(list); i++)
        instruction->is_list &= json_is_string(json_array_get(list, i));
    for (size_t i = 0; instruction->is_list && i < json_array_size(list); i++)
        strv_add(&instruction->words, json_string_value(json_array_get(list, i)));
}

static int read_parts(struct instruction *instruction, char escape)
{
    AUTO_STRV struct strv words = {0};
    const char *at = instruction->source;
    size_t i = 0;

    words_split(at, escape, &words);
    do {
        if (i)
            strv_add(&instruction->flags, words.items[i] + strlen("--"));
        at += strlen(words.items[i]);
        at += strspn(at, BLANKS);
    } while (++i < words.count && text_after(words.items[i], "--"));
    instruction->text = at;
    if (find_keyword(*words.items, &instruction->keyword) < 0)
        return -1;
    if (!*at)
        return fail("%s has no arguments", *words.items);
    read_list(instruction);
    if (!instruction->is_list)
        words_split(at, escape, &instruction->words);
    return 0;
}

static int read_heredoc(struct lines *lines, bool drops_tabs, struct heredoc *heredoc)
{
    AUTO_BUFFER struct buffer text = {0};

    for (;;) {
        AUTO_FREE char *line = next_line(lines);

        if (!line)
            return fail("its heredoc never ends; add a line that has only %.64s", heredoc->name);

        const char *start = drops_tabs ? line + strspn(line, "\t") : line;
        if (text_is(start, heredoc->name))
            break;
        buffer_add_text(&text, start, "\n");
    }
    heredoc->text = xstrndup(buffer_span(&text).data, buffer_length(&text));
    return 0;
}

/* Reads the heredoc that `word` opens, if it opens one. Its name may be the `next` word. */
static int add_heredoc(struct lines *lines, const char *word, const char *next,
                       struct instruction *instruction)
{
    const char *rest = text_after(word + strspn(word, "0123456789"), "<<");
    bool drops_tabs = rest && *rest == '-';
    const char *name = !rest ? NULL : rest[drops_tabs] ? rest + drops_tabs : next;

    /* A digit is more likely to be the right side of a shift, as in $((1 << 20)). */
    if (!name || strchr(name, '<') || (name == next && !strchr("'\"_", *name) && !isalpha(*name)))
        return 0;
    if (instruction->heredocs.count == HEREDOCS_MAX)
        return fail("it has more than %d heredocs", HEREDOCS_MAX);
    instruction->heredocs.items =
        xgrow(instruction->heredocs.items, instruction->heredocs.count, sizeof(struct heredoc));

    struct heredoc *heredoc = &instruction->heredocs.items[instruction->heredocs.count++];
    AUTO_STRV struct strv parts = {0};
    strv_split(&parts, name, "'\"\\");
    *heredoc = (struct heredoc){name == next ? xformat("%s %s", word, next) : xstrdup(word),
                                strv_join(&parts, ""), .is_quoted = strpbrk(name, "'\"\\")};
    return read_heredoc(lines, drops_tabs, heredoc);
}

static int read_heredocs(struct lines *lines, struct instruction *instruction)
{
    enum keyword keyword = instruction->keyword;
    char **words = instruction->words.items;

    if (instruction->is_list)
        return 0;
    if (keyword == KEYWORD_ONBUILD && find_keyword(*words, &keyword) < 0)
        return -1;
    if (keyword != KEYWORD_RUN && keyword != KEYWORD_COPY && keyword != KEYWORD_ADD)
        return 0;
    for (; *words; words++)
        if (add_heredoc(lines, words[0], words[1], instruction) < 0)
            return -1;
    return 0;
}

int dockerfile_parse(const char *name, const char *text, size_t length, struct dockerfile *file)
{
    struct lines lines = {text_after(text, "\xEF\xBB\xBF") ?: text};
    size_t first = 0;

    *file = (struct dockerfile){'\\'};
    if (strlen(text) != length)
        return fail("%s has NUL bytes; save it as UTF-8", name);
    if (strchr(text, '\r') && !strchr(text, '\n'))
        return fail("%s has only carriage returns between its lines; save it with newlines", name);
    if (read_directives(lines, &file->escape) < 0)
        return fail_context("%s", name);
    for (char *source; (source = next_source(&lines, file->escape, &first));) {
        file->items = xgrow(file->items, file->count, sizeof *file->items);

        struct instruction *instruction = &file->items[file->count++];
        *instruction = (struct instruction){.line = first, .source = source};
        source[trimmed_length(source)] = '\0';
        if (file->count > INSTRUCTIONS_MAX)
            return fail("%s has more than %d instructions", name, INSTRUCTIONS_MAX);
        if (read_parts(instruction, file->escape) < 0 || read_heredocs(&lines, instruction) < 0)
            return fail_context("%s:%zu", name, first);
    }
    return 0;
}

void dockerfile_free(struct dockerfile *file)
{
    FOREACH (instruction, file) {
        FOREACH (heredoc, &instruction->heredocs) {
            free(heredoc->word);
            free(heredoc->name);
            free(heredoc->text);
        }
        free(instruction->heredocs.items);
        free(instruction->source);
        strv_free(&instruction->flags);
        strv_free(&instruction->words);
    }
    free(file->items);
    *file = (struct dockerfile){0};
}

char *instruction_text(const struct instruction *instruction, const char *start)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_add_text(&text, start);
    FOREACH (heredoc, &instruction->heredocs)
        buffer_add_text(&text, "\n", heredoc->text, heredoc->name);
    return xstrndup(text.data, buffer_length(&text));
}
