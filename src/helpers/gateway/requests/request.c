#include "helpers/gateway/requests/request.h"

#include "helpers/gateway/config.h"
#include "helpers/gateway/meter.h"
#include "helpers/gateway/requests/body_summary.h"
#include "helpers/gateway/secrets/cookies.h"
#include "helpers/gateway/secrets/login.h"
#include "helpers/gateway/secrets/password.h"
#include "helpers/gateway/secrets/url_secrets.h"
#include "helpers/gateway/secrets/websocket_token.h"
#include "helpers/gateway/taint.h"
#include "lib/base/text.h"
#include "lib/http/writer.h"

bool request_wants_websocket(const struct http *request)
{
    return request->parser.upgrade && request->parser.method == HTTP_GET &&
           request->framing == BODY_NONE && http_lists(request, "Upgrade", "websocket");
}

bool request_must_be_last(const struct http *request)
{
    uint8_t method = request->parser.method;

    return (request->framing == BODY_CHUNKED || request->length) &&
           (method == HTTP_GET || method == HTTP_HEAD || method == HTTP_OPTIONS ||
            method == HTTP_DELETE);
}

static bool has_reading_method(const struct http *request)
{
    uint8_t method = request->parser.method;

    return method == HTTP_GET || method == HTTP_HEAD || method == HTTP_OPTIONS;
}

/* Anything that is not plainly a read counts as a write. */
static bool is_writing(const struct http *request)
{
    return !has_reading_method(request) || request_must_be_last(request) ||
           request_wants_websocket(request);
}

json_t *request_question(const struct connection *connection, const struct http *request,
                         const struct request_check *check, struct span body)
{
    AUTO_FREE char *path = http_path(request);
    const char *query = http_start(request) + strlen(path);

    return json_pack("{ss ss si ss so so* ss* so*}", "cause", check->cause, "host",
                     connection->target.host, "port", connection->target.port, "method",
                     http_method(request), "path", json_bytes(path), "query",
                     *query ? json_bytes(query) : NULL, "secret", check->finding.secret, "body",
                     body.length || !request->complete ? body_summary(request, body) : NULL);
}

static struct request_check denial(enum reason reason, const char *detail)
{
    return (struct request_check){{reason}, .detail = detail};
}

/* The destination that a request names: with no Host header, the dialled one. */
static int read_host(const struct connection *connection, const struct http *request,
                     struct endpoint *named)
{
    const char *host;
    size_t count = http_find(request, "Host", &host);

    *named = connection->target;
    named->port = 0;
    if (count != 1)
        return !count && http_is_1_0(request) ? 0 : -1;
    return text_is(host, named->host) ? 0 : endpoint_parse(host, named);
}

static struct request_check check_syntax(const struct connection *connection,
                                         const struct http *request)
{
    const char *target = http_start(request);
    struct endpoint named;

    /* The first would open a tunnel, and the second echoes a secret by design. */
    if (request->parser.method == HTTP_CONNECT || request->parser.method == HTTP_TRACE)
        return denial(REASON_UNSUPPORTED, "CONNECT or TRACE");
    if (*target != '/')
        return denial(REASON_UNSUPPORTED,
                      "a request target that is not a path; the gateway is not a proxy");
    if (strchr(target, '#'))
        return denial(REASON_MALFORMED, "a fragment in its target");
    if (read_host(connection, request, &named) < 0)
        return denial(REASON_MALFORMED, "it needs one Host header");
    if (!text_is(named.host, connection->target.host) ||
        (named.port && named.port != connection->target.port))
        return denial(REASON_MISMATCH, "in its Host header");
    return denial(REASON_NONE, NULL);
}

/* Finds a header that makes a server use another method, path or host than the one checked. */
static const char *find_override(const struct connection *connection, const struct http *request)
{
    static const char *const overrides[] = {
        "X-HTTP-Method-Override",
        "X-HTTP-Method",
        "X-Method-Override",
        "X-Original-URL",
        "X-Rewrite-URL",
        "X-Forwarded-Host",
        NULL,
    };

    FIELDS_FOREACH (field, request)
        if (connection->inspected && field_is_among(field->name, overrides))
            return field->name;
    return NULL;
}

