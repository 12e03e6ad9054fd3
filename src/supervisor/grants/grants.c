#include "supervisor/grants/grants.h"

#include "box/identity.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/net/decision.h"
#include "policy/narrow.h"
#include "policy/tunnels.h"
#include "record/recorded.h"

#include <sys/param.h>

static bool is_rule(struct access access)
{
    return access.kind == ACCESS_ALLOW;
}

static bool is_path(struct access access)
{
    return access.kind == ACCESS_READ || access.kind == ACCESS_WRITE;
}

/* A path is one grant, whether for reading or for writing. */
static struct grant *find(const struct grants *grants, struct access access)
{
    for (size_t i = 0; i < grants->count; i++)
        if ((is_path(access) ? is_path(grants->items[i].access)
                             : grants->items[i].access.kind == access.kind) &&
            text_is(grants->items[i].access.target, access.target))
            return &grants->items[i];
    return NULL;
}

static void grant_free(struct grant *grant)
{
    access_free(&grant->access);
    fd_close(&grant->mount);
}

static int record_grant(const struct grants *grants, struct access access, const char *change,
                        const char *by, json_t *duration)
{
    bool is_own =
        by && (text_is(by, "command") || text_is(by, "console") || text_is(by, "terminal"));

    return record_add(grants->record, SOURCE_SUPERVISOR, "grant",
                      json_pack("{ss so ss* ss* so* so*}", "change", change,
                                access_name(access.kind), json_bytes(access.target), "by", by,
                                "who", is_own ? identity_of_caller() : NULL, "for_s", duration,
                                "tunnel", access.tunnel ? json_true() : NULL));
}

/* Rules */

static char *spell_rule(const char *text)
{
    struct endpoint endpoint;

    if (endpoint_parse_pattern(text, &endpoint) < 0)
        return NULL;
    return xstrdup(endpoint_text(endpoint.host, endpoint.port).text);
}

static char *check_rule(const struct policy *policy, struct access wanted)
{
    const char *text = wanted.target;
    struct endpoint endpoint;

    if (endpoint_parse_pattern(text, &endpoint) < 0 ||
        policy_check_rule(policy, &(struct rule){endpoint.host, endpoint.port}) < 0 ||
        tunnel_check(policy, &policy->rules.allow,
                     &(struct rule){endpoint.host, endpoint.port, .tunnel = wanted.tunnel}) < 0)
        return NULL;

    SCOPED(rules_free) struct rules clients = {0};
    const struct attempt attempt = {endpoint.host, endpoint.port};
    struct rule_decision decision =
        rules_decide(&(struct rule_set){.deny = policy->rules.deny}, attempt, 0);

    rules_read(json_object_get(policy->narrowing, "deny"), &clients);
    if (decision.reason != REASON_DENY_RULE)
        decision = rules_decide(&(struct rule_set){.deny = clients}, attempt, 0);
    if (decision.reason != REASON_DENY_RULE)
        return spell_rule(text);
    (void)fail("the deny rule %s forbids it, and a grant cannot override a deny rule",
               rule_text(decision.rule).text);
    return NULL;
}

static json_t *policy_rules(struct grants *grants)
{
    if (!grants->policy_rules) {
        json_auto_t *policy = policy_describe(grants->policy);

        grants->policy_rules = json_incref(json_object_get(
            json_object_get(json_object_get(policy, "sandbox"), "network"), "allow"));
    }
    return grants->policy_rules;
}

/* The gateway is told when each ends, so a supervisor that is suspended prolongs none. */
static json_t *rule_of(const struct grant *grant)
{
    return json_pack("{ss sb sI}", "host", grant->access.target, "tunnel", grant->access.tunnel,
                     "until_ns", (json_int_t)grant->until_ns);
}

static json_t *all_rules(struct grants *grants)
{
    json_t *rules = json_copy(policy_rules(grants));

    for (size_t i = 0; i < grants->count; i++)
        if (is_rule(grants->items[i].access))
            json_array_append_new(rules, rule_of(&grants->items[i]));
    return rules;
}

/* `added` is a grant that is not in the list yet, or NULL. */
static int send_rules(struct grants *grants, const struct grant *added)
{
    json_auto_t *rules = all_rules(grants);

    if (added)
        json_array_append_new(rules, rule_of(added));
    return grants->enforcer->set_rules(grants->box, rules);
}

