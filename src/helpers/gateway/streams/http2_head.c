#include "helpers/gateway/streams/http2_head.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

#include <stdio.h>

int http2_head_add(struct http *head, const char *name, const char *value)
{
    head->head_bytes += strlen(name) + strlen(value) + strlen(": \r\n");
    if (http_check_size(head) < 0)
        return -1;
    if (*name != ':')
        http_add_field(head, name, value);
    else if (text_is(name, ":authority"))
        http_add_field(head, "host", value);
    else if (text_is(name, ":method"))
        head->method = xstrdup(value);
    else if (text_is(name, ":path"))
        head->start = xstrdup(value);
    else if (text_is(name, ":status"))
        head->status = (unsigned)strtoul(value, NULL, 10);
    return 0;
}

/* A Host that differs from `:authority` stays, and the request is then refused for having two. */
static void merge_repeated(struct http *request)
{
    SCOPED(http_free) struct http given = {.text = request->text, .fields = take(&request->fields)};
    AUTO_BUFFER struct buffer cookie = {0};
    const char *host = NULL;

    request->text = (struct buffer){0};
    request->field_count = 0;
    FIELDS_FOREACH (field, &given) {
        bool is_host = text_is(field->name, "host");

        if (text_is(field->name, "cookie"))
            buffer_add_text(&cookie, cookie.end ? "; " : "", field->value);
        else if (!is_host || !host || !text_is(host, field->value))
            http_add_field(request, field->name, field->value);
        host = is_host ? field->value : host;
    }
    buffer_add(&cookie, "", 1);
    if (*cookie.data)
        http_add_field(request, "cookie", cookie.data);
    http_finish_head(request);
}

int http2_head_finish(struct http *head, bool ends_stream)
{
    /* Some HTTP/1 servers refuse these without a length. */
    static const char *const with_body[] = {"POST", "PUT", "PATCH", NULL};
    const char *value;

    if (http_check_size(head) < 0 || (head->method && http_check_request_line(head) < 0))
        return -1;
    http_finish_head(head);
    if (head->method &&
        (http_find(head, "Host", &value) > 1 || http_find(head, "Cookie", &value) > 1))
        merge_repeated(head);
    head->complete = ends_stream;
    head->framing = !ends_stream                                   ? BODY_CHUNKED
                    : field_is_among(http_method(head), with_body) ? BODY_SIZED
                                                                   : BODY_NONE;
    /* Only under this very name has nghttp2 compared the length with the body. */
    FIELDS_FOREACH (field, head)
        if (text_is(field->name, "content-length")) {
            head->framing = BODY_SIZED;
            head->length = strtoull(field->value, NULL, 10);
        }
    return 0;
}

static void add(struct http2_fields *list, const char *name, const char *value)
{
    list->items[list->count++] =
        (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

void http2_head_list(const struct http *head, const char *scheme, struct http2_fields *list)
{
    enum { ADDED_MAX = 5 };
    const char *host;

    list->items = xalloc((head->field_count + ADDED_MAX) * sizeof *list->items);
    list->count = 0;
    if (head->method) {
        http_find(head, "Host", &host);
        add(list, ":method", head->method);
        add(list, ":scheme", scheme);
        add(list, ":authority", host);
        add(list, ":path", http_start(head));
    } else if (head->status) {
        snprintf(list->status, sizeof list->status, "%u", head->status);
        add(list, ":status", list->status);
    }
    FIELDS_FOREACH (field, head)
        if (!head->method || !field_is(field->name, "Host"))
            add(list, field->name, field->value);
    if (head->framing != BODY_SIZED)
        return;
    snprintf(list->length, sizeof list->length, "%ju", (uintmax_t)head->length);
    add(list, "content-length", list->length);
}
