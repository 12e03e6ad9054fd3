/*
 * llhttp knows a fixed list of methods, and refuses some things that real peers send and that have
 * only one meaning. So it is given the head a line at a time, each in its usual form.
 */
#include "lib/http/reader.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <sys/param.h>

/* What llhttp finds */

static struct http *message_of(llhttp_t *parser)
{
    return (struct http *)parser;
}

/* Where a field goes. */
static struct http *section_of(llhttp_t *parser)
{
    struct http *http = message_of(parser);

    return http->has_head ? http->trailers = http->trailers ?: xalloc(sizeof *http) : http;
}

/* The phrase comes whole in the first call. llhttp takes any byte in it. */
static int on_reason(llhttp_t *parser, const char *at, size_t length)
{
    message_of(parser)->start = message_of(parser)->start ?: xstrndup(at, length);
    return memchr(at, '\0', length) ? -1 : 0;
}

static int on_text(llhttp_t *parser, const char *at, size_t length)
{
    struct http *section = section_of(parser);

    buffer_add(&section->text, at, length);
    section->head_bytes += section == message_of(parser) ? 0 : length;
    return http_check_size(section);
}

/* Before version 9, llhttp takes a field with no name. */
static int on_name_end(llhttp_t *parser)
{
    struct http *section = section_of(parser);

    if (!section->text.end || !section->text.data[section->text.end - 1])
        return -1;
    buffer_add(&section->text, "", 1);
    return 0;
}

static int on_value_end(llhttp_t *parser)
{
    struct http *section = section_of(parser);

    while (isblank((unsigned char)section->text.data[section->text.end - 1]))
        section->text.end--;
    buffer_add(&section->text, "", 1);
    section->field_count++;
    return 0;
}

static int on_head_end(llhttp_t *parser)
{
    http_finish_head(message_of(parser));
    return HPE_PAUSED;
}

/* The chunks in one read are moved together, over the framing between them. */
static int on_body(llhttp_t *parser, const char *at, size_t length)
{
    struct span *piece = &message_of(parser)->reading.piece;

    if (piece->length)
        memmove(piece->data + piece->length, at, length);
    else
        piece->data = (char *)at;
    piece->length += length;
    return 0;
}

static int on_end(llhttp_t *parser)
{
    struct http *http = message_of(parser);

    if (http->trailers)
        http_finish_head(http->trailers);
    http->complete = true;
    return HPE_PAUSED;
}

void http_begin(struct http *http, enum llhttp_type type)
{
    static const llhttp_settings_t settings = {
        .on_status = on_reason,
        .on_header_field = on_text,
        .on_header_field_complete = on_name_end,
        .on_header_value = on_text,
        .on_header_value_complete = on_value_end,
        .on_headers_complete = on_head_end,
        .on_body = on_body,
        .on_message_complete = on_end,
    };

    http_free(http);
    llhttp_init(&http->reading.parser, type, &settings);
}

/* Returns how many bytes llhttp has used, or -1 with an error. */
static ssize_t feed(struct http *http, const char *data, size_t length)
{
    llhttp_t *parser = &http->reading.parser;
    llhttp_errno_t error = llhttp_execute(parser, data, length);

    if (error == HPE_OK)
        return (ssize_t)length;
    if (error != HPE_PAUSED)
        return http_check_size(http->trailers ?: http)
                   ?: fail("%s", llhttp_get_error_reason(parser));
    llhttp_resume(parser);
    return llhttp_get_error_pos(parser) - data;
}

/* The head */

static ssize_t feed_request_line(struct http *http, struct span line)
{
    static const char usual[] = "POST /";
    const char *end = line.data + line.length, *first = memchr(line.data, ' ', line.length),
               *last = memrchr(line.data, ' ', line.length);

    if (first == last || first + 1 == last || memchr(line.data, '\0', line.length))
        return fail("it is not HTTP/1");
    http->method = xstrndup(line.data, (size_t)(first - line.data));
    http->start = xstrndup(first + 1, (size_t)(last - first - 1));
    if (http_check_request_line(http) < 0 || feed(http, usual, strlen(usual)) < 0)
        return -1;
    return feed(http, last, (size_t)(end - last));
}

