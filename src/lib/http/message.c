#include "lib/http/message.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <sys/param.h>

static struct http *message_of(llhttp_t *parser)
{
    return (struct http *)parser;
}

/* Trailers come through these too, and are dropped. */
static int on_text(llhttp_t *parser, const char *at, size_t length)
{
    if (!message_of(parser)->has_head)
        buffer_add(&message_of(parser)->text, at, length);
    return 0;
}

static void end_start_line(struct http *http)
{
    if (!http->has_start)
        buffer_add(&http->text, "", 1);
    http->has_start = true;
}

/* llhttp takes any byte in a reason phrase, and a NUL would shift each field after it. */
static int on_reason(llhttp_t *parser, const char *at, size_t length)
{
    return memchr(at, '\0', length) ? -1 : on_text(parser, at, length);
}

static int on_name(llhttp_t *parser, const char *at, size_t length)
{
    end_start_line(message_of(parser));
    return on_text(parser, at, length);
}

/* Before version 9, llhttp takes a field with no name. */
static int on_name_end(llhttp_t *parser)
{
    struct http *http = message_of(parser);

    if (http->has_head)
        return 0;
    if (!http->has_start || !http->text.data[http->text.end - 1])
        return -1;
    http->field_count++;
    return on_text(parser, "", 1);
}

static int on_value_end(llhttp_t *parser)
{
    struct buffer *text = &message_of(parser)->text;

    while (isblank((unsigned char)text->data[text->end - 1]))
        text->end--;
    return on_text(parser, "", 1);
}

static int on_head_end(llhttp_t *parser)
{
    end_start_line(message_of(parser));
    message_of(parser)->has_head = true;
    return HPE_PAUSED;
}

/* The chunks in one read are moved together, over the framing between them. */
static int on_body(llhttp_t *parser, const char *at, size_t length)
{
    struct span *piece = &message_of(parser)->piece;

    if (piece->length)
        memmove(piece->data + piece->length, at, length);
    else
        piece->data = (char *)at;
    piece->length += length;
    return 0;
}

static int on_end(llhttp_t *parser)
{
    message_of(parser)->complete = true;
    return HPE_PAUSED;
}

void http_begin(struct http *http, enum llhttp_type type)
{
    static const llhttp_settings_t settings = {
        .on_url = on_text,
        .on_status = on_reason,
        .on_header_field = on_name,
        .on_header_field_complete = on_name_end,
        .on_header_value = on_text,
        .on_header_value_complete = on_value_end,
        .on_headers_complete = on_head_end,
        .on_body = on_body,
        .on_message_complete = on_end,
    };

    http_free(http);
    *http = (struct http){0};
    llhttp_init(&http->parser, type, &settings);
}

void http_free(struct http *http)
{
    buffer_free(&http->text);
    free(take(&http->fields));
}

static int feed(struct http *http, struct buffer *in, size_t most, struct span *used)
{
    struct span given = buffer_span(in);
    llhttp_errno_t error = llhttp_execute(&http->parser, given.data, MIN(most, given.length));

    if (error != HPE_OK && error != HPE_PAUSED)
        return fail("%s", llhttp_get_error_reason(&http->parser));
    *used =
        buffer_take(in, error ? (size_t)(llhttp_get_error_pos(&http->parser) - given.data) : most);
    llhttp_resume(&http->parser);
    return 0;
}

/* Before version 9, llhttp takes a line that starts with a blank for more of the last. */
static bool is_folded(struct http *http, struct span head)
{
    for (const char *at = head.data, *end = at + head.length; at < end; at++) {
        if (http->at_line_start && isblank((unsigned char)*at))
            return true;
        at = memchr(at, '\n', (size_t)(end - at));
        if (!(http->at_line_start = at))
            break;
    }
    return false;
}

static void list_fields(struct http *http)
{
    static const char *const usual[] = {"close", "keep-alive", NULL};
    const char *text = http->text.data;

    http->fields = xalloc((http->field_count + 1) * sizeof *http->fields);
    for (struct field *field = http->fields; field < http->fields + http->field_count; field++) {
        field->name = strchr(text, '\0') + 1;
        field->value = text = strchr(field->name, '\0') + 1;
        http->names_fields |=
            field_is(field->name, "Connection") && !field_is_among(field->value, usual);
    }
}

static int find_framing(struct http *http)
{
    const llhttp_t *parser = &http->parser;
    const char *coding;
    size_t codings = http_find(http, "Transfer-Encoding", &coding);

    if (parser->http_major != 1 || (parser->type == HTTP_RESPONSE && parser->status_code < 100))
        return fail("it is not HTTP/1");
    if (codings && (codings > 1 || strcasecmp(coding, "chunked") != 0 || http_is_1_0(http) ||
                    !(parser->flags & F_CHUNKED)))
        return fail("its Transfer-Encoding is not just `chunked`");
    /* llhttp would take that body for the start of the tunnel. */
    if (parser->type == HTTP_REQUEST && parser->method == HTTP_CONNECT &&
        (codings || parser->content_length))
        return fail("a CONNECT cannot have a body");
    http->length = parser->content_length;
    http->framing = codings                            ? BODY_CHUNKED
                    : parser->flags & F_CONTENT_LENGTH ? BODY_SIZED
                    : parser->type == HTTP_RESPONSE    ? BODY_UNTIL_END
                                                       : BODY_NONE;
    http->complete = http->framing == BODY_NONE || (http->framing == BODY_SIZED && !http->length);
    return 1;
}

int http_read_head(struct http *http, struct buffer *in)
{
    struct span used;

    if (!buffer_length(in))
        return 0;
    if (feed(http, in, HEAD_BYTES_MAX - http->head_bytes, &used) < 0)
        return -1;
    http->head_bytes += used.length;
    if (is_folded(http, used))
        return fail("a header is folded over lines");
    if (http->field_count > FIELDS_MAX || (!http->has_head && http->head_bytes == HEAD_BYTES_MAX))
        return fail("its headers exceed %d fields or %d bytes", FIELDS_MAX, HEAD_BYTES_MAX);
    if (!http->has_head)
        return 0;
    list_fields(http);
    return find_framing(http);
}

int http_read_body(struct http *http, struct buffer *in, struct span *piece)
{
    http->piece = (struct span){0};
    if (buffer_length(in) && !http->complete && feed(http, in, SIZE_MAX, piece) < 0)
        return -1;
    *piece = http->piece;
    return 0;
}

const char *http_method(const struct http *http)
{
    return llhttp_method_name(http->parser.method);
}

char *http_start(const struct http *http)
{
    return http->text.data;
}

char *http_path(const struct http *request)
{
    return xstrndup(http_start(request), strcspn(http_start(request), "?#"));
}

bool http_is_1_0(const struct http *http)
{
    return http->parser.http_minor == 0;
}

bool field_is(const char *name, const char *known)
{
    for (; *name && *known; name++, known++)
        if ((*name == '_' ? '-' : *name | 0x20) != (*known == '_' ? '-' : *known | 0x20))
            return false;
    return *name == *known;
}

bool field_is_among(const char *name, const char *const names[])
{
    while (*names && !field_is(name, *names))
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
        "Connection",       "Content-Length",
        "Keep-Alive",       "Proxy-Authorization",
        "Proxy-Connection", "TE",
        "Trailer",          "Transfer-Encoding",
        "Upgrade",          NULL,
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
