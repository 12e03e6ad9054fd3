#include "frontends/serve/reply.h"

#include "frontends/serve/metrics.h"
#include "frontends/serve/server.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/writer.h"

enum { ENVELOPE_LAST = 2 };

/* The name that Connect has for an error status. */
static const char *connect_code(enum status status)
{
    static const struct {
        enum status status;
        const char *code;
    } codes[] = {
        {BAD_REQUEST, "invalid_argument"}, {UNAUTHORIZED, "unauthenticated"},
        {FORBIDDEN, "permission_denied"},  {NOT_FOUND, "not_found"},
        {TOO_SLOW, "deadline_exceeded"},   {CONFLICT, "already_exists"},
        {TOO_LARGE, "invalid_argument"},   {WRONG_TYPE, "invalid_argument"},
        {TOO_MANY, "resource_exhausted"},  {NOT_OFFERED, "unimplemented"},
        {BOX_GONE, "unavailable"},         {UNAVAILABLE, "unavailable"},
        {TIMED_OUT, "deadline_exceeded"},
    };

    for (size_t i = 0; i < COUNT(codes); i++)
        if (codes[i].status == status)
            return codes[i].code;
    return "internal";
}

static void put_head(struct peer *peer, enum status status, const char *type, enum framing framing,
                     size_t length)
{
    struct span more = buffer_span(&peer->request.fields);

    peer->is_last |= !peer->http.complete || server.is_stopping;
    peer->request.has_head = true;
    metrics.answers[status / 100]++;
    http_put_status(&peer->out, status, NULL);
    if (status != NO_CONTENT) {
        http_put_field(&peer->out, "Content-Type", type);
        http_put_framing(&peer->out, framing, length);
    }
    buffer_add(&peer->out, more.data, more.length);
    http_end_head(&peer->out, peer->is_last);
}

int reply_bytes(struct peer *peer, enum status status, const char *type, struct span body)
{
    put_head(peer, status, type, BODY_SIZED, body.length);
    if (!peer->request.wants_no_body)
        buffer_add(&peer->out, body.data, body.length);
    peer->request.is_answered = true;
    return 0;
}

static char *text_of(json_t *value)
{
    json_auto_t *taken = value;

    return allocated(json_dumps(taken, JSON_COMPACT));
}

int reply_json(struct peer *peer, enum status status, json_t *body)
{
    AUTO_FREE char *text = body ? text_of(body) : xstrdup("");

    return reply_bytes(peer, status, "application/json", (struct span){text, strlen(text)});
}

static void put_chunk(struct peer *peer, struct span lead, const void *bytes, size_t length)
{
    if (!peer->request.has_head) /* or nginx would hold the pieces back */
        http_put_field(&peer->request.fields, "X-Accel-Buffering", "no");
    if (!peer->request.has_head)
        put_head(peer, OK,
                 peer->request.dialect == STREAM ? "application/connect+json"
                                                 : peer->request.piece_type ?: "application/octet-stream",
                 BODY_CHUNKED, 0);
    http_begin_chunk(&peer->out, lead.length + length);
    buffer_add(&peer->out, lead.data, lead.length);
    buffer_add(&peer->out, bytes, length);
    http_end_chunk(&peer->out);
    loop_wake(&peer->task);
}

void reply_piece(struct peer *peer, const void *bytes, size_t length)
{
    if (length)
        put_chunk(peer, (struct span){0}, bytes, length);
}

static void put_envelope(struct peer *peer, char flag, const char *json)
{
    size_t length = strlen(json);
    char lead[ENVELOPE_BYTES] = {flag, (char)(length >> 24), (char)(length >> 16),
                                 (char)(length >> 8), (char)length};

    put_chunk(peer, (struct span){lead, sizeof lead}, json, length);
}

void reply_message_text(struct peer *peer, const char *json)
{
    put_envelope(peer, 0, json);
}

void reply_message(struct peer *peer, json_t *message)
{
    AUTO_FREE char *text = text_of(message);

    reply_message_text(peer, text);
}

static int end_with(struct peer *peer, const char *last_message)
{
    if (peer->request.dialect == STREAM)
        put_envelope(peer, ENVELOPE_LAST, last_message);
    put_chunk(peer, (struct span){0}, NULL, 0);
    peer->request.is_answered = true;
    return 0;
}

int reply_end(struct peer *peer)
{
    return end_with(peer, "{}");
}

void reply_error(struct peer *peer)
{
    struct request *request = &peer->request;
    enum status status = request->fault ?: BAD_REQUEST;
    AUTO_FREE char *message = text_escape(error_text());
    json_t *code =
        request->dialect == REST ? json_integer(status) : json_string(connect_code(status));
    json_auto_t *error = json_pack("{so so}", "code", code, "message", json_bytes(message));

    json_object_update(error, request->details);
    if (request->dialect == STREAM) {
        AUTO_FREE char *last = text_of(json_pack("{sO}", "error", error));

        end_with(peer, last);
    } else if (request->has_head)
        request->is_answered = peer->is_last = true;
    else
        reply_json(peer, status, json_incref(error));
}
