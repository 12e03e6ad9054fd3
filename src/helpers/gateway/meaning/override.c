#include "helpers/gateway/meaning/override.h"

#include "lib/base/alloc.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/net/url_path.h"

#include <ctype.h>

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define BOM "\xef\xbb\xbf"
#define NOT_A_METHOD "its _method is not the name of a method"
#define UNCLEAR_PARTS "servers could disagree on the parts of its multipart body"

/* The start of a name or a value. `length` may go one past what is kept. */
struct short_text {
    char bytes[OVERRIDE_VALUE_MAX + 1];
    size_t length;
};

struct form_scan {
    enum { FORM_IN_NAME, FORM_IN_METHOD, FORM_IN_OTHER } state;
    struct short_text text;
    char escape[sizeof "%u0000"]; /* one that has begun */
};

struct json_scan {
    enum { JSON_AT_START, JSON_AT_KEY, JSON_AT_METHOD, JSON_AT_OTHER, JSON_PAST_END } state;
    size_t depth;
    bool in_string, in_escape;
    struct short_text text; /* a string as it is written, with its quotes */
};

struct multipart_scan {
    enum { PART_IN_OTHER, PART_IN_METHOD, PART_IN_HEAD, PART_PAST_END } state;
    char *delimiter;
    struct buffer held;
};

struct override_scan {
    struct meaning *meaning;
    unsigned kinds;
    struct form_scan form;
    struct json_scan json;
    struct multipart_scan multipart;
};

static void keep(struct short_text *text, char byte)
{
    if (text->length < OVERRIDE_VALUE_MAX)
        text->bytes[text->length] = byte;
    text->length += text->length <= OVERRIDE_VALUE_MAX;
}

