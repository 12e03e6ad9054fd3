#include "policy/tunnels.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/net/url.h"

struct search {
    const struct rule *tunnel;
    bool wants_whole; /* only what takes every connection of that rule, in every run */
    char *found;
};

/* With no port, a deny rule is for every port, and all else for 80 and 443. */
static bool has_port(const struct rule *rule, unsigned port, bool is_deny)
{
    return rule->port ? rule->port == port : is_deny || port_is_web(port);
}

static bool meets(const struct search *search, const struct rule *other, bool is_deny)
{
    const struct rule *tunnel = search->tunnel;

    return !search->found && has_port(other, (unsigned)tunnel->port ?: PORT_HTTPS, is_deny) &&
           (host_covers(other->host, tunnel->host) ||
            (!search->wants_whole && host_covers(tunnel->host, other->host)));
}

static void search_rules(struct search *search, const struct rules *rules, bool is_deny)
{
    FOREACH (rule, rules)
        if (rule_is_inspected(rule) && !(search->wants_whole && rule->expires) &&
            meets(search, rule, is_deny))
            search->found = xformat("the %srule for %s (%s) looks at requests",
                                    is_deny ? "deny " : "", rule_text(rule).text, rule->place);
}

static void search_credentials(struct search *search, const struct policy *policy)
{
    struct url url;

    POLICY_CREDENTIALS_FOREACH (each, policy)
        FOREACH (host, each.hosts)
            if (!(search->wants_whole && each.optional) && meets(search, host, false))
                search->found = xformat("the %s '%s' is sent to %s", each.kind, each.name,
                                        rule_text(host).text);
    FOREACH (login, &policy->logins)
        STRV_FOREACH (text, &login->token_urls)
            if (url_parse(text, &url) == 0 &&
                meets(search, &(struct rule){url.endpoint.host, url.endpoint.port}, false))
                search->found = xformat("the login '%s' gets its tokens from %s", login->name,
                                        url.endpoint.host);
}

/* A site is among the allow rules. A setup has no secret or login. */
static char *find(const struct policy *policy, const struct rules *allow, struct search search)
{
    search_rules(&search, allow, false);
    search_rules(&search, &policy->rules.deny, true);
    if (allow == &policy->rules.allow)
        search_credentials(&search, policy);
    return search.found;
}

int tunnel_check(const struct policy *policy, const struct rules *allow, const struct rule *rule)
{
    if (!rule->tunnel)
        return 0;
    if (rule_is_inspected(rule))
        return fail("the gateway cannot see the requests in a tunnel, so this rule cannot limit or "
                    "confirm them; remove `tunnel`, or the keys that look at requests");

    AUTO_FREE char *cause = find(policy, allow, (struct search){rule, .wants_whole = true});
    return cause ? fail("%s cannot be tunnelled, because %s; remove one of the two",
                        rule_text(rule).text, cause)
                 : 0;
}

char *tunnel_exception(const struct policy *policy, const struct rule *rule)
{
    return rule->tunnel ? find(policy, &policy->rules.allow, (struct search){rule}) : NULL;
}
