#include "inspect/suggest/hint.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/address.h"
#include "lib/net/decision.h"
#include "lib/net/url_path.h"
#include "policy/methods.h"
#include "record/recorded.h"

#include <fnmatch.h>

#define UNREADABLE "The record does not have enough detail to suggest a rule."

#define HINT_PUSH                                                                               \
    "A rule for its method and path would allow every push. Write one with this repository in " \
    "`paths`, and the branches in `push`."

enum { METHOD_MAX = 32, LIST_MAX = 1024 };

// clang-format off
static const char *const hints[REASON_COUNT] = {
    [REASON_NONE]         = UNREADABLE,
    [REASON_OPERATION]    = "If it should be allowed, add its kind to the rule's `graphql`. With `confirm: [POST]`, mutations wait for approval.",
    [REASON_PUSH]         = "If it should be allowed, add the branch to the rule's `push`. A tag, a deletion or a push option needs `otherwise: confirm`.",
    [REASON_UNREADABLE]   = "Have the client send it in a form that the gateway can read. The denial says what stood in the way.",
    [REASON_AMBIGUOUS]    = "Have the client send a plain path, and no header that overrides it.",
    [REASON_EXPIRED]      = "If it is still needed, extend that rule's `expires` date.",
    [REASON_DENY_RULE]    = "Deny rules take precedence over allow rules. If this should be allowed, narrow the deny rule.",
    [REASON_PROXY]        = "A rule for the proxy would allow every host. Do not pass proxy variables to the box.",
    [REASON_UDP]          = "No rule allows UDP. Have the client use TCP.",
    [REASON_RECORD_TYPE]  = "SRV and TXT need a rule with exactly that name. No other record can be allowed.",
    [REASON_MISMATCH]     = "Have the client connect to the same host that its request names.",
    [REASON_MALFORMED]    = "Fix the client. If it speaks another protocol than HTTP over TLS, its rule needs `tunnel: true`.",
    [REASON_UNSUPPORTED]  = "Have the client do without that, and use no proxy. Over TLS, `tunnel: true` lets it pass, unless the host has a secret or a rule that looks at requests.",
    [REASON_FOREIGN]      = "Have the client send the placeholder. For a token that the host issues, add a login.",
    [REASON_MISPLACED]    = "If the secret belongs in that header, use --secret VAR@HOST=HEADER. For an AWS key, list the host and the service in its `hosts` and `aws`.",
    [REASON_PLAIN_TEXT]   = "Have the client use https://.",
    [REASON_NEW_CREDENTIAL] = "Make that call outside the box, as the `from` of a secret.",
    [REASON_LOGGED_OUT]   = "Log in again in the box. With `keep: true`, the login is kept for later runs.",
    [REASON_MAX_REQUESTS] = "Unless a retry loop caused this, raise the secret's `max_requests`.",
    [REASON_UPLOAD]       = "If all of that should leave the box, raise `limits.upload_mb`.",
    [REASON_BUSY]         = "Have the client make fewer or smaller requests at the same time.",
    [REASON_NO_GATEWAY]   = "Run it again.",
    [REASON_REFUSED]      = "The request was denied by a person or by the approver program.",
    [REASON_UNANSWERED]   = "Answer the request next time, or raise `approvals.timeout_s`.",
    [REASON_TOO_MANY]     = "Allow what is needed in the policy, so that fewer requests need approval.",
    [REASON_IMPOSSIBLE]   = "Allow it at the start of the run.",
    [REASON_UNTRUSTED]    = "Use `after_untrusted: confirm`, or `writes: false` if it changes nothing.",
    [REASON_REVOKED]      = "The permission was revoked, or the grant expired.",
};
// clang-format on

static bool is_method(const char *text)
{
    AUTO_FREE char *accepted = strlen(text) <= METHOD_MAX ? method_from_policy(text) : NULL;

    return accepted && text_is(accepted, text);
}

static bool is_day(const char *text)
{
    struct tm day = {0};
    char again[sizeof "YYYY-MM-DD"];

    return strptime(text, "%F", &day) && timegm(&day) > 0 &&
           strftime(again, sizeof again, "%F", &day) && text_is(again, text);
}

static bool can_be_written(const struct rule *rule)
{
    STRV_FOREACH (method, &rule->methods)
        if (!is_method(method))
            return false;
    STRV_FOREACH (path, &rule->paths)
        if (!url_path_is_plain(path))
            return false;
    return !rule_has_operations(rule) && rule->methods.count <= LIST_MAX &&
           rule->paths.count <= LIST_MAX && (!rule->expires || is_day(rule->expires));
}

