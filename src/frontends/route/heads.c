#include "frontends/route/heads.h"

#include "lib/base/text.h"
#include "lib/http/writer.h"

#include <sys/param.h>

#define UPGRADE_FIELDS "Connection: Upgrade\r\nUpgrade: websocket\r\n"
#define FOR_FIELD "X-Forwarded-For"
#define PROTO_FIELD "X-Forwarded-Proto"

bool head_is_stream(const struct http *message)
{
    const char *type;

    return http_find(message, "Content-Type", &type) && field_has_type(type, STREAM_TYPE);
}

/* A stream has the status 200 even if its only message is an error. */
enum server_refusal head_refusal(const struct http *response)
{
    static const char *const words[] = {[REFUSED_DRAINING] = "draining",
                                        [REFUSED_ABSENT] = "absent",
                                        [REFUSED_QUOTA] = "quota",
                                        [REFUSED_FULL] = "full"};
    const char *word;

    if (http_find(response, REFUSED_FIELD, &word) &&
        (response->status >= HTTP_STATUS_BAD_REQUEST || head_is_stream(response)))
        for (enum server_refusal why = REFUSED_DRAINING; why < COUNT(words); why++)
            if (text_is(word, words[why]))
                return why;
    return NOT_REFUSED;
}

bool head_asks_for_websocket(const struct http *request)
{
    return request->complete && !request->is_1_0 && text_is(http_method(request), "GET") &&
           http_lists(request, "Connection", "upgrade") &&
           http_lists(request, "Upgrade", "websocket");
}

/*
 * A field that Connection names is passed on all the same. Otherwise a client could show the router
 * a Host or a port, and hide it from the server.
 */
static bool is_passed_on(const struct field *field)
{
    static const char *const ours[] = {"Expect", REFUSED_FIELD, ONLY_EXISTING_FIELD, NULL};
    static const struct http plain;

    return !http_is_hop(&plain, field->name) && !field_is_among(field->name, ours) &&
           !strpbrk(field->name, " \t");
}

/* A server trusts its own user on loopback unless the first such field has a value. */
static void put_client(struct buffer *out, const struct http *request, const char *client)
{
    buffer_add_text(out, FOR_FIELD ": ");
    FIELDS_FOREACH (field, request)
        if (field_is(field->name, FOR_FIELD) && *field->value)
            buffer_add_text(out, field->value, ", ");
    buffer_add_text(out, client, "\r\n");
}

void head_put_claim(struct buffer *out, const struct http *request, const char *id)
{
    const char *key;

    buffer_add_text(out, "POST /claim/", id, " HTTP/1.1\r\nHost: " LOCALHOST "\r\n");
    if (http_find(request, "X-API-Key", &key))
        http_put_field(out, "X-API-Key", key);
    buffer_add_text(out, "Content-Length: 0\r\n\r\n");
}

void head_put_request(struct buffer *out, const struct http *request, struct head_options options)
{
    buffer_add_text(out, http_method(request), " ", http_start(request), " HTTP/1.1\r\n");
    put_client(out, request, options.client);
    FIELDS_FOREACH (field, request)
        if (is_passed_on(field) && !field_is(field->name, FOR_FIELD) &&
            !(options.is_secure && field_is(field->name, PROTO_FIELD)))
            http_put_field(out, field->name, field->value);
    if (options.is_secure)
        http_put_field(out, PROTO_FIELD, "https");
    if (options.is_only_existing)
        http_put_field(out, ONLY_EXISTING_FIELD, "1");
    if (!request->complete)
        http_put_field(out, "Expect", "100-continue");
    if (head_asks_for_websocket(request))
        buffer_add_text(out, UPGRADE_FIELDS);
    http_put_framing(out, request->framing, request->length);
    http_end_head(out, false);
}

enum framing head_framing(const struct http *request, const struct http *response)
{
    if (response->status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return BODY_UNTIL_END;
    if (text_is(http_method(request), "HEAD") || response->status == HTTP_STATUS_NO_CONTENT ||
        response->status == HTTP_STATUS_NOT_MODIFIED)
        return BODY_NONE;
    return response->framing == BODY_CHUNKED && request->is_1_0 ? BODY_UNTIL_END
                                                                : response->framing;
}

void head_put_response(struct buffer *out, const struct http *request, const struct http *response,
                       bool closes)
{
    bool is_upgrade = response->status == HTTP_STATUS_SWITCHING_PROTOCOLS;

    http_put_status(out, response->status, NULL);
    FIELDS_FOREACH (field, response)
        if (is_passed_on(field))
            http_put_field(out, field->name, field->value);
    if (is_upgrade)
        buffer_add_text(out, UPGRADE_FIELDS);
    else if (text_is(http_method(request), "HEAD") && response->framing == BODY_SIZED)
        http_put_framing(out, BODY_SIZED, response->length);
    else
        http_put_framing(out, head_framing(request, response), response->length);
    http_end_head(out, closes && !is_upgrade);
}

void envelope_advance(struct envelope_position *position, struct span piece)
{
    struct reader reader = {(unsigned char *)piece.data, piece.length};

    while (reader.left) {
        if (position->lead_bytes == ENVELOPE_LEAD)
            position->left -= (uint32_t)read_part(&reader, MIN(position->left, reader.left)).left;
        else if (position->lead_bytes++)
            position->left = position->left << 8 | read_byte(&reader);
        else
            position->has_ended |= (read_byte(&reader) & ENVELOPE_ENDS_STREAM) != 0;
        if (position->lead_bytes == ENVELOPE_LEAD && !position->left)
            position->lead_bytes = 0;
    }
}