static struct request_check check_contents(const struct connection *connection,
                                           const struct http *request, struct finding finding)
{
    const struct endpoint *target = &connection->target;
    AUTO_FREE char *path = http_path(request);
    struct attempt attempt = {target->host, target->port, http_method(request), path,
                              has_reading_method(request) && is_writing(request)};
    struct rule_decision decision = rules_decide(&config.rules, attempt, time(NULL));
    const struct rule *otherwise = rules_otherwise(&config.rules, attempt, decision, time(NULL));
    const char *override = find_override(connection, request);
    bool unlisted = ask_is_offered(target->host, target->port, decision);

    if (unlisted || otherwise)
        decision = (struct rule_decision){.rule = otherwise};
    if (decision.reason)
        return (struct request_check){
            decision, .detail = decision.reason == REASON_EXPIRED ? decision.rule->expires : NULL};
    if (override)
        return denial(REASON_AMBIGUOUS, override);
    if (finding.reason)
        return (struct request_check){{finding.reason}, finding, finding.where};
    if (request->head_bytes + (request->framing == BODY_SIZED ? request->length : 0) >
        meter_upload_left())
        return denial(REASON_UPLOAD, NULL);

    bool has_secret = finding.used || finding.has_session ||
                      (request_wants_websocket(request) && websocket_token_is_expected(target));
    const char *cause = taint_check_request(
        attempt, has_secret && is_writing(request) && !finding.refreshes, &decision.reason);
    return (struct request_check){decision, finding, .cause = unlisted ? "unlisted" : cause ?: otherwise ? "confirm" : NULL};
}

struct request_check request_check(const struct connection *connection, const struct http *request,
                                   struct span body)
{
    struct outbound to = outbound_of(connection, request);
    struct finding finding = broker_check(to);

    password_check(to, body, &finding);
    login_check(to, body, &finding);
    cookies_check(to, &finding);
    finding = broker_check_use(finding, connection->secure);

    const struct dial_failure *failure = &connection->failure;
    struct request_check check =
        failure->reason ? (struct request_check){{failure->reason, connection->decision.rule},
                                                 .detail = failure->text}
                        : check_syntax(connection, request);

    if (!check.decision.reason)
        check = check_contents(connection, request, finding);
    if (finding.flagged) /* whatever else is wrong with the request */
        check.finding = finding;
    return check;
}

/* A response must be readable to be scrubbed. A whole gzip body is, and a range of one is not. */
static void put_codings(const struct http *request, struct buffer *out)
{
    const char *range;
    bool gzip =
        http_lists(request, "Accept-Encoding", "gzip") && !http_find(request, "Range", &range);

    http_put_field(out, "Accept-Encoding", gzip ? "gzip" : "identity");
}

static void put_start(const struct connection *connection, const struct http *request,
                      secret_bits used, struct buffer *out)
{
    const struct endpoint *target = &connection->target;
    bool to_proxy = connection->dial.proxy && !connection->secure;
    AUTO_FREE char *filled = url_secrets_fill(request, used);
    struct endpoint named;

    /* A signature may cover the Host header, so a default port stays if the client wrote it. */
    if (read_host(connection, request, &named) < 0 || !named.port)
        named.port =
            target->port == (connection->secure ? PORT_HTTPS : PORT_HTTP) ? 0 : target->port;

    struct endpoint_text host = endpoint_text(target->host, named.port);
    buffer_add_text(out, http_method(request), to_proxy ? " http://" : " ",
                    to_proxy ? host.text : "", filled ?: http_start(request),
                    " HTTP/1.1\r\nHost: ", host.text, "\r\n");
    if (to_proxy)
        dial_put_login(&connection->dial, out);
}

void request_rebuild(const struct connection *connection, const struct http *request,
                     secret_bits used, bool has_continued, struct buffer *out)
{
    static const char *const for_scrubbing[] = {"Accept-Encoding", "Sec-WebSocket-Extensions",
                                                NULL};

    struct outbound to = outbound_of(connection, request);
    bool has_cookies = connection->scrubbed && cookies_are_written(to.target);
    bool is_whole = connection->scrubbed && login_issued_by(to); /* a part may hide its tokens */

    put_start(connection, request, used, out);
    FIELDS_FOREACH (field, request)
        if (!field_is(field->name, "Host") && !(has_continued && field_is(field->name, "Expect")) &&
            !(has_cookies && field_is(field->name, "Cookie")) &&
            !(is_whole && field_is(field->name, "Range")) && !http_is_hop(request, field->name) &&
            !(connection->scrubbed && field_is_among(field->name, for_scrubbing)))
            broker_put_field(out, *field, used);
    if (has_cookies)
        cookies_put(to, out);
    if (connection->scrubbed)
        put_codings(request, out);
    if (request_wants_websocket(request))
        buffer_add_text(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    http_put_framing(out, request->framing, request->length);
    http_end_head(out, request_must_be_last(request));
}
