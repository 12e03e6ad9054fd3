#include "frontends/serve/port_heads.h"

#include "frontends/serve/admission.h"
#include "frontends/serve/metrics.h"
#include "frontends/serve/routes.h"
#include "frontends/serve/sandbox.h"
#include "frontends/serve/server.h"
#include "lib/base/text.h"
#include "lib/http/writer.h"

#include <sys/param.h>

#define UPGRADE_FIELDS "Connection: Upgrade\r\nUpgrade: websocket\r\n"

bool port_request_is_upgrade(const struct peer *peer)
{
    const struct http *request = &peer->http;

    return request->complete && !request->is_1_0 && text_is(http_method(request), "GET") &&
           http_lists(request, "Connection", "upgrade") &&
           http_lists(request, "Upgrade", "websocket");
}

static bool is_passed_on(const struct http *message, const struct field *field)
{
    return !http_is_hop(message, field->name) && !field_is(field->name, "Trailer") &&
           !strpbrk(field->name, " \t");
}

static bool is_token_of_a_sandbox(const char *value)
{
    const struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all)
        if (sandbox_key_of(sandbox, value, value))
            return true;
    return false;
}

/* A server in the box may have a use of its own for these fields, so their values decide. */
static bool has_our_credential(const struct field *field)
{
    static const char *const names[] = {"X-API-Key", ACCESS_TOKEN_FIELD, "Authorization", NULL};
    const char *space = strrchr(field->value, ' '), *value = space ? space + 1 : field->value;

    return field_is_among(field->name, names) &&
           (is_token_of_a_sandbox(value) || config_tenant_of(&server.config, value));
}

static int put_host(const struct peer *peer, struct buffer *out)
{
    const char *mask = json_word(peer->request.sandbox->network, "maskRequestHost");
    const char *host = peer_field(peer, "Host");
    AUTO_FREE char *masked = *mask ? port_mask_host(mask, peer->request.target.port) : NULL;

    if (*mask && !masked)
        return -1;
    http_put_field(out, "Host", masked ?: *host ? host : LOCALHOST);
    if (masked && !*peer_field(peer, "X-Forwarded-Host"))
        http_put_field(out, "X-Forwarded-Host", host);
    if (peer->tls && !*peer_field(peer, "X-Forwarded-Proto"))
        http_put_field(out, "X-Forwarded-Proto", "https");
    return 0;
}

int port_put_request(const struct peer *peer, struct buffer *out)
{
    static const char *const ours[] = {"Host", "Expect", BOX_FIELD, PORT_FIELD, TRAFFIC_TOKEN_FIELD,
                                       NULL};
    const struct http *request = &peer->http;

    buffer_add_text(out, http_method(request), " ", http_start(request), " HTTP/1.1\r\n");
    if (put_host(peer, out) < 0)
        return -1;
    FIELDS_FOREACH (field, request)
        if (is_passed_on(request, field) && !field_is_among(field->name, ours) &&
            !has_our_credential(field))
            http_put_field(out, field->name, field->value);
    if (port_request_is_upgrade(peer))
        buffer_add_text(out, UPGRADE_FIELDS);
    http_put_framing(out, request->framing, request->length);
    http_end_head(out, false);
    return 0;
}

static enum framing framing_for_client(const struct peer *peer, const struct http *response)
{
    if (response->status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return BODY_UNTIL_END;
    if (peer->request.wants_no_body || response->status == HTTP_STATUS_NO_CONTENT ||
        response->status == HTTP_STATUS_NOT_MODIFIED)
        return BODY_NONE;
    return response->framing == BODY_SIZED ? BODY_SIZED
           : peer->http.is_1_0             ? BODY_UNTIL_END
                                           : BODY_CHUNKED;
}

/* With a Domain, a box could set a cookie for the ports of all the others. */
static void put_cookie(struct buffer *out, const char *value)
{
    AUTO_STRV struct strv parts = {0}, kept = {0};

    strv_split(&parts, value, ";");
    STRV_FOREACH (part, &parts)
        if (!kept.count || strncasecmp(part + strspn(part, " \t"), "Domain", strlen("Domain")) != 0)
            strv_add(&kept, part);

    AUTO_FREE char *cookie = strv_join(&kept, ";");
    http_put_field(out, "Set-Cookie", cookie);
}

/* The fields that are left out would bind a browser for the server's other names, or steer a
 * router. */
enum framing port_put_response(struct peer *peer, const struct http *response)
{
    static const char *const ours[] = {
        "Alt-Svc",     "Clear-Site-Data", "Strict-Transport-Security",
        REFUSED_FIELD, MISSING_FIELD,     NULL};
    enum framing framing = framing_for_client(peer, response);
    bool is_upgrade = response->status == HTTP_STATUS_SWITCHING_PROTOCOLS;

    peer->is_last |= !peer->http.complete || server.is_stopping || framing == BODY_UNTIL_END;
    peer->request.has_head = true;
    metrics.answers[MIN(response->status / 100, COUNT(metrics.answers) - 1)]++;
    http_put_status(&peer->out, response->status, NULL);
    FIELDS_FOREACH (field, response)
        if (is_passed_on(response, field) && field_is(field->name, "Set-Cookie"))
            put_cookie(&peer->out, field->value);
        else if (is_passed_on(response, field) && !field_is_among(field->name, ours))
            http_put_field(&peer->out, field->name, field->value);
    if (is_upgrade)
        buffer_add_text(&peer->out, UPGRADE_FIELDS);
    else if (peer->request.wants_no_body && response->framing == BODY_SIZED)
        http_put_framing(&peer->out, BODY_SIZED, response->length);
    else
        http_put_framing(&peer->out, framing, response->length);
    http_end_head(&peer->out, peer->is_last && !is_upgrade);
    return framing;
}
