#include "lib/http/message.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <ctype.h>

void http_add_field(struct http *http, const char *name, const char *value)
{
    size_t name_size = strlen(name) + 1, length = strlen(value += strspn(value, " \t"));

    while (length && isblank((unsigned char)value[length - 1]))
        length--;

    char *at = buffer_reserve(&http->text, name_size + length + 1);
    *(char *)mempcpy(mempcpy(at, name, name_size), value, length) = '\0';
    http->text.end += name_size + length + 1;
    http->field_count++;
}

void http_finish_head(struct http *http)
{
    static const char *const usual[] = {"close", "keep-alive", NULL};
    const char *text = http->text.data;

    free(http->fields);
    http->fields = xalloc((http->field_count + 1) * sizeof *http->fields);
    for (struct field *field = http->fields; field < http->fields + http->field_count; field++) {
        field->name = text;
        field->value = strchr(text, '\0') + 1;
        text = strchr(field->value, '\0') + 1;
        http->names_fields |=
            field_is(field->name, "Connection") && !field_is_among(field->value, usual);
    }
    http->has_head = true;
}

void http_free(struct http *http)
{
    if (http->trailers)
        http_free(http->trailers);
    free(http->trailers);
    free(http->method);
    free(http->start);
    free(http->fields);
    buffer_free(&http->text);
    buffer_free(&http->reading.line);
    *http = (struct http){0};
}

int http_check_size(const struct http *http)
{
    if (http->field_count > FIELDS_MAX || http->head_bytes > HEAD_BYTES_MAX)
        return fail("its headers exceed %d fields or %d bytes", FIELDS_MAX, HEAD_BYTES_MAX);
    return 0;
}

int http_check_request_line(const struct http *request)
{
    const char *method = http_method(request), *target = http_start(request);
    size_t length = 0;

    while (method[length] &&
           (isalnum((unsigned char)method[length]) || strchr("!#$%&'*+-.^_`|~", method[length])))
        length++;
    if (!length || method[length] || length > METHOD_BYTES_MAX)
        return fail("its method is not a token of at most %d characters", METHOD_BYTES_MAX);
    for (; *target; target++)
        if (*target == ' ' || iscntrl((unsigned char)*target))
            return fail("its target has a space or a control character");
    return 0;
}

const char *http_method(const struct http *http)
{
    return http->method ?: "";
}

char *http_start(const struct http *http)
{
    static char nothing[1];

    return http->start ?: nothing;
}

char *http_path(const struct http *request)
{
    return xstrndup(http_start(request), strcspn(http_start(request), "?#"));
}

static int fold(char letter)
{
    return letter == '_' ? '-' : letter | 0x20;
}

bool field_is(const char *name, const char *known)
{
    while (*name && *known && fold(*name) == fold(*known)) {
        name++;
        known++;
    }
    return !*name && !*known;
}

bool field_is_among(const char *name, const char *const names[])
{
    /* Most differ in their first letter. This is much of what a request costs. */
    while (*names && (fold(*name) != fold(**names) || !field_is(name, *names)))
        names++;
    return *names;
}

size_t http_find(const struct http *http, const char *name, const char **value)
{
    size_t count = 0;

    *value = "";
    FIELDS_FOREACH (field, http)
        if (field_is(field->name, name) && !count++)
            *value = field->value;
    return count;
}

static bool has_token(const char *list, const char *token)
{
    size_t length = strlen(token);

    for (; *(list += strspn(list, ", \t")); list = strchrnul(list, ','))
        if (strncasecmp(list, token, length) == 0 && strchr(",; \t", list[length]))
            return true;
    return false;
}

bool http_lists(const struct http *http, const char *name, const char *token)
{
    FIELDS_FOREACH (field, http)
        if (field_is(field->name, name) && has_token(field->value, token))
            return true;
    return false;
}

bool http_is_hop(const struct http *http, const char *name)
{
    static const char *const always[] = {
        "Connection",          "Content-Length",   "Keep-Alive",
        "Proxy-Authorization", "Proxy-Connection", "TE",
        "Transfer-Encoding",   "Upgrade",          NULL,
    };

    return field_is_among(name, always) ||
           (http->names_fields && http_lists(http, "Connection", name));
}

bool field_has_type(const char *value, const char *type)
{
    size_t length = strcspn(value, "; \t");

    return strlen(type) == length && strncasecmp(value, type, length) == 0;
}

char *field_parameter(const char *header, const char *name)
{
    for (const char *at = strchr(header, ';'); at; at = strchr(at, ';')) {
        const char *key = at + 1 + strspn(at + 1, " \t");
        size_t key_length = strcspn(key, "=;");

        if (*(at = key + key_length) != '=')
            continue;

        bool is_quoted = at[1] == '"';
        const char *value = at + 1 + is_quoted;
        at = value + strcspn(value, is_quoted ? "\"" : "; \t");
        if (key_length == strlen(name) && strncasecmp(key, name, key_length) == 0)
            return xstrndup(value, (size_t)(at - value));
    }
    return NULL;
}