static bool applies(const struct rule *rule, const char *host, unsigned port, time_t when)
{
    return rule_covers(rule, host, port) && (!rule->expires || when < rule_end(rule));
}

const struct rule *hint_original_rule(const struct rule_set *book, const char *host, unsigned port,
                                      time_t when)
{
    FOREACH (rule, &book->allow)
        if (applies(rule, host, port, when) && can_be_written(rule))
            return rule;
    return NULL;
}

const struct rule *hint_route_rule(const struct rule_set *book, const char *host, time_t when)
{
    FOREACH (rule, &book->allow)
        if (applies(rule, host, 0, when) &&
            (rule->address ? host_is_address(rule->address) : rule->private))
            return rule;
    return NULL;
}

static const char *hint_for_address(const char *text)
{
    struct in6_addr address;

    if (!address_parse(text, &address))
        return NULL;
    if (address_is_synthetic(address) || address_within(address, BOX_RANGE))
        return "That is a synthetic address, valid for only one run. Have the client connect to "
               "the host name.";
    if (address_classify(address).reach == REACH_NONE)
        return "No connection can be made to that address.";
    if (address_classify(address).reach == REACH_SPECIAL)
        return "That address is link-local, reserved or a cloud metadata service, which may expose "
               "this machine's credentials. Find out why the box wants it.";
    return NULL;
}

static const char *hint_for_host(const char *host)
{
    struct endpoint parsed;

    if (recorded_is_redacted(host))
        return "Its name contains the value of a variable. Write the rule yourself.";
    if (host_parse(host, &parsed) < 0 || !text_is(parsed.host, host))
        return UNREADABLE;
    return hint_for_address(host);
}

static const char *hint_for_private(const json_t *event, const struct rule_set *book)
{
    if (!strstr(json_word(event, "detail"), "needs `private: true`"))
        return "It resolves to a link-local, reserved or metadata address. Find out why it does.";
    if (text_is(json_word(event, "rule"), public_rule.host) ||
        host_is_range(json_word(event, "rule")))
        return "If the box should reach that address, allow this host with `private: true`.";
    if (!hint_original_rule(book, json_word(event, "host"), recorded_port(event),
                            recorded_time(event)))
        return "If it should resolve to a private address, add `private: true` to its rule.";
    return NULL;
}

/* For a host or a port that no rule has yet. */
static const char *hint_for_new_target(const json_t *event, const struct rule_set *book)
{
    const char *host = json_word(event, "host");
    const struct rule *route = hint_route_rule(book, host, recorded_time(event));

    if (host_is_loopback(host))
        return "If a server on the host's loopback is meant, allow localhost:PORT yourself.";
    return route && route->address ? hint_for_address(route->address) : NULL;
}

bool hint_is_tls_failure(const json_t *event)
{
    const char *error = json_word(event, "error");

    return *json_word(event, "tunnel") || strstr(error, "network.ca") ||
           strstr(error, "its certificate is refused");
}

/* By OpenSSL's words for the cause. */
static const char *hint_for_certificate(const char *error)
{
    if (strstr(error, "has expired") || strstr(error, "not yet valid"))
        return "No setting accepts a certificate outside its dates. Have it renewed, or check this "
               "machine's clock.";
    if (strstr(error, " mismatch"))
        return "The certificate is for another name. Connect by that name, or check the rule's "
               "`address`.";
    if (strstr(error, "issuer") || strstr(error, "self-signed") ||
        strstr(error, "first certificate"))
        return "If the server has a private certificate authority, list its PEM file in "
               "`network.ca`.";
    return "Have the server's certificate replaced. No setting accepts it as it is.";
}

static const char *hint_for_tls_failure(const json_t *event)
{
    if (!*json_word(event, "tunnel"))
        return hint_for_certificate(json_word(event, "error"));
    if (!text_is(json_word(event, "tunnel"), "needed"))
        return "Have the client trust $SSL_CERT_FILE. A tunnel would need this host to have no "
               "secret, login or site, and no rule that looks at requests.";
    return recorded_port(event) ? hint_for_host(json_word(event, "host")) : UNREADABLE;
}

char *hint_for_records(const json_t *event)
{
    const char *host = json_word(event, "host");
    bool is_srv = text_is(json_word(event, "record"), "SRV");

    if (reason_find(json_word(event, "reason")) != REASON_RECORD_TYPE ||
        !*json_word(event, "record") || hint_for_host(host))
        return NULL;
    return xformat("If it should be answered, allow exactly %s, in a rule with no wildcard and no "
                   "`address`.%s",
                   is_srv ? name_without_service(host) : host,
                   is_srv ? " The hosts in the answer need rules of their own." : "");
}

