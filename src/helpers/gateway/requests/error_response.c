#include "helpers/gateway/requests/error_response.h"

#include "helpers/gateway/config.h"
#include "helpers/gateway/requests/aws_error.h"
#include "helpers/gateway/secrets/grpc_filter.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/url_path.h"

/* Lists what the rules for this destination do allow. */
static void add_allowed(struct strv *advice, const struct endpoint *target)
{
    enum { RULES_TOLD = 8 };

    FOREACH (rule, &config.rules.allow) {
        if (!rule_covers(rule, target->host, target->port) ||
            !rules_leave(config.rules.only, target->host, target->port) ||
            !rule_is_narrowed(rule) || advice->count == RULES_TOLD)
            continue;

        const char *lead = rule->push.count ? "a push to " : rule->graphql.count ? "GraphQL " : "";
        AUTO_FREE char *methods = strv_join(rule->push.count      ? &rule->push
                                            : rule->graphql.count ? &rule->graphql
                                                                  : &rule->methods,
                                            ", "),
                       *paths = strv_join(&rule->paths, ", ");
        strv_take(advice, xformat("Allowed: %s%.400s on %.400s\n", lead,
                                  *methods ? methods : "any method", *paths ? paths : "any path"));
    }
}

static char *advise(const struct endpoint *target, struct rule_decision decision, const char *path)
{
    AUTO_STRV struct strv advice = {0};

    if (decision.reason == REASON_METHOD || decision.reason == REASON_PATH ||
        decision.reason == REASON_OPERATION || decision.reason == REASON_PUSH)
        add_allowed(&advice, target);
    if (decision.reason == REASON_PUSH)
        strv_add(&advice,
                 "Every ref must be allowed, and a rule for branches never allows a tag, a "
                 "deletion or a push option.\n");
    if (decision.reason == REASON_PATH && strcasestr(path, "%2f"))
        strv_add(&advice, "A path that contains %2F must match both when that is read as a slash "
                          "and when it is not.\n");
    if (config.has_ask_socket &&
        (decision.reason == REASON_UNLISTED || decision.reason == REASON_PORT))
        strv_take(&advice, xformat("If the task needs it, ask: motte-ask --allow %s REASON\n",
                                   endpoint_text(target->host, target->port).text));
    if (decision.rule && decision.rule->owner)
        strv_take(&advice, xformat("The rule's owner: %s\n", decision.rule->owner));
    return strv_join(&advice, "");
}

static const char *about_retrying(enum reason reason)
{
    switch (reason) {
    case REASON_UNANSWERED:
        return "trying again will ask again";
    case REASON_TOO_MANY:
        return "trying again may help once the user has answered those";
    case REASON_BUSY:
        return "trying again may help, with fewer requests at a time";
    case REASON_REFUSED:
        return "the user has said no, so do not try again unless they tell you to";
    case REASON_LOGGED_OUT:
        return "trying again will work only after a login";
    default:
        return "trying again will not help";
    }
}

static char *explain(const struct endpoint *target, const struct http *request,
                     const struct request_check *check, const char *operation, const char *error)
{
    enum reason reason = check->decision.reason;
    const char *detail = check->detail;
    AUTO_FREE char *path = request->has_head ? http_path(request) : xstrdup("");
    AUTO_FREE char *shown = operation ? text_escape(operation) : NULL;
    AUTO_FREE char *what =
        xformat("%s %s%s%s%s%s", request->has_head ? http_method(request) : "a request to",
                endpoint_text(target->host, target->port).text, path, shown ? " [" : "",
                shown ?: "", shown ? "]" : "");

    if (!reason)
        return xformat("motte: %s is allowed, but failed: %s\n", what, error);

    AUTO_FREE char *advice = advise(target, check->decision, path);
    return xformat("motte: denied %s: %s%s%s%s\n"
                   "The sandbox has refused this, and %s. The user can see the denial, and "
                   "any rule that would allow it, with `motte suggest last` outside the box.\n"
                   "%s",
                   what, reason_phrase(reason), detail ? " (" : "", detail ?: "", detail ? ")" : "",
                   about_retrying(reason), advice);
}

/* A gRPC client shows no body, but the message of a status. */
static void put_grpc_status(struct http_stream *client, struct http *head, const char *text)
{
    AUTO_FREE char *message = url_encode(text, " :/,;()`");

    http_add_field(head, "Content-Type", "application/grpc");
    http_add_field(head, "Grpc-Status",
                   head->status == HTTP_STATUS_BAD_GATEWAY ? "14" /* UNAVAILABLE */
                                                           : "7" /* PERMISSION_DENIED */);
    http_add_field(head, "Grpc-Message", message);
    http_finish_head(head);
    head->status = HTTP_STATUS_OK;
    head->complete = true;
    stream_put_head(client, head);
}

static void put_text(struct http_stream *client, struct http *head, const char *type, char *text)
{
    http_add_field(head, "Content-Type", type);
    http_add_field(head, "X-Content-Type-Options", "nosniff");
    http_add_field(head, "Cache-Control", "no-store");
    http_finish_head(head);
    head->framing = BODY_SIZED;
    head->length = strlen(text);
    head->complete = text_is(http_method(&client->in), "HEAD");
    stream_put_head(client, head);
    stream_put_body(client, (struct span){text, head->complete ? 0 : strlen(text)});
    stream_put_end(client, NULL);
}

/* git shows the body of a failed push only if it comes as the server's report. */
static void put_push_report(struct http_stream *client, struct http *head,
                            const struct reading *reading, enum reason reason, const char *text)
{
    AUTO_FREE char *phrase = xformat("motte: %s", reason_phrase(reason));
    AUTO_BUFFER struct buffer body = {0};

    push_put_rejection(&reading->meaning, reading->git, phrase, text, &body);
    http_add_field(head, "Content-Type", PUSH_RESULT_TYPE);
    http_finish_head(head);
    head->status = HTTP_STATUS_OK;
    head->framing = BODY_SIZED;
    head->length = buffer_length(&body);
    stream_put_head(client, head);
    stream_put_body(client, buffer_span(&body));
    stream_put_end(client, NULL);
}

/* Many clients show only the status line, so that has the reason too. */
void error_response_put(struct http_stream *client, const struct endpoint *target,
                        const struct request_check *check, const struct reading *reading,
                        const char *error)
{
    enum reason reason = check->decision.reason;
    AUTO_FREE char *text = explain(target, &client->in, check, reading->text, error);
    AUTO_FREE char *for_aws = aws_error_body(&client->in, reason, text);
    SCOPED(http_free) struct http head = {.closes = true};

    head.start = reason ? xformat("Denied by motte: %s", reason_phrase(reason))
                        : xformat("Failed in motte: %s", error);
    head.status = !reason                       ? HTTP_STATUS_BAD_GATEWAY
                  : reason == REASON_MALFORMED  ? HTTP_STATUS_BAD_REQUEST
                  : reason == REASON_LOGGED_OUT ? HTTP_STATUS_UNAUTHORIZED
                                                : HTTP_STATUS_FORBIDDEN;
    if (reason)
        http_add_field(&head, "Motte-Denied", reason_word(reason));
    if (grpc_is_call(&client->in))
        put_grpc_status(client, &head, text);
    else if (reason && reading->git.wants_report && reading->meaning.count)
        put_push_report(client, &head, reading, reason, text);
    else if (for_aws)
        put_text(client, &head, *for_aws == '<' ? "application/xml" : "application/json", for_aws);
    else
        put_text(client, &head, "text/plain; charset=utf-8", text);
}
