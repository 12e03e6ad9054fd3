#include "record/attempt.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/host.h"
#include "lib/net/reason.h"
#include "record/recorded.h"

enum { PATH_SHOWN = 200 };

char *attempt_text(const json_t *event)
{
    const char *method =
        json_object_get(event, "websocket") ? "a WebSocket to" : json_word(event, "method");
    const char *path = json_word(event, "path");
    unsigned port = recorded_port(event);
    const char *lead = json_object_get(event, "published")          ? "a visit to "
                       : text_is(json_word(event, "record"), "SRV") ? "an SRV lookup of "
                       : text_is(json_word(event, "record"), "TXT") ? "a TXT lookup of "
                       : text_is(json_word(event, "type"), "dns")   ? "a lookup of "
                                                                    : "";
    const char *tool = json_word(event, "tool"), *operation = json_word(event, "operation");
    AUTO_FREE char *command = recorded_command(event, "argv");

    if (!json_object_get(event, "host"))
        return xformat("%.*s%s, called by %s", PATH_SHOWN, command,
                       strlen(command) > PATH_SHOWN ? "..." : "", json_word(event, "caller"));
    return xformat("%s%s%s%s%.*s%s%s%.*s%s%s%s", lead, method, *method ? " " : "",
                   endpoint_text(json_word(event, "host"), port).text, PATH_SHOWN, path,
                   strlen(path) > PATH_SHOWN ? "..." : "", *operation ? " [" : "", PATH_SHOWN,
                   operation,
                   strlen(operation) > PATH_SHOWN ? "...]"
                   : *operation                   ? "]"
                                                  : "",
                   *tool ? " for the tool " : "", tool);
}

static void add(struct strv *parts, const char *before, const json_t *event, const char *key,
                const char *after)
{
    if (*json_word(event, key))
        strv_take(parts, xformat("%s%s%s", before, json_word(event, key), after));
}

static char *describe_tokens(const json_t *event)
{
    const char *tokens = json_word(event, "tokens");

    return xformat("the login '%s' %s", json_word(event, "secret"),
                   text_is(tokens, "kept")        ? "was created, and is kept for every workspace"
                   : text_is(tokens, "new")       ? "was created, for this run only"
                   : text_is(tokens, "refreshed") ? "was refreshed"
                                                  : "had been refreshed already");
}

static char *describe_tunnel_need(const json_t *event)
{
    AUTO_STRV struct strv parts = {0};

    add(&parts, "", event, "error", "");
    add(&parts, "no rule allows this host, and ", event, "detail", "");
    add(&parts, "the program was probably ", event, "program", "");
    add(&parts, "the last program to start was ", event, "last_program", "");
    strv_add(&parts, text_is(json_word(event, "tunnel"), "needed")
                         ? "it may need a rule with `tunnel: true`"
                         : "`tunnel: true` cannot help, because a rule or a secret must see the "
                           "requests to this host");
    return strv_join(&parts, "; ");
}

char *attempt_outcome(const json_t *event)
{
    enum reason reason = reason_find(json_word(event, "reason"));
    AUTO_STRV struct strv parts = {0};

    if (*json_word(event, "tunnel"))
        return describe_tunnel_need(event);
    if (*json_word(event, "error")) {
        add(&parts, "", event, "error", "");
        add(&parts, "", event, "detail", "");
        return strv_join(&parts, "; ");
    }
    if (json_object_get(event, "needs_no_tunnel"))
        return xstrdup("it succeeded, so this host can work without a tunnel");
    if (*json_word(event, "reason")) {
        strv_add(&parts, reason ? reason_phrase(reason) : json_word(event, "reason"));
        add(&parts, "(", event, "detail", ")");
    }
    add(&parts, *json_word(event, "reason") ? "- the rule " : "allowed by ", event, "rule", "");
    if (json_object_get(event, "scrubbed"))
        return xstrdup("a secret in its response was replaced with asterisks");
    if (*json_word(event, "tokens") && !*json_word(event, "reason"))
        return describe_tokens(event);
    if (json_object_get(event, "approved"))
        strv_add(&parts, "(approved)");
    if (json_object_get(event, "untrusted"))
        strv_add(&parts, "(untrusted)");
    if (json_object_get(event, "updates"))
        strv_add(&parts, "(the _method came after the start of the body was sent)");
    if (json_object_get(event, "tunnelled"))
        strv_add(&parts, "(a tunnel)");
    add(&parts, "at ", event, "address", "");
    if (json_object_get(event, "flagged"))
        add(&parts, "- FLAGGED: it carried the placeholder of '", event, "secret",
            "' to another host");
    else
        add(&parts, *json_word(event, "reason") ? "- the secret '" : "with the secret '", event,
            "secret", "'");
    return parts.count ? strv_join(&parts, " ") : xstrdup("allowed");
}