bool grants_would_widen_rule(const struct grants *grants, struct access access)
{
    struct endpoint endpoint;

    if (!is_rule(access) || endpoint_parse_pattern(access.target, &endpoint) < 0)
        return false;
    FOREACH (rule, &grants->policy->rules.allow)
        if (rule_is_narrowed(rule) &&
            (host_covers(rule->host, endpoint.host) || host_covers(endpoint.host, rule->host)) &&
            (rule_covers(rule, rule->host, endpoint.port ?: PORT_HTTPS) ||
             (!endpoint.port && rule->port == PORT_HTTP)))
            return true;
    return false;
}

const char *grants_unasked_tunnel(const struct grants *grants, struct access access)
{
    struct endpoint place;

    if (!is_rule(access) || access.tunnel || policy_has_network(grants->policy) ||
        endpoint_parse_pattern(access.target, &place) < 0 ||
        (place.port && !port_is_web(place.port)))
        return NULL;
    return "this box started with no network rule and does not trust the gateway, so its TLS to "
           "that host is tunnelled, and not inspected";
}

bool grants_allow(struct grants *grants, struct access access)
{
    SCOPED(rules_free) struct rules rules = {0};
    json_auto_t *list = all_rules(grants);
    struct endpoint endpoint;

    rules_read(list, &rules);
    return is_rule(access) && endpoint_parse_pattern(access.target, &endpoint) == 0 &&
           rules_find(&rules, endpoint.host, endpoint.port) &&
           (!grants->policy->narrowing ||
            policy_check_narrowed(grants->policy, access.target) == 0);
}

/* Giving */

char *grants_check(const struct grants *grants, struct access wanted)
{
    if (is_rule(wanted))
        return check_rule(grants->policy, wanted);
    if (is_path(wanted))
        return grants->enforcer->check_path(grants->box, grants, wanted.target,
                                            wanted.kind == ACCESS_WRITE);
    (void)fail("only --allow, --read and --write can be asked for");
    return NULL;
}

bool grants_have(const struct grants *grants, struct access access)
{
    const struct grant *known = find(grants, access);

    return known && known->access.kind == access.kind;
}

static int enforce(struct grants *grants, struct grant *grant)
{
    struct access access = grant->access;

    if (is_rule(access))
        return grants->enforcer->open_host(grants->box, access.target) ?: send_rules(grants, grant);
    grant->mount = grants->enforcer->mount(grants->box, access.target, access.kind == ACCESS_WRITE);
    return grant->mount < 0;
}

static int64_t end_of(double for_s)
{
    return for_s >= FOR_THE_RUN ? INT64_MAX : clock_ns() + (int64_t)(for_s * NS_PER_S);
}

static void add_grant(struct grants *grants, struct grant grant)
{
    grants->items = xgrow(grants->items, grants->count, sizeof grant);
    grants->items[grants->count++] = grant;
}

int grants_give(struct grants *grants, struct access wanted, bool is_exact, double for_s,
                const char *by)
{
    SCOPED(grant_free)
    struct grant grant = {{wanted.kind, grants_check(grants, wanted), wanted.tunnel}, 0, -1};

    if (!grant.access.target)
        return 1;
    if (is_exact && !text_is(grant.access.target, wanted.target))
        return fail_softly("it now leads to %s, which is not what was shown", grant.access.target);

    struct grant *known = find(grants, grant.access);
    if (known ? known->access.kind != wanted.kind : grants->count == LIVE_GRANTS_MAX)
        return fail_softly(known ? "it is already granted with different access; revoke that first"
                                 : "there are too many grants; revoke some");

    /* It is in the record before it can be used. */
    grant.until_ns = end_of(for_s);
    if (record_grant(grants, grant.access, "granted", by, grant_duration_describe(for_s)) < 0)
        return -1;
    if (known) {
        known->until_ns = grant.until_ns;
        known->access.tunnel = wanted.tunnel;
        return is_rule(wanted) ? send_rules(grants, NULL) : 0;
    }

    int result = enforce(grants, &grant);
    if (result)
        return result < 0 || record_grant(grants, grant.access, "failed", NULL, NULL) < 0 ? -1 : 1;
    add_grant(grants, grant);
    grant = (struct grant){.mount = -1};
    return 0;
}

int grants_publish(struct grants *grants, struct port_map *map, double for_s, const char *by)
{
    struct port_map_text spelled = port_map_text(*map);
    struct access access = {ACCESS_PUBLISH, spelled.text};
    struct grant *known = find(grants, access);

    if (known) {
        known->until_ns = end_of(for_s);
    } else {
        if (grants->count == LIVE_GRANTS_MAX)
            return fail_softly("there are too many grants; revoke some");
        if (grants->enforcer->publish(grants->box, map))
            return 1;
        spelled = port_map_text(*map);
        add_grant(grants,
                  (struct grant){{ACCESS_PUBLISH, xstrdup(spelled.text)}, end_of(for_s), -1});
    }
    return record_grant(grants, access, "granted", by, grant_duration_describe(for_s));
}