/* Shortens "Content-Length: 5, 5" to one number. True if an earlier line has that same number. */
static bool repeats_length(struct http *http, struct span *line)
{
    static const char name[] = "Content-Length:";

    if (line->length < strlen(name) || strncasecmp(line->data, name, strlen(name)) != 0)
        return false;

    AUTO_FREE char *text = xstrndup(line->data, line->length);
    const char *number = text + strlen(name) + strspn(text + strlen(name), " \t");
    size_t digits = strspn(number, "0123456789");
    const char *at = number + digits;
    for (; *(at += strspn(at, " \t")) == ','; at += digits)
        if (strncmp(at += 1 + strspn(at + 1, " \t"), number, digits) != 0)
            return false;
    if (!digits || at != text + line->length)
        return false;
    line->length = (size_t)(number - text) + digits;
    if (http->reading.has_length)
        return strtoull(number, NULL, 10) == http->length;
    http->reading.has_length = true;
    http->length = strtoull(number, NULL, 10);
    return false;
}

/* A line's ending is given to llhttp only with the next line, which may be more of the same. */
static ssize_t feed_line(struct http *http, struct span line)
{
    bool is_response = http->reading.parser.type == HTTP_RESPONSE;
    bool has_return = --line.length && line.data[line.length - 1] == '\r';

    line.length -= has_return;
    if ((!has_return && !is_response) || memchr(line.data, '\r', line.length))
        return fail("a line does not end in CRLF");
    if (!http->reading.has_start && !line.length)
        return (ssize_t)(http->head_bytes = 0);
    if (!http->reading.has_start) {
        http->reading.has_start = true;
        return is_response ? feed(http, line.data, line.length) : feed_request_line(http, line);
    }
    if (!line.length)
        return feed(http, "\r\n\r\n", 4);
    if (isblank((unsigned char)*line.data))
        return is_response && http->reading.may_fold ? feed(http, line.data, line.length)
                                                     : fail("a header is folded over lines");
    if (!(http->reading.may_fold = !repeats_length(http, &line)))
        return 0;
    return feed(http, "\r\n", 2) < 0 ? -1 : feed(http, line.data, line.length);
}

static int find_framing(struct http *http)
{
    const llhttp_t *parser = &http->reading.parser;
    const char *coding;
    size_t codings = http_find(http, "Transfer-Encoding", &coding);

    http->status = parser->status_code;
    http->is_1_0 = parser->http_minor == 0;
    http->closes = !llhttp_should_keep_alive(parser);
    if (parser->http_major != 1 || (parser->type == HTTP_RESPONSE && http->status < 100))
        return fail("it is not HTTP/1");
    if (codings && (codings > 1 || strcasecmp(coding, "chunked") != 0 || http->is_1_0 ||
                    !(parser->flags & F_CHUNKED)))
        return fail("its Transfer-Encoding is not just `chunked`");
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
    struct buffer *begun = &http->reading.line;

    while (buffer_length(in) && !http->has_head) {
        struct span line = buffer_span(in);
        const char *end = memchr(line.data, '\n', line.length);

        /* Another protocol may never send a line's end. */
        if (!http->head_bytes && !isgraph((unsigned char)*line.data) &&
            !isspace((unsigned char)*line.data))
            return fail("it is not HTTP/1");
        line = buffer_take(in, end ? (size_t)(end + 1 - line.data) : SIZE_MAX);
        http->head_bytes += line.length;
        if (http_check_size(http) < 0)
            return -1;
        if (!end || buffer_length(begun)) {
            buffer_add(begun, line.data, line.length);
            line = buffer_take(begun, end ? SIZE_MAX : 0);
        }
        if (end && feed_line(http, line) < 0)
            return -1;
    }
    return !http->has_head ? 0 : http_check_size(http) ?: find_framing(http);
}

int http_read_body(struct http *http, struct buffer *in, struct span *piece)
{
    struct span given = buffer_span(in);
    ssize_t used = 0;

    *piece = http->reading.piece = (struct span){given.data};
    if (given.length && !http->complete && (used = feed(http, given.data, given.length)) < 0)
        return -1;
    buffer_take(in, (size_t)used);
    *piece = http->reading.piece;
    return 0;
}
