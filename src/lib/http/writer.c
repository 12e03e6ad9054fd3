#include "lib/http/writer.h"

static const char *standard_phrase(unsigned status)
{
    static const struct {
        unsigned status;
        const char *phrase;
    } phrases[] = {
        {100, "Continue"},
        {101, "Switching Protocols"},
        {200, "OK"},
        {201, "Created"},
        {204, "No Content"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {415, "Unsupported Media Type"},
        {429, "Too Many Requests"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
        {507, "Insufficient Storage"},
    };

    for (size_t i = 0; i < COUNT(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return "";
}

void http_put_status(struct buffer *out, unsigned status, const char *phrase)
{
    buffer_add_text(out, "HTTP/1.1 ");
    buffer_add_number(out, status, 10);
    buffer_add_text(out, " ", phrase ?: standard_phrase(status), "\r\n");
}

void http_put_field(struct buffer *out, const char *name, const char *value)
{
    buffer_add_text(out, name, ": ", value, "\r\n");
}

void http_put_framing(struct buffer *out, enum framing framing, uint64_t length)
{
    if (framing == BODY_CHUNKED)
        http_put_field(out, "Transfer-Encoding", "chunked");
    if (framing != BODY_SIZED)
        return;
    buffer_add_text(out, "Content-Length: ");
    buffer_add_number(out, length, 10);
    buffer_add_text(out, "\r\n");
}

void http_end_head(struct buffer *out, bool closes)
{
    buffer_add_text(out, closes ? "Connection: close\r\n\r\n" : "\r\n");
}

void http_put_continue(struct buffer *out)
{
    http_put_status(out, HTTP_STATUS_CONTINUE, NULL);
    http_end_head(out, false);
}

void http_begin_chunk(struct buffer *out, size_t length)
{
    buffer_add_number(out, length, 16);
    buffer_add_text(out, "\r\n");
}

void http_end_chunk(struct buffer *out)
{
    buffer_add_text(out, "\r\n");
}

void http_put_body(struct buffer *out, enum framing framing, struct span piece, bool is_last)
{
    if (framing == BODY_CHUNKED && piece.length)
        http_begin_chunk(out, piece.length);
    buffer_add(out, piece.data, piece.length);
    if (framing == BODY_CHUNKED && piece.length)
        http_end_chunk(out);
    if (framing == BODY_CHUNKED && is_last) {
        http_begin_chunk(out, 0);
        http_end_chunk(out);
    }
}
