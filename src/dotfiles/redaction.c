#include "dotfiles/redaction.h"

#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/text.h"
#include "policy/types.h"

#include <ctype.h>

#define NAME LETTERS DIGITS "_"
#define VALUE_END " \t\r\n\"'`,;&<>()\\"

enum { VALUE_MIN = 6, TOKEN_MIN = 12, KEY_MAX = 128 };

static bool is_in_word(char character)
{
    return isalnum((uint8_t)character) || character == '_' || character == '-' ||
           character == '+' || character == '.';
}

static const char *after_scheme(const char *text)
{
    return text_after(text, "Bearer ") ?: text_after(text, "Basic ") ?: text_after(text, "token ") ?: text;
}

bool redaction_is_indirect(const char *value)
{
    value = after_scheme(value);

    const char *braced = text_after(value, "${") ?: text_after(value, "{env:");
    const char *name = braced ?: text_after(value, "$") ?: text_after(value, PLACEHOLDER_PREFIX);
    return name && text_is(name + strspn(name, NAME), braced ? "}" : "");
}

static bool is_credential(enum key_kind key, const char *value, size_t length,
                          enum suspicion suspicion)
{
    if (strchr("${", *value) || text_after(value, PLACEHOLDER_PREFIX) ||
        !is_secret_value(key, value, length))
        return false;
    if (suspicion == SUSPECT_ANYTHING)
        return length >= VALUE_MIN;

    AUTO_FREE char *word = xstrndup(value, length);
    return length >= TOKEN_MIN && !word[strspn(word, NAME "-+./=")] && strpbrk(word, DIGITS) &&
           strpbrk(word, LETTERS);
}

/* Where the value starts if `word` is its key, as in `KEY=`, `"key": "` and `--key `; or NULL. */
static const char *value_after(const char *word, size_t length)
{
    const char *at = word + length + strspn(word + length, "\"' \t");

    if (*at == '=' || *at == ':')
        return after_scheme(at + 1 + strspn(at + 1, "\"' \t"));
    return at > word + length && (*word == '-' || *word == 'B') && *at != '-' &&
                   (text_after(word, "--") || text_after(word, "Bearer "))
               ? at
               : NULL;
}

/* The password of a URL that has "://" at `at`. */
static struct span find_password(const char *at, enum suspicion suspicion)
{
    const char *user = at + strlen("://"), *end = user + strcspn(user, "/ \t\r\n\"'");
    const char *sign = memrchr(user, '@', (size_t)(end - user));
    const char *colon = sign ? memchr(user, ':', (size_t)(sign - user)) : NULL;
    AUTO_FREE char *password = colon ? xstrndup(colon + 1, (size_t)(sign - colon - 1)) : NULL;

    if (!password || redaction_is_indirect(password) ||
        (suspicion != SUSPECT_ANYTHING && is_ordinary_word(password)))
        return (struct span){0};
    return (struct span){(char *)colon + 1, strlen(password)};
}

/* Few words are keys with a value long enough to matter, and key_kind_of is slow. */
static enum key_kind kind_before(const char *value, const char *word, size_t length,
                                 enum suspicion suspicion)
{
    if (!value || (suspicion != SUSPECT_ANYTHING && strcspn(value, " \n") < TOKEN_MIN))
        return KEY_NEUTRAL;
    return text_after(word, "Bearer ") ? KEY_SECRET : key_kind_of(word, length);
}

/* The credential that `word` is, or that it introduces. */
static struct span find_credential(const char *word, size_t length, enum key_kind *last,
                                   enum suspicion suspicion)
{
    enum key_kind before = *last;
    const char *value = length <= KEY_MAX ? value_after(word, length) : NULL;

    *last = kind_before(value, word, length, suspicion);
    if ((!value && length < TOKEN_MIN) || text_after(word, PLACEHOLDER_PREFIX))
        return (struct span){0};
    if (is_known_token(word, length) ||
        (suspicion == SUSPECT_ANYTHING && before != KEY_PUBLIC && looks_random(word, length)))
        return (struct span){(char *)word, length};
    if (text_after(word + length, "://"))
        return find_password(word + length, suspicion);

    size_t size = *last >= KEY_SECRET ? strcspn(value, VALUE_END) : 0;
    return (struct span){(char *)value,
                         size && is_credential(*last, value, size, suspicion) ? size : 0};
}

static char *replace_all(char *taken, const char *value, const char *replacement)
{
    AUTO_FREE char *text = taken;
    AUTO_BUFFER struct buffer out = {0};
    const char *rest = text;

    for (const char *found; (found = strstr(rest, value)); rest = found + strlen(value)) {
        buffer_add(&out, rest, (size_t)(found - rest));
        buffer_add_text(&out, replacement);
    }
    return rest == text ? take(&text)
                        : xformat("%.*s%s", (int)buffer_length(&out), buffer_span(&out).data, rest);
}

char *redaction_replace(const char *text, enum suspicion suspicion,
                        const struct known_secrets *brokered, const char *replacement)
{
    AUTO_FREE char *known = xstrdup(text);
    AUTO_BUFFER struct buffer out = {0};
    enum key_kind last = KEY_NEUTRAL;

    FOREACH (each, brokered)
        if (!is_ordinary_word(each->value) || text_is(known, each->value))
            known = replace_all(known, each->value, each->placeholder ?: replacement);

    const char *copied = known;
    for (const char *at = known; suspicion && *at;) {
        size_t length = 0;

        while (is_in_word(at[length]))
            length++;
        if (!length) {
            at++;
            continue;
        }

        struct span found = find_credential(at, length, &last, suspicion);

        at += length;
        if (!found.length)
            continue;
        buffer_add(&out, copied, (size_t)(found.data - copied));
        buffer_add_text(&out, replacement);
        at = copied = found.data + found.length;
    }
    return xformat("%.*s%s", (int)buffer_length(&out), buffer_span(&out).data, copied);
}
