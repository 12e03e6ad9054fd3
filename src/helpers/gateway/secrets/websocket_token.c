#include "helpers/gateway/secrets/websocket_token.h"

#include "helpers/gateway/secrets/form.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/token.h"

bool websocket_token_is_expected(const struct endpoint *target)
{
    BROKERED_FOREACH (secret)
        if (secret->account && broker_is_for(secret, target))
            return true;
    return false;
}

/* Anywhere else, the server might show the token to others. */
static void list_credentials(const char *name, json_t *value, struct strv *found)
{
    static const char *const names[] = {"auth",        "authorization", "authToken", "auth_token",
                                        "accessToken", "access_token",  "idToken",   "id_token",
                                        "token",       "jwt",           "bearer",    NULL};
    const char *text = json_string_value(value), *key;
    json_t *inner;
    size_t i;

    json_object_foreach (value, key, inner)
        list_credentials(key, inner, found);
    json_array_foreach (value, i, inner)
        list_credentials("", inner, found);
    if (text && *text && field_is_among(name, names))
        strv_add(found,
                 strncasecmp(text, "Bearer ", strlen("Bearer ")) ? text : strchr(text, ' ') + 1);
}

/* Socket.IO writes digits first, and perhaps "/NAMESPACE,". */
static const char *skip_prefix(const char *text)
{
    text += strspn(text, "0123456789");
    return *text == '/' && strchr(text, ',') ? strchr(text, ',') + 1 : text;
}

static void replace(struct buffer *message, const char *text, const char *placeholder,
                    const char *value)
{
    const char *at = strstr(text, placeholder);
    AUTO_FREE char *encoded = form_json_text(value);

    buffer_free(message);
    buffer_add(message, text, (size_t)(at - text));
    buffer_add_text(message, encoded, at + strlen(placeholder));
}

struct finding websocket_token_fill(struct outbound to, struct buffer *message)
{
    AUTO_FREE char *text = xstrndup(buffer_span(message).data, buffer_length(message));
    json_auto_t *document =
        json_loads(skip_prefix(text), JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    AUTO_STRV struct strv found = {0};

    if (strlen(text) == buffer_length(message))
        list_credentials("", document, &found);
    BROKERED_FOREACH (secret) {
        const char *at = secret->account ? strstr(text, secret->placeholder) : NULL;
        struct finding finding = {REASON_MISPLACED, secret->name, "a WebSocket's first message",
                                  !broker_is_for(secret, to.target)};
        if (!at)
            continue;
        if (finding.flagged || broker_is_refresh_token(secret) || found.count != 1 ||
            !token_is_placeholder(secret->placeholder, *found.items) ||
            !strstr(text, *found.items) || strstr(at + 1, secret->placeholder))
            return finding;
        finding = broker_check_use((struct finding){.used = broker_bit(secret)}, to.secure);
        if (!finding.reason)
            replace(message, text, *found.items, broker_value(secret));
        return finding;
    }
    return (struct finding){found.count ? REASON_FOREIGN : REASON_NONE, NULL,
                            "a WebSocket's first message"};
}
