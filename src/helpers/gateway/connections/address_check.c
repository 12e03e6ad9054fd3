#include "helpers/gateway/connections/address_check.h"

#include "helpers/gateway/config.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

/* Whether the box chose the destination, out of all that a range or `egress: public` allows. */
static bool is_unlisted(const struct dial *dial)
{
    return !dial->route.is_listed &&
           (config.rules.is_public || (dial->rule && host_is_range(dial->rule->host)));
}

/* Through the upstream proxy the box could reach any host, and it may have a public address. */
static int find_proxies(unsigned port, struct addresses found[2])
{
    const struct endpoint *proxies[] = {&config.plain_proxy.endpoint, &config.other_proxy.endpoint};

    for (size_t i = 0; i < COUNT(proxies); i++)
        if (proxies[i]->port == port && resolve(proxies[i]->host, &found[i]) == 0)
            return 0;
    return 1;
}

static bool is_among(const struct addresses *addresses, struct in6_addr address)
{
    address = address_behind_nat64(address);
    for (size_t i = 0; i < addresses->count; i++)
        if (IN6_ARE_ADDR_EQUAL(&addresses->items[i], &address))
            return true;
    return false;
}

static int refuse(struct dial *dial, enum reason reason)
{
    dial->failure->reason = reason;
    return -1;
}

static int check_class(struct dial *dial, struct in6_addr address)
{
    const char *host = dial->route.address ?: dial->target->host;

    if ((host_is_address(host) || text_is(host, LOCALHOST)) && !is_unlisted(dial))
        return 0;

    struct address_class class = resolve_class(address);
    if (class.reach <= (dial->route.private ? REACH_PRIVATE : REACH_PUBLIC))
        return 0;
    (void)fail("%s; %s", class.name,
               class.reach != REACH_PRIVATE ? "`private: true` does not allow such an address"
               : dial->rule == &public_rule ? "it needs `private: true` in a rule of its own"
                                            : "its rule needs `private: true`");
    return refuse(dial, REASON_PRIVATE_ADDRESS);
}

static int check_one(struct dial *dial, struct in6_addr address, const struct addresses proxies[2])
{
    const struct rule *deny = rules_deny_address(&config.rules.deny, address, dial->target->port);

    dial->failure->rule = deny;
    if (deny) {
        (void)fail("it leads to %s", address_text(address).text);
        return refuse(dial, REASON_DENY_RULE);
    }
    if (is_among(&proxies[0], address) || is_among(&proxies[1], address)) {
        (void)fail("at %s", address_text(address).text);
        return refuse(dial, REASON_PROXY);
    }
    return check_class(dial, address);
}

int address_check(struct dial *dial)
{
    struct addresses *addresses = &dial->addresses, proxies[2] = {0};
    size_t kept = 0;

    if (is_unlisted(dial) && !find_proxies(dial->target->port, proxies))
        return 0;
    for (size_t i = 0; i < addresses->count; i++)
        if (check_one(dial, addresses->items[i], proxies) == 0)
            addresses->items[kept++] = addresses->items[i];
    if (kept)
        *dial->failure = (struct dial_failure){0};
    return (addresses->count = kept) ? 1 : -1;
}

const struct rule *address_check_again(const struct dial *dial)
{
    const struct rule *deny = NULL;

    for (size_t i = 0; !deny && i < dial->addresses.count; i++)
        deny = rules_deny_address(&config.rules.deny, dial->addresses.items[i], dial->target->port);
    return deny;
}