/* Taking back */

/* If it cannot be taken back, the run must not go on as if it had been. */
static int take_back(struct grants *grants, struct access access, int mount, const char *change,
                     const char *by)
{
    if ((is_rule(access) ? send_rules(grants, NULL)
         : is_path(access)
             ? grants->enforcer->unmount(grants->box, mount)
             : grants->enforcer->unpublish(grants->box, policy_port(access.target))) < 0)
        return fail_context("cannot revoke %s, so the box was stopped", access.target);
    return record_grant(grants, access, change, by, NULL);
}

static int remove_grant(struct grants *grants, struct grant *known, const char *change,
                        const char *by)
{
    SCOPED(grant_free) struct grant grant = *known;

    *known = grants->items[--grants->count];
    return take_back(grants, grant.access, grant.mount, change, by);
}

/* A host with no port stands for all of its rules: to revoke too much is the safer mistake. */
static bool is_meant(const char *rule, const char *named)
{
    const char *rest = text_after(rule, named);

    return rest && (!*rest || *rest == ':');
}

/* Returns how many there were. */
static size_t drop_policy_rules(struct grants *grants, const char *named)
{
    json_t *rules = policy_rules(grants);
    size_t before = json_array_size(rules);

    for (size_t i = before; i-- > 0;) {
        const json_t *rule = json_array_get(rules, i);
        unsigned port = recorded_port(rule);

        if (is_meant(json_string_value(rule) ?: endpoint_text(json_word(rule, "host"), port).text,
                     named))
            json_array_remove(rules, i);
    }
    return before - json_array_size(rules);
}

/* The policy's own rules go only if no grant is meant, so that to undo a grant does just that. */
static int revoke_rules(struct grants *grants, struct access named, const char *by)
{
    size_t before = grants->count;

    for (size_t i = before; i-- > 0;) {
        struct grant *grant = &grants->items[i];

        if (is_rule(grant->access) && is_meant(grant->access.target, named.target) &&
            remove_grant(grants, grant, "revoked", by) < 0)
            return -1;
    }
    if (grants->count < before)
        return 0;
    if (!drop_policy_rules(grants, named.target))
        return fail_softly(
            "no rule matches %s exactly; name it as `motte log` does, or without a port",
            named.target);
    return take_back(grants, named, -1, "revoked", by);
}

/* It takes back every port that is meant, whether a grant or the policy has published it. */
static int revoke_ports(struct grants *grants, const char *text, const char *by)
{
    struct port_map named;
    bool any = false;

    if (port_map_parse(text, &named) < 0)
        return 1;
    for (struct port_map map = named; grants->enforcer->find_port(grants->box, &map); map = named) {
        struct port_map_text spelled = port_map_text(map);
        struct access access = {ACCESS_PUBLISH, spelled.text};
        struct grant *known = find(grants, access);

        if ((known ? remove_grant(grants, known, "revoked", by)
                   : take_back(grants, access, -1, "revoked", by)) < 0)
            return -1;
        any = true;
    }
    return any ? 0 : fail_softly("%s is not published; `motte ps` lists the ports that are", text);
}

int grants_revoke(struct grants *grants, struct access named, const char *by)
{
    if (named.kind == ACCESS_PUBLISH)
        return revoke_ports(grants, named.target, by);

    AUTO_ACCESS struct access exact = {
        named.kind, is_rule(named) ? spell_rule(named.target)
                                   : realpath(named.target, NULL) ?: xstrdup(named.target)};

    if (is_rule(exact))
        return exact.target ? revoke_rules(grants, exact, by) : 1;

    struct grant *known = find(grants, exact);
    if (!known)
        return fail_softly(
            "%s was not granted to the running box; paths in the policy cannot be revoked",
            exact.target);
    return remove_grant(grants, known, "revoked", by);
}

int64_t grants_next_expiry(const struct grants *grants)
{
    int64_t next = INT64_MAX;

    for (size_t i = 0; i < grants->count; i++)
        next = MIN(next, grants->items[i].until_ns);
    return next;
}

int grants_expire(struct grants *grants)
{
    for (size_t i = grants->count; i-- > 0;)
        if (grants->items[i].until_ns <= clock_ns() &&
            remove_grant(grants, &grants->items[i], "expired", NULL) < 0)
            return -1;
    return 0;
}

void grants_free(struct grants *grants)
{
    while (grants->count)
        grant_free(&grants->items[--grants->count]);
    free(take(&grants->items));
    json_decref(take(&grants->policy_rules));
}
