#include "record/redact.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "policy/types.h"

#include <ctype.h>
#include <sys/param.h>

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

/* Passwords */

#define NAME_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.%-"
#define QUOTES "'\"\\"

static bool is_password_name(const char *name, size_t length)
{
    static const char *const endings[] = {"password", "passwd", "passphrase", "pass"};

    for (size_t i = 0, size; i < COUNT(endings); i++)
        if (length >= (size = strlen(endings[i])) &&
            strncasecmp(name + length - size, endings[i], size) == 0)
            return size > strlen("pass") || size == length ||
                   !isalpha((unsigned char)name[length - size - 1]);
    return false;
}

static const char *after_user(const char *login)
{
    while (!ends_word(login) && !strchr(":/", *login))
        login++;
    return *login == ':' ? login + 1 : NULL;
}

/* Where a password starts in the value of an option, or NULL. `docker -u 0:0` has none. */
static const char *password_of_option(const char *option, size_t length, const char *value)
{
    static const char *const logins[] = {"-u", "-U", "--user", "--proxy-user"};
    const char *password;

    if (length > 2 && text_after(option, "--") && is_password_name(option, length))
        return *value == '-' ? NULL : value;
    for (size_t i = 0; i < COUNT(logins); i++)
        if (length == strlen(logins[i]) && text_after(option, logins[i]) &&
            value[strspn(value, "0123456789")] != ':' && (password = after_user(value)))
            return password;
    return NULL;
}

/* The same for what follows the name at `text`. That may be a field, an option or a scheme. */
static const char *password_after_name(const char *text)
{
    size_t length = strspn(text, NAME_BYTES), quotes = length ? strspn(text + length, QUOTES) : 0;
    const char *rest = text + length, *value = rest + quotes;

    if (!length)
        return NULL;
    if (text_after(rest, "://")) {
        value = after_user(rest + strlen("://"));
        return value && value[strcspn(value, "@/ '\"")] == '@' ? value : NULL;
    }
    if (length > 2 && text_after(text, "-u"))
        return password_of_option(text, 2, text + 2);
    if (!*value || !strchr(quotes ? ":" : "= ", *value))
        return NULL;
    value += 1 + (*value == '=' ? 0 : strspn(value + 1, " "));
    value += strspn(value, QUOTES);
    return *rest != ' ' && is_password_name(text, length) ? value
                                                          : password_of_option(text, length, value);
}

static bool is_variable(const char *text)
{
    const char *end = text + strspn(text, "${}ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");

    return *text == '$' && !isdigit((unsigned char)text[1]) &&
           (ends_word(end) || strchr("&@", *end));
}

/* It ends before a form's next field, and before the host of a URL. */
static const char *put_password(FILE *out, const struct redactor *redactor, const char *text,
                                bool is_in_url)
{
    const char *end = word_end(redactor, text);

    if (is_variable(text) || text_after(text, PLACEHOLDER_PREFIX) || value_at(redactor, text))
        return text;
    if (is_in_url)
        end = memrchr(text, '@', MIN(strcspn(text, "/"), (size_t)(end - text))) ?: end;
    for (const char *at = text; !is_in_url && at < end; at++)
        if (*at == '&' && at[1 + strspn(at + 1, NAME_BYTES "[]")] == '=')
            end = at;
    if (end > text)
        fputs(REDACTED, out);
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
    if (*text != '?' || likeness == LIKE_NOTHING)
        return false;
    return likeness == LIKE_URL || text[1 + strspn(text + 1, NAME_BYTES)] == '=';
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
    return redact_argument(redactor, NULL, word);
}

char *redact_argument(const struct redactor *redactor, const char *before, const char *word)
{
    const char *password = before ? password_of_option(before, strlen(before), word) : NULL;
    char *result;
    size_t size;
    FILE *out = allocated(open_memstream(&result, &size));
    enum likeness likeness = LIKE_NOTHING;

    for (const char *at = word; *at;) {
        const struct variable *variable = value_at(redactor, at);

        if (before && (!password || password < at) && (at == word || !strchr(NAME_BYTES, at[-1])))
            password = password_after_name(at);
        if (at == password) {
            at = put_password(out, redactor, take(&password), likeness == LIKE_URL);
        } else if (variable) {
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
