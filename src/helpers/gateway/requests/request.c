#include "helpers/gateway/requests/request.h"

#include "helpers/gateway/host_rules.h"
#include "helpers/gateway/meter.h"
#include "helpers/gateway/requests/body_summary.h"
#include "helpers/gateway/secrets/aws.h"
#include "helpers/gateway/secrets/cookies.h"
#include "helpers/gateway/secrets/login.h"
#include "helpers/gateway/secrets/password.h"
#include "helpers/gateway/secrets/url_secrets.h"
#include "helpers/gateway/secrets/websocket_token.h"
#include "helpers/gateway/taint.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/url_path.h"

#include <ctype.h>

bool request_wants_websocket(const struct http *request)
{
    return request->framing == BODY_NONE && text_is(http_method(request), "GET") &&
           http_lists(request, "Upgrade", "websocket") &&
           http_lists(request, "Connection", "upgrade");
}

bool request_is_writing(const struct http *request)
{
    return !method_reads(http_method(request)) || request->framing == BODY_CHUNKED ||
           request->length || request_wants_websocket(request);
}

/* An answer must not cover other refs, so a push is read even if no rule has needed that. */
static char *operation_to_show(const struct http *request, const char *path, struct span body,
                               const struct reading *reading)
{
    SCOPED(meaning_free) struct meaning push = {0};

    if (reading->meaning.count || reading->meaning.error || !request_is_writing(request) ||
        !url_path_may_match(PUSH_PATHS, path))
        return reading->text ? xstrdup(reading->text) : NULL;
    push_read(request, body, &push, &(struct push_client){0});
    STRV_FOREACH (method, &reading->meaning.methods)
        strv_add(&push.methods, method);
    push.method_error = reading->meaning.method_error;
    return other_paths_text(&reading->others, &push);
}

json_t *request_question(const struct connection *connection, const struct http *request,
                         const struct request_check *check, struct span body,
                         const struct reading *reading)
{
    AUTO_FREE char *path = http_path(request);
    AUTO_FREE char *operation = operation_to_show(request, path, body, reading);
    const char *query = http_start(request) + strlen(path);

    return json_pack(
        "{ss ss si ss so so* so* so* ss* so*}", "cause", check->cause, "host",
        connection->target.host, "port", connection->target.port, "method", http_method(request),
        "path", json_bytes(path), "query", *query ? json_bytes(query) : NULL, "operation",
        operation ? json_bytes(operation) : NULL, "websocket",
        request_wants_websocket(request) ? json_true() : NULL, "secret", check->finding.secret,
        "body", body.length || !request->complete ? body_summary(request, body) : NULL);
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
        return !count && request->is_1_0 ? 0 : -1;
    return text_is(host, named->host) ? 0 : endpoint_parse(host, named);
}

