#include "lib/net/reason.h"

#include "lib/base/text.h"

// clang-format off
static const char *const reasons[REASON_COUNT][2] = {
    [REASON_NONE]         = {"", ""},
    [REASON_UNLISTED]     = {"unlisted", "no rule allows this host"},
    [REASON_PORT]         = {"port", "no rule allows this port"},
    [REASON_METHOD]       = {"method", "no rule allows this method"},
    [REASON_PATH]         = {"path", "no rule allows this path"},
    [REASON_AMBIGUOUS]    = {"ambiguous", "a server could read this request in more than one way"},
    [REASON_EXPIRED]      = {"expired", "its rule has expired"},
    [REASON_DENY_RULE]    = {"deny_rule", "a deny rule forbids it"},
    [REASON_PRIVATE_ADDRESS]       = {"inside_address", "the name leads to an inside address"},
    [REASON_PROXY]        = {"proxy", "it is the company's proxy, which only the gateway may use"},
    [REASON_UDP]          = {"udp", "UDP never leaves a box"},
    [REASON_RECORD_TYPE]  = {"record_type", "a box can look up only addresses"},
    [REASON_MISMATCH]     = {"mismatch", "it names another host than the one that was dialled"},
    [REASON_MALFORMED]    = {"malformed", "it is not well-formed"},
    [REASON_UNSUPPORTED]  = {"unsupported", "an inspected route does not carry this"},
    [REASON_FOREIGN]      = {"foreign_credential", "this host takes only its brokered secret"},
    [REASON_MISPLACED]    = {"misplaced_placeholder", "a secret's placeholder does not belong here"},
    [REASON_PLAIN_TEXT]   = {"plain_text", "a secret is sent only over TLS"},
    [REASON_LOGGED_OUT]   = {"logged_out", "nobody is logged in there; log in again"},
    [REASON_MAX_REQUESTS] = {"max_requests", "the secret has been used as often as it may"},
    [REASON_UPLOAD]       = {"upload", "the run would upload more than it may"},
    [REASON_BUSY]         = {"busy", "the gateway is full"},
    [REASON_NO_GATEWAY]   = {"no_gateway", "the gateway has ended, so all else is refused unrecorded"},
    [REASON_REFUSED]      = {"refused", "approval was asked for, and refused"},
    [REASON_UNANSWERED]   = {"unanswered", "approval was asked for, and no answer came"},
    [REASON_TOO_MANY]     = {"too_many_requests", "too much is waiting for approval already"},
    [REASON_IMPOSSIBLE]   = {"impossible", "it was approved, but cannot be given to a running box"},
    [REASON_UNTRUSTED]    = {"after_untrusted", "no secret may write after untrusted content was read"},
    [REASON_REVOKED]      = {"revoked", "it is allowed no longer"},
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

enum reason reason_find(const char *word)
{
    for (enum reason reason = 0; reason < REASON_COUNT; reason++)
        if (text_is(reason_word(reason), word))
            return reason;
    return REASON_NONE;
}