static bool is_graphql_operation(const char *operation)
{
    return fnmatch("@(query|mutation|subscription)*", operation, FNM_EXTMATCH) == 0;
}

bool hint_is_graphql(const json_t *event)
{
    AUTO_FREE char *path = url_decode(json_word(event, "path"));
    const char *method = json_word(event, "method");
    int flags = FNM_EXTMATCH | FNM_CASEFOLD;

    return is_graphql_operation(json_word(event, "operation")) ||
           (text_is(method, "GET") && fnmatch("*/@(graphql|gql)?(/)", path, flags) == 0) ||
           (text_is(method, "POST") && (fnmatch("*@(graphql*|/gql?(/*))", path, flags) == 0 ||
                                        strstr(json_word(event, "host"), "graphql")));
}

static const char *hint_for_operation(const char *operation)
{
    if (text_after(operation, "destination ") || text_after(operation, "source ") ||
        text_after(operation, "deletion "))
        return "Rules must allow both the request and the path in brackets: a destination with the "
               "same method, a source with GET, and a deletion with DELETE.";
    if (!is_graphql_operation(operation))
        return text_after(operation, "push") ? HINT_PUSH
                                             : "A rule for its method and path alone would not "
                                               "fit. Write one for the method in "
                                               "its `_method`, or one with `graphql` or `push`.";
    if (strstr(operation, "mutation") || strstr(operation, "subscription"))
        return "If it should be allowed, write a rule with exactly this path, and its kind in "
               "`graphql`. With `confirm: [POST]`, mutations wait for approval.";
    return NULL;
}

const char *hint_for_destination(const json_t *event, const struct rule_set *book)
{
    enum reason reason = reason_find(json_word(event, "reason"));
    const char *host = json_word(event, "host");
    bool is_lookup = text_is(json_word(event, "type"), "dns");
    const char *hint = hints[reason] ?: hint_for_host(host);

    if (hint_is_tls_failure(event) && (!reason || !text_is(json_word(event, "tunnel"), "needed")))
        return hint_for_tls_failure(event);
    if (is_lookup && fnmatch("*.arpa", host, 0) == 0 && fnmatch("*.home.arpa", host, 0) != 0)
        return "No rule allows a reverse lookup, and few clients need its answer.";
    if (reason == REASON_UNSUPPORTED &&
        fnmatch("*@(Signature Version 4|SigV4a)*", json_word(event, "detail"), FNM_EXTMATCH) == 0)
        return "Have the client sign with Signature Version 4, for one region. For S3, the setting "
               "is `signature_version = s3v4`.";
    if (hint)
        return hint;
    if (is_lookup)
        return "It was only looked up, so its port is not known. --allow with the name alone "
               "opens ports 80 and 443.";
    if (!recorded_port(event))
        return UNREADABLE;
    if (reason == REASON_PRIVATE_ADDRESS)
        return hint_for_private(event, book);
    if (*json_word(event, "operation") && (reason == REASON_METHOD || reason == REASON_PATH))
        return hint_for_operation(json_word(event, "operation"));
    if (reason == REASON_METHOD || reason == REASON_PATH)
        return *json_word(event, "method") ? NULL : UNREADABLE;
    return hint_for_new_target(event, book);
}

/* A request to an unlisted host was refused before these were asked, so they are asked here. */
const char *hint_for_request(const json_t *event, const struct rule_set *book)
{
    AUTO_FREE char *path = json_to_bytes(json_object_get(event, "path"));
    const char *method = json_word(event, "method");
    struct attempt attempt = {json_word(event, "host"), recorded_port(event), method, path};

    if (!path || !*method)
        return UNREADABLE;
    if (!is_method(method))
        return "That method looks like a mistake. If it is meant, write the rule yourself.";
    if (text_is(method, "CONNECT") || text_is(method, "TRACE") || *path != '/')
        return hints[REASON_UNSUPPORTED];
    if (!recorded_path_is_whole(event))
        return "This path is truncated or redacted in the record. Write the rule yourself, with * "
               "for that part.";
    if (!url_path_is_plain(path))
        return hints[REASON_AMBIGUOUS];
    if (rules_decide(&(struct rule_set){.deny = book->deny}, attempt, 0).reason == REASON_DENY_RULE)
        return "A deny rule forbids it too. If that is wrong, narrow the deny rule.";
    return url_path_may_match(PUSH_PATHS, path) ? HINT_PUSH : NULL;
}