static struct request_check check_syntax(const struct connection *connection,
                                         const struct http *request)
{
    const char *target = http_start(request);
    struct endpoint named;

    /* The first would open a tunnel, and the others echo a secret by design. */
    if (field_is_among(http_method(request),
                       (const char *const[]){"CONNECT", "TRACE", "TRACK", NULL}))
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

/* Headers that make a server use another method, path or host than the one checked. */
static const char *const overrides[] = {
    "X-HTTP-Method-Override",
    "X-HTTP-Method",
    "X-Method-Override",
    "X-Original-URL",
    "X-Rewrite-URL",
    "X-Forwarded-Host",
    NULL,
};

/* The body is judged by these. Many servers drop a name with an underscore. */
static bool may_lose_body_field(const struct http *request, const char *name)
{
    return field_is_among(name, (const char *const[]){"Content-Type", "Content-Encoding", NULL}) &&
           (strchr(name, '_') || http_is_hop(request, name));
}

/* What a server may read in another way than the rules do, or NULL. */
static const char *find_override(const struct connection *connection, const struct http *request)
{
    if (!connection->inspected)
        return NULL;
    for (const char *letter = http_method(request); *letter; letter++)
        if (islower((unsigned char)*letter))
            return "a method in lower case";
    FIELDS_FOREACH (field, request)
        if (field_is_among(field->name, overrides) || may_lose_body_field(request, field->name))
            return field->name;
    return NULL;
}

static struct attempt attempt_of(const struct connection *connection, const struct http *request,
                                 const char *path, const struct meaning *meaning)
{
    const char *method = http_method(request);

    return (struct attempt){connection->target.host,
                            connection->target.port,
                            method,
                            path,
                            method_reads(method) && request_is_writing(request),
                            meaning};
}

/* A grant adds no rule that looks at requests, so the policy's own rules say what is needed. */
void request_read_meaning(const struct connection *connection, const struct http *request,
                          struct span body, struct reading *reading)
{
    if (!connection->inspected)
        return;
    if (!reading->has_begun) {
        AUTO_FREE char *path = http_path(request);
        struct attempt attempt = attempt_of(connection, request, path, NULL);
        const struct rule_set *rules = host_rules(attempt.host);

        reading_begin(reading, attempt.host, request,
                      rules_needs(&rules->original, attempt) | rules_needs(&rules->deny, attempt));
    }
    reading_update(reading, request, body);
}

static struct request_check denial_by_rules(struct rule_decision decision,
                                            const struct meaning *meaning)
{
    return (struct request_check){decision, .detail = decision.reason == REASON_EXPIRED
                                                          ? decision.rule->expires
                                                      : decision.reason == REASON_UNREADABLE
                                                          ? meaning->error ?: meaning->method_error
                                                          : NULL};
}

struct request_check request_check_late(const struct connection *connection,
                                        const struct http *request, const struct reading *reading)
{
    const struct meaning *meaning = &reading->meaning;
    AUTO_FREE char *path = http_path(request);
    struct attempt attempt = attempt_of(connection, request, path, meaning);
    struct rule_decision decision = rules_decide(host_rules(attempt.host), attempt, time(NULL));

    if (!decision.reason && reading->others.error)
        return denial(REASON_UNREADABLE, reading->others.error);
    if (!decision.reason && taint_check_request(attempt, connection->scrubbed, &decision.reason))
        return denial(REASON_UNREADABLE,
                      meaning->method_error
                          ?: "its _method comes too late in its body to ask for approval");
    return denial_by_rules(decision, meaning);
}

static bool may_use_secrets(secret_bits used, const struct endpoint *target)
{
    BROKERED_FOREACH (secret)
        if (used & broker_bit(secret) && !broker_is_for(secret, target))
            return false;
    return true;
}

static struct request_check denial_inside(const struct rule *rule)
{
    return (struct request_check){{REASON_DENY_RULE, rule}, .detail = "a path inside the folder"};
}

/* Adds to `check`, which has allowed the request's own path. */
static void check_other_path(const struct endpoint *target, const struct other_path *other,
                             bool writes_with_secret, struct request_check *check)
{
    struct endpoint place = *target;

    if (other->host)
        snprintf(place.host, sizeof place.host, "%s", other->host);

    struct attempt attempt = {place.host, place.port, other->method, other->path};
    const struct rule_set *rules = host_rules(place.host);
    struct rule_decision decision = rules_decide(rules, attempt, time(NULL));
    const char *cause = rules_otherwise(rules, attempt, decision, time(NULL)) ? "confirm" : NULL;

    if (cause || (check->is_unlisted && !other->host && decision.reason <= REASON_PORT))
        decision.reason = REASON_NONE;
    for (const char *const *method = other->effects; method && *method; method++) {
        struct attempt effect = {place.host, place.port, *method, other->path};
        struct rule_decision denied = rules_decide(rules, effect, time(NULL));

        if (denied.reason == REASON_DENY_RULE || (denied.reason == REASON_AMBIGUOUS && denied.rule))
            decision = denied;
        cause = cause ?: taint_check_request(effect, false, &decision.reason);
    }
    cause = taint_check_request(attempt, writes_with_secret && !method_reads(other->method),
                                &decision.reason)
                ?: cause;
    if (!decision.reason && !may_use_secrets(check->finding.used, &place))
        decision = (struct rule_decision){REASON_MISPLACED};

    const struct rule *inside =
        other->effects ? other_path_denied_inside(other, &rules->deny, &place) : NULL;
    if (decision.reason)
        *check = (struct request_check){decision, .detail = other->role};
    else if (inside)
        *check = denial_inside(inside);
    else
        check->cause = check->cause ?: cause;
}

static struct request_check check_contents(const struct connection *connection,
                                           const struct http *request, struct finding finding,
                                           const struct reading *reading)
{
    const struct meaning *meaning = &reading->meaning;
    const struct endpoint *target = &connection->target;
    AUTO_FREE char *path = http_path(request);
    struct attempt attempt = attempt_of(connection, request, path, meaning);
    const struct rule_set *rules = host_rules(target->host);
    struct rule_decision decision = rules_decide(rules, attempt, time(NULL));
    const struct rule *otherwise = rules_otherwise(rules, attempt, decision, time(NULL));
    const char *override = find_override(connection, request);
    bool unlisted = ask_is_offered(target->host, target->port, decision);

    if (unlisted || otherwise)
        decision = (struct rule_decision){.rule = otherwise};
    if (decision.reason)
        return denial_by_rules(decision, meaning);
    if (override)
        return denial(REASON_AMBIGUOUS, override);

    const struct rule *inside = other_path_deletion_denied(attempt, &rules->deny, target);
    if (inside)
        return denial_inside(inside);
    if (finding.reason)
        return (struct request_check){{finding.reason}, finding, finding.where};
    if (request->head_bytes + (request->framing == BODY_SIZED ? request->length : 0) >
        meter_upload_left())
        return denial(REASON_UPLOAD, NULL);

    bool has_secret = finding.used || finding.has_session ||
                      (request_wants_websocket(request) && websocket_token_is_expected(target));
    if (has_secret && decision.rule == &public_rule)
        return (struct request_check){
            {REASON_UNLISTED}, finding, "`egress: public` does not cover a secret"};

    bool may_write = (request_is_writing(request) || meaning_writes(meaning)) && !finding.refreshes;
    const char *cause = taint_check_request(attempt, has_secret && may_write, &decision.reason);
    struct request_check check = {
        decision, finding, .is_unlisted = unlisted,
        .is_write = may_write && !rules_flags(&rules->original, attempt, time(NULL)).harmless,
        .cause = cause
                     ?: otherwise ? "confirm"
                                  : NULL};

    if (!check.decision.reason && reading->others.error)
        return denial(REASON_UNREADABLE, reading->others.error);
    FOREACH (other, &reading->others)
        if (!check.decision.reason)
            check_other_path(target, other, has_secret, &check);
    return check;
}

struct request_check request_check(const struct connection *connection, const struct http *request,
                                   struct span body, const struct reading *reading)
{
    struct outbound to = outbound_of(connection, request);
    struct finding finding = broker_check(to);
    bool needs_body = aws_check(to, body, &finding);

    password_check(to, body, &finding);
    login_check(to, body, &finding);
    cookies_check(to, &finding);
    finding = broker_check_use(finding, connection->secure);

    const struct dial_failure *failure = &connection->failure;
    struct request_check check =
        failure->reason
            ? (struct request_check){{failure->reason, failure->rule ?: connection->decision.rule},
                                     .detail = failure->text}
            : check_syntax(connection, request);

    if (!check.decision.reason)
        check = check_contents(connection, request, finding, reading);
    if (needs_body)
        check.body_wanted = SIZE_MAX;
    if (finding.flagged) /* whatever else is wrong with the request */
        check.finding = finding;
    return check;
}

/* A response must be readable to be scrubbed. A whole gzip body is, and a range of one is not. */
static void add_codings(const struct http *request, struct http *head)
{
    const char *range;
    bool gzip =
        http_lists(request, "Accept-Encoding", "gzip") && !http_find(request, "Range", &range);

    http_add_field(head, "Accept-Encoding", gzip ? "gzip" : "identity");
}

static void add_host(const struct connection *connection, const struct http *request,
                     struct http *head)
{
    const struct endpoint *target = &connection->target;
    struct endpoint named;

    /* A signature may cover the Host header, so a default port stays if the client wrote it. */
    if (read_host(connection, request, &named) < 0 || !named.port)
        named.port =
            target->port == (connection->secure ? PORT_HTTPS : PORT_HTTP) ? 0 : target->port;
    http_add_field(head, "Host", endpoint_text(target->host, named.port).text);
}

void request_rebuild(const struct connection *connection, const struct http *request,
                     secret_bits used, bool has_continued, struct http *head)
{
    static const char *const for_scrubbing[] = {"Accept-Encoding", "Connect-Accept-Encoding",
                                                "Grpc-Accept-Encoding", "Sec-WebSocket-Extensions",
                                                NULL};

    struct outbound to = outbound_of(connection, request);
    bool has_cookies = connection->scrubbed && cookies_are_written(to.target);
    bool is_whole = connection->scrubbed && login_issued_by(to); /* a part may hide its tokens */

    *head = (struct http){.method = xstrdup(http_method(request)),
                          .start = url_secrets_fill(request, used) ?: xstrdup(http_start(request)),
                          .framing = request->framing,
                          .length = request->length};
    add_host(connection, request, head);
    FIELDS_FOREACH (field, request)
        if (!field_is(field->name, "Host") && !(has_continued && field_is(field->name, "Expect")) &&
            !(has_cookies && field_is(field->name, "Cookie")) && !broker_is_echo(to, *field) &&
            !(is_whole && field_is(field->name, "Range")) && !http_is_hop(request, field->name) &&
            !(connection->scrubbed && field_is_among(field->name, for_scrubbing)))
            broker_add_field(head, *field, used);
    if (has_cookies)
        cookies_add_field(to, head);
    if (connection->scrubbed)
        add_codings(request, head);
    if (http_lists(request, "TE", "trailers"))
        http_add_field(head, "TE", "trailers");
    if (request_wants_websocket(request)) {
        http_add_field(head, "Connection", "Upgrade");
        http_add_field(head, "Upgrade", "websocket");
    }
    http_finish_head(head);
}

void request_rebuild_trailers(const struct http *given, struct http *trailers)
{
    static const char *const of_head[] = {"Host", "Content-Type", "Content-Encoding", "Range",
                                          NULL};

    FIELDS_FOREACH (field, given)
        if (!field_is_among(field->name, of_head) && !field_is_among(field->name, overrides) &&
            !http_is_hop(given, field->name) && !broker_is_credential(field->name))
            http_add_field(trailers, field->name, field->value);
    http_finish_head(trailers);
}
