#include "lib/net/reason.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

// clang-format off
static const char *const reasons[REASON_COUNT][2] = {
    [REASON_NONE]         = {"", ""},
    [REASON_UNLISTED]     = {"unlisted", "no rule allows this host"},
    [REASON_PORT]         = {"port", "no rule allows this port"},
    [REASON_METHOD]       = {"method", "no rule allows this method"},
    [REASON_PATH]         = {"path", "no rule allows this path"},
    [REASON_OPERATION]    = {"operation", "no rule allows this kind of GraphQL operation"},
    [REASON_PUSH]         = {"push", "no rule allows this push"},
    [REASON_UNREADABLE]   = {"unreadable", "a rule depends on what it asks for, and that cannot be read"},
    [REASON_AMBIGUOUS]    = {"ambiguous", "a server could read this request in more than one way"},
    [REASON_EXPIRED]      = {"expired", "its rule has expired"},
    [REASON_DENY_RULE]    = {"deny_rule", "a deny rule forbids it"},
    [REASON_PRIVATE_ADDRESS]       = {"inside_address", "the name resolves to a private address"},
    [REASON_RESERVED_ADDRESS] = {"reserved_address", "motte reserves this address for names in the box; connect by name"},
    [REASON_PROXY]        = {"proxy", "it is the upstream proxy, which only the gateway may use"},
    [REASON_UDP]          = {"udp", "UDP is never allowed out of a box"},
    [REASON_RECORD_TYPE]  = {"record_type", "a box can look up only addresses, and SRV or TXT for a name that a rule spells out"},
    [REASON_MISMATCH]     = {"mismatch", "it names a different host than the one it connected to"},
    [REASON_MALFORMED]    = {"malformed", "it is not well-formed"},
    [REASON_UNSUPPORTED]  = {"unsupported", "this is not supported on an inspected route"},
    [REASON_FOREIGN]      = {"foreign_credential", "only the policy's own secret or login may be sent to this host"},
    [REASON_MISPLACED]    = {"misplaced_placeholder", "a secret's placeholder does not belong here"},
    [REASON_PLAIN_TEXT]   = {"plain_text", "a secret is sent only over TLS"},
    [REASON_NEW_CREDENTIAL] = {"new_credential", "its reply would bring a new credential into the box"},
    [REASON_LOGGED_OUT]   = {"logged_out", "there is no login for this host; log in again"},
    [REASON_MAX_REQUESTS] = {"max_requests", "the secret has reached its request limit"},
    [REASON_UPLOAD]       = {"upload", "the run would exceed its upload limit"},
    [REASON_BUSY]         = {"busy", "the gateway is at capacity"},
    [REASON_NO_GATEWAY]   = {"no_gateway", "the gateway has stopped, so all further traffic is denied and not recorded"},
    [REASON_REFUSED]      = {"refused", "the approval request was denied"},
    [REASON_UNANSWERED]   = {"unanswered", "nobody answered the approval request"},
    [REASON_TOO_MANY]     = {"too_many_requests", "too many requests are already waiting for approval"},
    [REASON_IMPOSSIBLE]   = {"impossible", "it was approved, but cannot be granted to a running box"},
    [REASON_UNTRUSTED]    = {"after_untrusted", "write requests with a secret are denied after untrusted content has been read"},
    [REASON_REVOKED]      = {"revoked", "it is no longer allowed"},
    [REASON_CALLER]       = {"caller", "this caller may not start the tool"},
    [REASON_ARGUMENTS]    = {"arguments", "no rule allows these arguments"},
};
// clang-format on

const char *reason_word(enum reason reason)
{
    return reasons[reason][0];
}

const char *reason_phrase(enum reason reason)
{
    return reasons[reason][1];
}

char *reason_explain(enum reason reason, const char *detail)
{
    return detail && *detail ? xformat("%s (%s)", reason_phrase(reason), detail)
                             : xstrdup(reason_phrase(reason));
}

enum reason reason_find(const char *word)
{
    for (enum reason reason = 0; reason < REASON_COUNT; reason++)
        if (text_is(reason_word(reason), word))
            return reason;
    return REASON_NONE;
}
