#include "helpers/gateway/requests/error_response.h"

#include "helpers/gateway/config.h"
#include "lib/base/alloc.h"
#include "lib/http/writer.h"

/* Lists what the rules for this destination do allow. */
static void add_allowed(struct strv *advice, const struct endpoint *target)
{
    enum { RULES_TOLD = 8 };

    FOREACH (rule, &config.rules.allow) {
        if (!rule_covers(rule, target->host, target->port) || !rule_is_narrowed(rule) ||
            advice->count == RULES_TOLD)
            continue;

        AUTO_FREE char *methods = strv_join(&rule->methods, ", "),
                       *paths = strv_join(&rule->paths, ", ");
        strv_take(advice, xformat("Allowed: %s on %.400s\n", *methods ? methods : "any method",
                                  *paths ? paths : "any path"));
    }
}

static char *advise(const struct endpoint *target, struct rule_decision decision, const char *path)
{
    AUTO_STRV struct strv advice = {0};

    if (decision.reason == REASON_METHOD || decision.reason == REASON_PATH)
        add_allowed(&advice, target);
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

static char *explain(const struct connection *connection, const struct http *request,
                     const struct request_check *check, const char *error)
{
    const struct endpoint *target = &connection->target;
    enum reason reason = check->decision.reason;
    const char *detail = check->detail;
    AUTO_FREE char *path = request->has_head ? http_path(request) : xstrdup("");
    AUTO_FREE char *what =
        xformat("%s %s%s", request->has_head ? http_method(request) : "a request to",
                endpoint_text(target->host, target->port).text, path);

    if (!reason)
        return xformat("motte: %s is allowed, but failed: %s\n", what, error);

    AUTO_FREE char *advice = advise(target, check->decision, path);
    return xformat(
        "motte: denied %s: %s%s%s%s\n"
        "The sandbox has refused this, and trying again will %s. The user can see the denial, and "
        "any rule that would allow it, with `motte suggest last` outside the box.\n"
        "%s",
        what, reason_phrase(reason), detail ? " (" : "", detail ?: "", detail ? ")" : "",
        reason == REASON_UNANSWERED   ? "ask again"
        : reason == REASON_LOGGED_OUT ? "work only after a login"
                                      : "not help",
        advice);
}

/* Many clients show only the status line, so that has the reason too. */
void error_response_put(struct connection *connection, const struct http *request,
                        const struct request_check *check, const char *error)
{
    struct buffer *out = &connection->client.out;
    enum reason reason = check->decision.reason;
    AUTO_FREE char *text = explain(connection, request, check, error);
    AUTO_FREE char *phrase = reason ? xformat("Denied by motte: %s", reason_phrase(reason))
                                    : xformat("Failed in motte: %s", error);

    if (reason) {
        http_put_status(out,
                        reason == REASON_MALFORMED    ? HTTP_STATUS_BAD_REQUEST
                        : reason == REASON_LOGGED_OUT ? HTTP_STATUS_UNAUTHORIZED
                                                      : HTTP_STATUS_FORBIDDEN,
                        phrase);
        http_put_field(out, "Motte-Denied", reason_word(reason));
    } else
        http_put_status(out, HTTP_STATUS_BAD_GATEWAY, phrase);
    http_put_field(out, "Content-Type", "text/plain; charset=utf-8");
    http_put_field(out, "X-Content-Type-Options", "nosniff");
    http_put_field(out, "Cache-Control", "no-store");
    http_put_framing(out, BODY_SIZED, strlen(text));
    http_end_head(out, true);
    if (!request->has_head || request->parser.method != HTTP_HEAD)
        buffer_add_text(out, text);
}
