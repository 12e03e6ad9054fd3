#include "helpers/gateway/taint.h"

#include "helpers/gateway/config.h"
#include "lib/base/text.h"
#include "lib/net/address.h"

bool caution_is_proxy(const char *host, unsigned port)
{
    const struct endpoint *proxies[] = {&config.plain_proxy.endpoint, &config.other_proxy.endpoint};

    for (size_t i = 0; i < COUNT(proxies); i++)
        if (port && proxies[i]->port == port && text_is(proxies[i]->host, host))
            return true;
    return false;
}

/* A hurried yes must not open the host's own services, or a cloud's metadata. */
bool caution_may_ask(const char *host, unsigned port, struct ruling ruling)
{
    struct in6_addr address;

    if (!config.asks || (ruling.reason != REASON_UNLISTED && ruling.reason != REASON_PORT) ||
        caution_is_proxy(host, port))
        return false;
    if (!address_parse(host, &address))
        return !text_is(host, LOCALHOST);
    return address_classify(address).reach <= REACH_PRIVATE &&
           !address_within(address, "127.0.0.0/8") && !address_within(address, MADE_UP_RANGE);
}

bool caution_note_reading(struct attempt attempt)
{
    bool untrusted = rules_caution(&config.named, attempt).untrusted;

    if (untrusted)
        config.run->has_read_untrusted = true;
    return untrusted;
}

/* By the policy's own rules, so that to revoke one and grant its host anew drops no caution. */
const char *caution_of_request(struct attempt attempt, bool writes_with_secret, enum reason *reason)
{
    struct caution caution = rules_caution(&config.named, attempt);
    bool is_doubtful = config.run->has_read_untrusted && writes_with_secret && !caution.harmless;

    if (is_doubtful && text_is(config.after_untrusted, "deny"))
        *reason = REASON_UNTRUSTED;
    if (is_doubtful && text_is(config.after_untrusted, "confirm"))
        return "after_untrusted";
    return caution.confirm ? "confirm" : NULL;
}