/* Ruby and Java turn some letters outside ASCII into S or I, so those are refused. */
static void add_method(struct meaning *meaning, const char *value, size_t length)
{
    while (length && length <= OVERRIDE_VALUE_MAX && isspace((unsigned char)value[length - 1]))
        length--;
    if (!length)
        return;

    AUTO_FREE char *method = xstrndup(value, length <= OVERRIDE_VALUE_MAX ? length : 0);
    for (char *letter = method; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    if (strspn(method, LETTERS_AND_DIGITS "-_") != length)
        meaning->method_error = NOT_A_METHOD;
    else if (meaning->methods.count < OVERRIDE_METHODS_MAX || strv_has(&meaning->methods, method))
        strv_add_once(&meaning->methods, method);
    else
        meaning->method_error = "it has more than 4 different values for _method";
}

/*
 * PHP reads a dot as an underscore, and ends a name at a NUL. Rack and Express drop brackets around
 * a name, and Express takes the first of `_method[]`. Returns what follows the name, or NULL.
 */
static const char *after_name(const char *text)
{
    return (*text == '_' || *text == '.') && strncasecmp(text + 1, "method", strlen("method")) == 0
               ? text + strlen("_method")
               : NULL;
}

/* A query, or a URL-encoded form */

/* Express drops a byte order mark at the start of a form. */
static void form_keep(struct form_scan *form, char byte)
{
    if (form->state == FORM_IN_METHOD || form->text.length || !byte || !strchr(" []" BOM, byte))
        keep(&form->text, byte);
}

/* A separator, an equals sign in a name, or with '&' the end. */
static void form_divide(struct form_scan *form, char byte, struct meaning *meaning)
{
    const char *rest = after_name(form->text.bytes);

    if (form->state == FORM_IN_METHOD && *form->escape)
        meaning->method_error = NOT_A_METHOD;
    else if (form->state == FORM_IN_METHOD)
        add_method(meaning, form->text.bytes, form->text.length);
    *form = (struct form_scan){byte != '='                   ? FORM_IN_NAME
                               : rest && strchr("[]", *rest) ? FORM_IN_METHOD
                                                             : FORM_IN_OTHER};
}

/* Some servers also undo %uXXXX. */
static void form_add_byte(struct form_scan *form, char byte)
{
    size_t length = strlen(form->escape);
    bool is_long = form->escape[1] == 'u';

    if (length && (isxdigit((unsigned char)byte) || (length == 1 && tolower(byte & 0xff) == 'u'))) {
        form->escape[length] = (char)tolower(byte);
        if (length < (is_long ? 5 : 2))
            return;
        form_keep(form, (char)strtoul(form->escape + 1 + is_long, NULL, 16));
        memset(form->escape, 0, sizeof form->escape);
        return;
    }
    if (length)
        form_keep(form, '%');
    memset(form->escape, 0, sizeof form->escape);
    if (byte == '%')
        *form->escape = byte;
    else
        form_keep(form, byte == '+' ? ' ' : byte);
}

static void form_add(struct form_scan *form, struct span piece, struct meaning *meaning)
{
    for (const char *at = piece.data, *end = at + piece.length; at < end; at++)
        if (*at == '&' || *at == ';' || (*at == '=' && form->state == FORM_IN_NAME))
            form_divide(form, *at, meaning);
        else if (form->state != FORM_IN_OTHER)
            form_add_byte(form, *at);
}

void override_read_query(const struct http *request, struct meaning *meaning)
{
    char *mark = strchr(http_start(request), '?');
    struct form_scan form = {0};

    if (!mark)
        return;
    form_add(&form, (struct span){mark + 1, strlen(mark + 1)}, meaning);
    form_divide(&form, '&', meaning);
}

/* JSON. Only a member of the outermost object counts. */

static void json_end_string(struct json_scan *json, struct meaning *meaning)
{
    json_auto_t *string =
        json->text.length <= OVERRIDE_VALUE_MAX
            ? json_loadb(json->text.bytes, json->text.length, JSON_DECODE_ANY, NULL)
            : NULL;
    const char *rest = after_name(json_string_value(string) ?: "");

    if (json->state == JSON_AT_METHOD && !string)
        meaning->method_error = NOT_A_METHOD;
    else if (json->state == JSON_AT_METHOD)
        add_method(meaning, json_string_value(string), json_string_length(string));
    json->state = json->state == JSON_AT_KEY && rest && !*rest ? JSON_AT_METHOD : JSON_AT_OTHER;
}

/* Returns where it stopped: after the string, or at `end`. */
static const char *json_add_string(struct json_scan *json, const char *at, const char *end,
                                   struct meaning *meaning)
{
    const char *start = at;

    while (at < end && json->in_string) {
        const char *quote = memchr(at, '"', (size_t)(end - at)) ?: end, *slashes = quote;

        while (slashes > at && slashes[-1] == '\\')
            slashes--;

        bool is_escaped = (quote - slashes + (slashes == at && json->in_escape)) % 2;
        json->in_escape = is_escaped && quote == end;
        json->in_string = is_escaped || quote == end;
        at = quote + (quote < end);
    }
    if (json->state == JSON_AT_OTHER)
        return at;
    while (start < at && json->text.length <= OVERRIDE_VALUE_MAX)
        keep(&json->text, *start++);
    if (!json->in_string)
        json_end_string(json, meaning);
    return at;
}

static void json_add_byte(struct json_scan *json, char byte, struct meaning *meaning)
{
    if (json->state == JSON_AT_START) {
        if (byte == '{')
            *json = (struct json_scan){JSON_AT_KEY, 1};
        else if (!strchr(" \t\r\n" BOM, byte))
            json->state = JSON_PAST_END;
    } else if (byte == '"') {
        json->in_string = true;
        json->text.length = 0;
        keep(&json->text, byte);
    } else if (byte == '{' || byte == '[') {
        if (json->state == JSON_AT_METHOD && byte == '[') /* Express takes the first */
            meaning->method_error = NOT_A_METHOD;
        json->state = JSON_AT_OTHER;
        json->depth++;
    } else if (byte == '}' || byte == ']')
        json->state = --json->depth ? JSON_AT_OTHER : JSON_PAST_END;
    else if (byte == ',' && json->depth == 1)
        json->state = JSON_AT_KEY;
}

static void json_add(struct json_scan *json, struct span piece, struct meaning *meaning)
{
    for (const char *at = piece.data, *end = at + piece.length;
         at < end && json->state != JSON_PAST_END;)
        if (json->in_string)
            at = json_add_string(json, at, end, meaning);
        else
            json_add_byte(json, *at++, meaning);
}

/*
 * Multipart. Rack takes a delimiter in the middle of a line, and PHP one after a bare LF, so each
 * occurrence counts. The strict reader in lib/http/ would refuse many real clients.
 */

/* NULL unless every server must find this one. PHP takes the first mention of the word. */
static char *find_delimiter(const char *type)
{
    const char *word = strstr(type, "boundary") ?: strcasestr(type, "boundary");

    if (!word || word != strcasestr(type, "boundary") || word == type || !strchr("; ", word[-1]) ||
        word[strlen("boundary")] != '=' || strstr(type, "=?"))
        return NULL;

    const char *value = word + strlen("boundary=");
    bool is_quoted = *value == '"';
    size_t length = strspn(value += is_quoted, LETTERS_AND_DIGITS "-_=+./:*");
    const char *rest = value + length;

    if (!length || (is_quoted && *rest++ != '"') || !strchr(";", *rest) ||
        strcasestr(rest, "boundary"))
        return NULL;
    return xformat("--%.*s", (int)length, value);
}

/* Each line has a colon and is not folded, and all end alike. */
static bool is_plain_head(const char *head, const char *line_end)
{
    if (!*head)
        return false;
    for (const char *line; *head; head = line + strcspn(line, "\r\n"))
        if (!(line = text_after(head, line_end)) || !isalpha((unsigned char)*line) ||
            line[strcspn(line, ":\r\n")] != ':')
            return false;
    return true;
}

/* A new string in lower case. A quote, escape or space is dropped, unless it may end the name. */
static char *simplify_head(const char *head)
{
    char *result = url_decode(head), *end = result;

    for (const char *at = result; *at; at++)
        if (!strchr("\"\\ \t\v\f", *at))
            *end++ = (char)tolower((unsigned char)*at);
        else if (end - result >= 6 && memcmp(end - 6, "method", 6) == 0)
            *end++ = ';';
    *end = '\0';
    return result;
}

/* Whether the part may be named _method, in Content-Disposition or, for Rack, in Content-ID. */
static bool names_method(const char *head, struct meaning *meaning)
{
    AUTO_FREE char *simple = simplify_head(head);
    bool is_named = false;

    for (const char *at = simple; (at = strpbrk(at, "=:*")); at++) {
        const char *rest = after_name(at + 1 + strspn(at + 1, "[]'"));

        if (at - simple >= 8 && text_after(at - 8, "filename"))
            continue;
        if (at - simple >= 4 && (text_after(at - 4, "name*") || text_after(at - 4, "name==?")))
            meaning->method_error = "the name of a part of its multipart body is encoded";
        is_named |= rest && !isalnum((unsigned char)*rest) && *rest != '_';
    }
    if (is_named && strstr(simple, "base64"))
        meaning->method_error = NOT_A_METHOD;
    return is_named;
}

/* These take from what is held, and return whether they can go on. */

static bool multipart_read_head(struct multipart_scan *scan, struct meaning *meaning)
{
    struct span held = buffer_span(&scan->held);

    if (held.length < 2)
        return false;
    if (memcmp(held.data, "--", 2) == 0) {
        buffer_take(&scan->held, 2);
        scan->state = PART_PAST_END;
        return false;
    }

    const char *blank = *held.data == '\n' ? "\n\n" : "\r\n\r\n";
    const char *end = memmem(held.data, held.length, blank, strlen(blank));
    size_t length = end ? (size_t)(end - held.data) : held.length;
    if (length > OVERRIDE_PART_HEAD_MAX)
        meaning->method_error = UNCLEAR_PARTS;
    if (!end)
        return false;

    AUTO_FREE char *head = xstrndup(held.data, length);
    if (strlen(head) != length || strstr(head, scan->delimiter) ||
        !is_plain_head(head, blank + strlen(blank) / 2))
        meaning->method_error = UNCLEAR_PARTS;
    buffer_take(&scan->held, length + strlen(blank));
    scan->state = names_method(head, meaning) ? PART_IN_METHOD : PART_IN_OTHER;
    return true;
}

static bool multipart_read_content(struct multipart_scan *scan, struct meaning *meaning)
{
    struct span held = buffer_span(&scan->held);
    size_t length = strlen(scan->delimiter);
    const char *found = memmem(held.data, held.length, scan->delimiter, length);

    if (scan->state == PART_IN_METHOD && (found || held.length > OVERRIDE_VALUE_MAX + length))
        add_method(meaning, held.data, found ? (size_t)(found - held.data) : held.length);
    if (found) {
        buffer_take(&scan->held, (size_t)(found - held.data) + length);
        scan->state = PART_IN_HEAD;
    } else if (scan->state == PART_IN_OTHER && held.length > length)
        buffer_take(&scan->held, held.length - length);
    return found;
}

static void multipart_add(struct multipart_scan *scan, struct span piece, struct meaning *meaning)
{
    buffer_add(&scan->held, piece.data, piece.length);
    while (
        !meaning->method_error && scan->state != PART_PAST_END &&
        (scan->state == PART_IN_HEAD ? multipart_read_head : multipart_read_content)(scan, meaning))
        continue;

    /* Rack reads on after a closing delimiter that comes first. */
    while (scan->state == PART_PAST_END && buffer_length(&scan->held))
        if (!isspace((unsigned char)*buffer_take(&scan->held, 1).data))
            meaning->method_error = UNCLEAR_PARTS;
}

/* A whole body */

/* Whether ASCII is itself in each charset that is named. Express takes UTF-16, and Java EBCDIC. */
static bool has_plain_charset(const char *type)
{
    static const char *const plain[] = {"utf-8",       "utf8", "us-ascii",  "iso-8859-",
                                        "windows-125", "euc-", "shift_jis", "gbk",
                                        "gb2312",      "big5"};

    for (const char *at = type; (at = strcasestr(at, "charset"));) {
        size_t i = 0;

        at += strlen("charset");
        at += strspn(at, "=\" ");
        while (i < COUNT(plain) && strncasecmp(at, plain[i], strlen(plain[i])) != 0)
            i++;
        if (i == COUNT(plain))
            return false;
    }
    return true;
}

/* Rack takes a body with no type for a form, and Laravel looks for "json" anywhere in the type. */
unsigned override_body_kinds(const struct http *request)
{
    const char *type;
    size_t count = http_find(request, "Content-Type", &type);

    if (!text_is(http_method(request), "POST") ||
        (request->framing != BODY_CHUNKED && !request->length))
        return 0;
    if (count != 1 || strchr(";,", *type))
        return BODY_AS_FORM;
    return (strcasestr(type, "urlencoded") ? BODY_AS_FORM : 0) |
           (strcasestr(type, "multipart/") ? BODY_AS_MULTIPART : 0) |
           (strcasestr(type, "json") ? BODY_AS_JSON : 0);
}

struct override_scan *override_scan_new(const struct http *request, struct meaning *meaning)
{
    struct override_scan *scan = xalloc(sizeof *scan);
    const char *type;
    size_t count = http_find(request, "Content-Type", &type);

    *scan = (struct override_scan){meaning, override_body_kinds(request)};
    if (count > 1)
        meaning->method_error = "it has more than one Content-Type";
    else if (count && !has_plain_charset(type))
        meaning->method_error = "its body has a charset in which _method cannot be found";
    else if ((scan->kinds & BODY_AS_MULTIPART) &&
             !(scan->multipart.delimiter = find_delimiter(type)))
        meaning->method_error = "servers could disagree on the boundary of its multipart body";
    return scan;
}

void override_scan_add(struct override_scan *scan, struct span piece)
{
    if (scan->meaning->method_error)
        return;
    if (scan->kinds & BODY_AS_FORM)
        form_add(&scan->form, piece, scan->meaning);
    if (scan->kinds & BODY_AS_JSON)
        json_add(&scan->json, piece, scan->meaning);
    if (scan->kinds & BODY_AS_MULTIPART)
        multipart_add(&scan->multipart, piece, scan->meaning);
}

void override_scan_end(struct override_scan *scan)
{
    struct span held = buffer_span(&scan->multipart.held);

    form_divide(&scan->form, '&', scan->meaning);
    if (scan->multipart.state == PART_IN_METHOD)
        add_method(scan->meaning, held.data, held.length);
    else if (scan->multipart.state == PART_IN_HEAD && held.length > strlen("\r\n"))
        scan->meaning->method_error = UNCLEAR_PARTS;
    scan->multipart.state = PART_IN_OTHER;
}

void override_scan_free(struct override_scan *scan)
{
    if (!scan)
        return;
    free(scan->multipart.delimiter);
    buffer_free(&scan->multipart.held);
    free(scan);
}
