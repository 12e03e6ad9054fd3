#include "helpers/gateway/taint.h"

#include "helpers/gateway/config.h"
#include "helpers/gateway/host_rules.h"
#include "lib/base/text.h"

bool taint_note_read(struct attempt attempt)
{
    const struct rule_set *rules = host_rules(attempt.host);
    /* Anyone can publish on a host that only `egress: public` allows. */
    bool untrusted = rules_flags(&rules->original, attempt, 0).untrusted ||
                     (rules->is_public && !rules_find(&rules->allow, attempt.host, attempt.port));

    if (untrusted)
        config.run->has_read_untrusted = true;
    return untrusted;
}

/*
 * This uses the policy's own rules, so revoking one and granting its host again keeps its
 * `confirm`.
 */
const char *taint_check_request(struct attempt attempt, bool writes_with_secret,
                                enum reason *reason)
{
    const struct rule_set *rules = host_rules(attempt.host);
    struct rule_flags flags = rules_flags(&rules->original, attempt, time(NULL));
    bool is_tainted_write = config.run->has_read_untrusted && writes_with_secret && !flags.harmless;

    if (is_tainted_write && text_is(config.after_untrusted, "deny"))
        *reason = REASON_UNTRUSTED;
    if (is_tainted_write && text_is(config.after_untrusted, "confirm"))
        return "after_untrusted";
    /* A `push` or `graphql` rule spares a request the approval only until it is revoked. */
    if (attempt.meaning && attempt.meaning->count)
        flags.confirm |= rules_flags(&rules->allow, attempt, time(NULL)).confirm;
    return flags.confirm ? "confirm" : NULL;
}
