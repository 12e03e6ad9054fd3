#include "frontends/route/answer.h"

#include "frontends/route/heads.h"
#include "frontends/route/router.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/http/writer.h"

static void put_answer(struct caller *caller, unsigned status, const char *type, const char *fields,
                       struct span body)
{
    struct buffer *out = &caller->wire.out;

    http_put_status(out, status, NULL);
    http_put_field(out, "Content-Type", type);
    buffer_add_text(out, fields);
    http_put_framing(out, BODY_SIZED, body.length);
    http_end_head(out, caller_closes(caller));
    if (!text_is(http_method(&caller->request), "HEAD"))
        buffer_add(out, body.data, body.length);
}

void answer_text(struct caller *caller, unsigned status, const char *type, const char *fields,
                 const char *body)
{
    put_answer(caller, status, type, fields, (struct span){(char *)body, strlen(body)});
}

/* E2B's clients take `unavailable`, like a 502, to mean that the sandbox has ended. */
static json_t *describe_error(unsigned status, bool is_connect)
{
    AUTO_FREE char *message = text_escape(error_text());
    bool is_ours = status >= HTTP_STATUS_INTERNAL_SERVER_ERROR;
    const char *code = status == HTTP_STATUS_BAD_GATEWAY ? "unavailable"
                       : is_ours                         ? "aborted"
                                                         : "invalid_argument";

    router.totals.errors += is_ours;
    return json_pack("{so so}", "code", is_connect ? json_string(code) : json_integer(status),
                     "message", json_bytes(message));
}

void answer_end_stream(struct buffer *out, enum framing framing, unsigned status)
{
    json_auto_t *end = json_pack("{so}", "error", describe_error(status, true));
    AUTO_FREE char *text = allocated(json_dumps(end, JSON_COMPACT));
    size_t length = strlen(text);
    char lead[ENVELOPE_LEAD] = {ENVELOPE_ENDS_STREAM, 0, (char)(length >> 16), (char)(length >> 8),
                                (char)length};

    http_put_body(out, framing, (struct span){lead, sizeof lead}, false);
    http_put_body(out, framing, (struct span){text, length}, true);
}

void answer_error(struct caller *caller, unsigned status)
{
    const char *path = http_start(&caller->request);
    bool is_connect = text_after(path, "/process.") || text_after(path, "/filesystem.");

    if (is_connect && head_is_stream(&caller->request)) {
        AUTO_BUFFER struct buffer body = {0};

        answer_end_stream(&body, BODY_SIZED, status);
        put_answer(caller, HTTP_STATUS_OK, STREAM_TYPE, "", buffer_span(&body));
        return;
    }

    json_auto_t *error = describe_error(status, is_connect);
    AUTO_FREE char *text = allocated(json_dumps(error, JSON_COMPACT));
    answer_text(caller, status, "application/json",
                status == HTTP_STATUS_SERVICE_UNAVAILABLE ? "Retry-After: 1\r\n" : "", text);
}
