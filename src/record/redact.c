#include "record/redact.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

/* A shorter value, like "1" or "true", turns up by chance, and commands would be unreadable. */
enum { DISTINCT_LENGTH = 8 };

struct variable {
    char *name, *value;
    size_t length; /* of the value */
};

void redactor_add(struct redactor *redactor, const char *name, const char *value)
{
    redactor->variables = xgrow(redactor->variables, redactor->count, sizeof(struct variable));
    redactor->variables[redactor->count++] =
        (struct variable){xstrdup(name), xstrdup(value), strlen(value)};
}

void redactor_free(struct redactor *redactor)
{
    for (size_t i = 0; i < redactor->count; i++) {
        free(redactor->variables[i].name);
        free(redactor->variables[i].value);
    }
    free(redactor->variables);
    *redactor = (struct redactor){0};
}

/* The variable with the longest distinct value that `text` starts with, or NULL. */
static const struct variable *value_at(const struct redactor *redactor, const char *text)
{
    const struct variable *found = NULL;

    for (size_t i = 0; i < redactor->count; i++) {
        const struct variable *variable = &redactor->variables[i];

        if (*variable->value == *text &&
            variable->length >= (found ? found->length + 1 : DISTINCT_LENGTH) &&
            strncmp(text, variable->value, variable->length) == 0)
            found = variable;
    }
    return found;
}

/* The variable whose NAME= starts `text`, or NULL. */
static const struct variable *assignment_at(const struct redactor *redactor, const char *text)
{
    for (size_t i = 0; i < redactor->count; i++) {
        const char *rest = text_after(text, redactor->variables[i].name);

        if (rest && *rest == '=')
            return &redactor->variables[i];
    }
    return NULL;
}

/* Whether a shell word ends at `text`. A single & joins the parts of a query, and so does not. */
static bool ends_word(const char *text)
{
    return (unsigned char)*text <= ' ' || strchr("'\"`;|<>()", *text) || text_after(text, "&&") ||
           text_after(text, "$(");
}

/* A known value is stepped over whole, so that a space in it cannot leave its tail in view. */
static const char *word_end(const struct redactor *redactor, const char *text)
{
    while (!ends_word(text)) {
        const struct variable *variable = value_at(redactor, text);

        text += variable ? variable->length : 1;
    }
    return text;
}

/* These two write the redacted form of what starts at `text`, and return what follows it. */
static const char *put_assignment(FILE *out, const struct redactor *redactor,
                                  const struct variable *variable, const char *text)
{
    const char *value = text + strlen(variable->name) + 1;

    if ((*value == '"' || *value == '\'') && !text_after(value, variable->value))
        value++;
    fwrite(text, 1, (size_t)(value - text), out);

    const char *rest = text_after(value, variable->value);
    const char *end = word_end(redactor, rest && !value_at(redactor, value) ? rest : value);
    if (rest && end <= rest) {
        fprintf(out, "${%s}", variable->name);
        return rest;
    }
    if (end > value)
        fputs(REDACTED, out);
    return end;
}

static const char *put_query(FILE *out, const struct redactor *redactor, const char *text)
{
    const char *end = word_end(redactor, text + 1);

    fputs(end > text + 1 ? "?" REDACTED : "?", out);
    return end;
}

/* How much the current word looks like a URL so far. */
enum likeness { LIKE_NOTHING, LIKE_ADDRESS, LIKE_URL };

static enum likeness likeness_after(enum likeness before, const char *text)
{
    if (ends_word(text))
        return LIKE_NOTHING;
    if (before == LIKE_URL || text_after(text, "://"))
        return LIKE_URL;
    return *text == '.' || *text == '/' ? LIKE_ADDRESS : before;
}

/* Without a scheme, only ?NAME= tells example.com/a?key=1 from the pattern src/a?.c. */
static bool starts_query(enum likeness likeness, const char *text)
{
    static const char name_bytes[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.%-";

    if (*text != '?' || likeness == LIKE_NOTHING)
        return false;
    return likeness == LIKE_URL || text[1 + strspn(text + 1, name_bytes)] == '=';
}

bool redactor_may_change(const struct redactor *redactor, const char *word)
{
    size_t length = strlen(word);
    bool may_assign = memchr(word, '=', length);

    for (size_t i = 0; i < redactor->count; i++) {
        const struct variable *variable = &redactor->variables[i];

        if ((variable->length >= DISTINCT_LENGTH && variable->length <= length &&
             strstr(word, variable->value)) ||
            (may_assign && strstr(word, variable->name)))
            return true;
    }
    return memchr(word, '?', length);
}

char *redact(const struct redactor *redactor, const char *word)
{
    char *result;
    size_t size;
    FILE *out = allocated(open_memstream(&result, &size));
    enum likeness likeness = LIKE_NOTHING;

    for (const char *at = word; *at;) {
        const struct variable *variable = value_at(redactor, at);

        if (variable) {
            fprintf(out, "${%s}", variable->name);
            likeness = strstr(variable->value, "://") ? LIKE_URL : likeness ?: LIKE_ADDRESS;
            at += variable->length;
        } else if ((at == word || ends_word(at - 1)) && (variable = assignment_at(redactor, at)))
            at = put_assignment(out, redactor, variable, at);
        else if (starts_query(likeness, at))
            at = put_query(out, redactor, at);
        else {
            likeness = likeness_after(likeness, at);
            fputc(*at++, out);
        }
    }
    return allocated(fclose(out) == 0 ? result : NULL);
}
