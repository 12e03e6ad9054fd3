/* The reader accepts a little more than TOML does, such as a table that is opened twice. */
#include "dotfiles/toml.h"

#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "policy/types.h"

#include <math.h>

#define BARE_KEY LETTERS DIGITS "_-"

enum { TOML_DEPTH_MAX = 64 };

/* Each function that reads takes the position in the text, and moves it on. */

static bool skip(const char **at, const char *word)
{
    *at += strspn(*at, " \t");

    const char *rest = text_after(*at, word);
    *at = rest ?: *at;
    return rest;
}

static void skip_lines(const char **at)
{
    while (*(*at += strspn(*at, " \t\r\n")) == '#')
        *at = strchrnul(*at, '\n');
}

/* JSON has the same escapes, apart from those that are handled here. */
static bool add_escape(const char **at, struct buffer *json)
{
    size_t digits = **at == 'U' ? 8 : **at == 'x' ? 2 : 0;
    AUTO_FREE char *hex = xstrndup(*at + !!**at, digits), *escape = NULL;
    unsigned long code = **at == 'e' ? '\033' : strtoul(hex, NULL, 16);

    if (!**at || strspn(hex, DIGITS "abcdefABCDEF") < digits)
        return false;
    if (!digits && !code)
        escape = xformat("\\%c", **at);
    else if (code < 0x10000)
        escape = xformat("\\u%04lx", code);
    else
        escape = xformat("\\u%04lx\\u%04lx", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
    buffer_add_text(json, escape);
    *at += 1 + digits;
    return true;
}

static void add_character(struct buffer *json, char character)
{
    char escape[sizeof "\\u0000"];

    snprintf(escape, sizeof escape,
             (uint8_t)character < ' ' || strchr("\"\\", character) ? "\\u%04x" : "%c",
             (uint8_t)character);
    buffer_add_text(json, escape);
}

static json_t *read_string(const char **at)
{
    AUTO_BUFFER struct buffer json = {0};
    const char quote[] = {**at, '\0'};
    size_t quotes = strspn(*at, quote) >= 3 ? 3 : 1;

    *at += quotes;
    if (quotes == 3)
        *at = text_after(*at, "\n") ?: text_after(*at, "\r\n") ?: *at;
    buffer_add_text(&json, "\"");
    while (quotes == 3
               ? !(**at == *quote && (*at)[1] == *quote && (*at)[2] == *quote && (*at)[3] != *quote)
               : **at != *quote) {
        if (!**at || (quotes == 1 && **at == '\n'))
            return NULL;

        char character = *(*at)++;
        if (character != '\\' || *quote == '\'')
            add_character(&json, character);
        else if (quotes == 3 && strspn(*at, " \t\r\n"))
            *at += strspn(*at, " \t\r\n");
        else if (!add_escape(at, &json))
            return NULL;
    }
    *at += quotes;
    buffer_add_text(&json, "\"");
    return json_loadb(buffer_span(&json).data, buffer_length(&json), JSON_DECODE_ANY, NULL);
}

static json_t *read_word(const char **at)
{
    size_t length = strspn(*at, BARE_KEY "+.:"), kept = 0;
    AUTO_FREE char *word = xstrndup(*at, length);
    char *end;

    *at += length;
    if (text_is(word, "true") || text_is(word, "false"))
        return json_boolean(*word == 't');
    if (strchr(word, ':') || (strspn(word, DIGITS) == 4 && word[4] == '-'))
        return json_string(word);
    for (size_t i = 0; i <= length; i++)
        if (word[i] != '_')
            word[kept++] = word[i];

    int base = text_after(word, "0x")   ? 16
               : text_after(word, "0o") ? 8
               : text_after(word, "0b") ? 2
                                        : 10;
    json_int_t whole = strtoll(word + (base == 10 ? 0 : 2), &end, base);
    if (*word && !*end)
        return json_integer(whole);

    double number = strtod(word, &end);
    return *word && !*end && isfinite(number) ? json_real(number) : NULL;
}

/* The table `name` in `outer`, which is made if need be; of a list of tables, the last. */
static json_t *inner_table(json_t *outer, const char *name)
{
    if (!json_object_get(outer, name))
        json_object_set_new(outer, name, json_object());

    json_t *inner = json_object_get(outer, name);
    inner = json_is_array(inner) ? json_array_get(inner, json_array_size(inner) - 1) : inner;
    return json_is_object(inner) ? inner : NULL;
}

/* Reads a dotted key. Returns its last name, and moves `table` and `depth` to what holds that. */
static char *read_key(const char **at, json_t **table, int *depth)
{
    for (; *table && ++*depth <= TOML_DEPTH_MAX;) {
        skip(at, "");

        size_t length = strspn(*at, BARE_KEY);
        json_auto_t *name = length                        ? json_stringn(*at, length)
                            : **at == '"' || **at == '\'' ? read_string(at)
                                                          : NULL;
        if (!name)
            break;
        *at += length;
        if (!skip(at, "."))
            return xstrdup(json_string_value(name));
        *table = inner_table(*table, json_string_value(name));
    }
    return NULL;
}

static json_t *read_value(const char **at, int depth);

static bool read_member(const char **at, json_t *table, int depth)
{
    AUTO_FREE char *name = read_key(at, &table, &depth);

    return name && skip(at, "=") && !json_object_get(table, name) &&
           json_object_set_new(table, name, read_value(at, depth)) == 0;
}

static json_t *read_value(const char **at, int depth)
{
    const char *closer = skip(at, "[") ? "]" : skip(at, "{") ? "}" : NULL;

    if (!closer)
        return **at == '"' || **at == '\'' ? read_string(at) : read_word(at);

    json_auto_t *value = *closer == ']' ? json_array() : json_object();
    for (skip_lines(at); !skip(at, closer); skip_lines(at)) {
        if (depth > TOML_DEPTH_MAX ||
            !(json_is_array(value) ? json_array_append_new(value, read_value(at, depth + 1)) == 0
                                   : read_member(at, value, depth)))
            return NULL;
        skip_lines(at);
        if (!skip(at, ",") && **at != *closer)
            return NULL;
    }
    return json_incref(value);
}

/* After the first bracket of [a.b] or [[a.b]]. Returns the table that the next lines fill. */
static json_t *read_header(const char **at, json_t *table)
{
    bool is_list = skip(at, "[");
    AUTO_FREE char *name = read_key(at, &table, &(int){0});

    if (!name || !skip(at, is_list ? "]]" : "]"))
        return NULL;
    if (is_list && !json_object_get(table, name))
        json_object_set_new(table, name, json_array());
    if (is_list && json_array_append_new(json_object_get(table, name), json_object()) < 0)
        return NULL;
    return inner_table(table, name);
}

json_t *toml_read(const char *text)
{
    json_auto_t *document = allocated(json_object());
    json_t *table = document;
    const char *at = text;
    size_t line = 1;

    for (skip_lines(&at); *at; skip_lines(&at)) {
        bool is_read = skip(&at, "[") ? (table = read_header(&at, document)) != NULL
                                      : read_member(&at, table, 0);

        skip(&at, "");
        if (is_read && strchr("#\r\n", *at))
            continue;
        for (; text < at; text++)
            line += *text == '\n';
        (void)fail("line %zu cannot be read as TOML", line);
        return NULL;
    }
    return json_incref(document);
}

static void write_value(struct buffer *out, json_t *value);

static void write_members(struct buffer *out, json_t *table, const char *separator)
{
    const char *name, *before = "";
    json_t *value;

    json_object_foreach (table, name, value) {
        json_auto_t *quoted = json_string(name);

        buffer_add_text(out, before);
        if (*name && !name[strspn(name, BARE_KEY)])
            buffer_add_text(out, name);
        else
            write_value(out, quoted);
        buffer_add_text(out, " = ");
        write_value(out, value);
        before = separator;
    }
}

static void write_value(struct buffer *out, json_t *value)
{
    if (json_is_object(value)) {
        buffer_add_text(out, "{");
        write_members(out, value, ", ");
        buffer_add_text(out, "}");
    } else if (json_is_array(value)) {
        buffer_add_text(out, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            buffer_add_text(out, i ? ", " : "");
            write_value(out, json_array_get(value, i));
        }
        buffer_add_text(out, "]");
    } else {
        AUTO_FREE char *text = allocated(json_dumps(value, JSON_ENCODE_ANY));

        buffer_add_text(out, text);
    }
}

char *toml_write(json_t *document)
{
    AUTO_BUFFER struct buffer out = {0};

    write_members(&out, document, "\n");
    buffer_add_text(&out, "\n");
    return xstrndup(buffer_span(&out).data, buffer_length(&out));
}
