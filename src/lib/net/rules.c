#include "lib/net/rules.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

enum { RULES_READ_MAX = 2048 }; /* a record may be damaged; no policy has so many */

const struct rule public_rule = {(char[]){"(public)"}};

struct rule *rules_add(struct rules *rules)
{
    rules->items = xgrow(rules->items, rules->count, sizeof *rules->items);
    rules->items[rules->count] = (struct rule){0};
    return &rules->items[rules->count++];
}

static char *copy_text(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

static struct strv copy_list(const struct strv *list)
{
    struct strv copy = {0};

    STRV_FOREACH (item, list)
        strv_add(&copy, item);
    return copy;
}

struct rule *rules_add_copy(struct rules *rules, const struct rule *rule)
{
    struct rule *copy = rules_add(rules);

    *copy = *rule;
    copy->host = xstrdup(rule->host);
    copy->address = copy_text(rule->address);
    copy->methods = copy_list(&rule->methods);
    copy->paths = copy_list(&rule->paths);
    copy->graphql = copy_list(&rule->graphql);
    copy->push = copy_list(&rule->push);
    copy->confirm = copy_list(&rule->confirm);
    copy->owner = copy_text(rule->owner);
    copy->expires = copy_text(rule->expires);
    copy->place = copy_text(rule->place);
    return copy;
}

void rules_drop_last(struct rules *rules)
{
    struct rule *rule = &rules->items[--rules->count];

    free(rule->host);
    free(rule->address);
    strv_free(&rule->methods);
    strv_free(&rule->paths);
    strv_free(&rule->graphql);
    strv_free(&rule->push);
    strv_free(&rule->confirm);
    free(rule->owner);
    free(rule->expires);
    free(rule->place);
}

void rules_free(struct rules *rules)
{
    while (rules->count)
        rules_drop_last(rules);
    free(take(&rules->items));
}

/* A policy marks a word with `prefix` if it would otherwise be taken for a mistake. */
static void read_words(const json_t *list, const char *prefix, struct strv *words)
{
    AUTO_STRV struct strv marked = {0};

    json_to_strv(list, &marked);
    STRV_FOREACH (word, &marked)
        strv_add(words, text_after(word, prefix) ?: word);
}

static int read_rule(const json_t *entry, struct rules *rules)
{
    json_int_t port = json_integer_value(json_object_get(entry, "port"));
    const char *host = json_string_value(entry) ?: json_word(entry, "host");
    struct endpoint endpoint = {ANY_NAME};

    if (port < 0 || port > PORT_MAX || rules->count == RULES_READ_MAX)
        return fail("a rule is out of bounds");
    if (!text_is(host, ANY_NAME) && endpoint_parse_pattern(host, &endpoint) < 0)
        return -1;

    struct rule *rule = rules_add(rules);
    rule->host = xstrdup(endpoint.host);
    rule->port = endpoint.port ?: (uint64_t)port;
    rule->address = json_to_bytes(json_object_get(entry, "address"));
    rule->private = json_is_true(json_object_get(entry, "private"));
    rule->tunnel = json_is_true(json_object_get(entry, "tunnel"));
    rule->owner = json_to_bytes(json_object_get(entry, "owner"));
    rule->expires = json_to_bytes(json_object_get(entry, "expires"));
    rule->untrusted = json_is_true(json_object_get(entry, "untrusted"));
    rule->confirms_rest = text_is(json_word(entry, "otherwise"), "confirm");
    rule->harmless = json_is_false(json_object_get(entry, "writes"));
    read_words(json_object_get(entry, "confirm"), "=", &rule->confirm);
    read_words(json_object_get(entry, "methods"), "=", &rule->methods);
    json_to_strv(json_object_get(entry, "paths"), &rule->paths);
    json_to_strv(json_object_get(entry, "graphql"), &rule->graphql);
    read_words(json_object_get(entry, "push"), "refs/heads/", &rule->push);
    return 0;
}

int rules_read(const json_t *list, struct rules *rules)
{
    int result = 0;

    for (size_t i = 0; i < json_array_size(list); i++)
        result |= read_rule(json_array_get(list, i), rules);
    return result;
}

int rule_set_read(const json_t *network, struct rule_set *set)
{
    set->is_public = text_is(json_word(network, "egress"), "public");
    return rules_read(json_object_get(network, "allow"), &set->allow) |
           rules_read(json_object_get(network, "deny"), &set->deny) |
           rules_read(json_object_get(network, PUBLIC_ONLY), &set->public_only);
}

void rule_set_free(struct rule_set *set)
{
    rules_free(&set->allow);
    rules_free(&set->deny);
    rules_free(&set->public_only);
}

static bool is_private_range(const struct rule *rule)
{
    struct address_range range;

    return host_is_range(rule->host) && range_parse(rule->host, &range) &&
           range_classify(range).reach == REACH_PRIVATE;
}

static bool range_opens(const struct rule *rule, const char *host)
{
    struct address_range wanted;

    if (!range_parse(host, &wanted))
        return false;

    struct address_class class = range_classify(wanted);
    return range_can_open(class) &&
           (class.reach == REACH_PUBLIC || rule->private || is_private_range(rule));
}

bool rule_covers(const struct rule *rule, const char *host, unsigned port)
{
    return (!port || (rule->port ? rule->port == port : port_is_web(port))) &&
           host_covers(rule->host, host) && (!host_is_range(rule->host) || range_opens(rule, host));
}

const struct rule *rules_find(const struct rules *rules, const char *host, unsigned port)
{
    FOREACH (rule, rules)
        if (rule_covers(rule, host, port))
            return rule;
    return NULL;
}

bool rules_leave(const struct rules *only, const char *host, unsigned port)
{
    if (!only)
        return true;
    FOREACH (entry, only)
        if (host_covers(entry->host, host) && (!port || !entry->port || entry->port == port))
            return true;
    return false;
}

bool rule_has_operations(const struct rule *rule)
{
    return rule->graphql.count || rule->push.count;
}

bool rule_allows_only_queries(const struct rule *rule)
{
    STRV_FOREACH (kind, &rule->graphql)
        if (!text_is(kind, operation_word(OPERATION_QUERY)))
            return false;
    return rule->graphql.count;
}

bool rule_is_narrowed(const struct rule *rule)
{
    return rule->methods.count || rule->paths.count || rule_has_operations(rule);
}

bool rule_is_inspected(const struct rule *rule)
{
    return rule_is_narrowed(rule) || rule->confirm.count;
}

time_t rule_end(const struct rule *rule)
{
    struct tm day = {0};

    if (!rule->expires)
        return 0;
    strptime(rule->expires, "%F", &day);
    day.tm_mday++;
    return timegm(&day);
}

struct endpoint_text rule_text(const struct rule *rule)
{
    return endpoint_text(rule->host, (unsigned)rule->port);
}

bool rule_has_expired(const struct rule *rule, time_t now)
{
    return rule->expires && now >= rule_end(rule);
}

bool rule_covers_to_deny(const struct rule *rule, const char *host, unsigned port)
{
    return (!rule->port || rule->port == port) && host_covers(rule->host, host);
}

static bool denies_all(const struct rule *rule, const char *host, unsigned port)
{
    return !rule_is_narrowed(rule) && rule_covers_to_deny(rule, host, port);
}

const struct rule *rules_deny_address(const struct rules *deny, struct in6_addr address,
                                      unsigned port)
{
    struct in6_addr forms[] = {address, address_behind_nat64(address)};
    struct endpoint named;

    for (size_t i = 0; deny->count && i < COUNT(forms); i++) {
        struct address_text plain = address_text(forms[i]);

        (void)host_parse(plain.text, &named); /* a rule has 127.0.0.1 as LOCALHOST */
        FOREACH (rule, deny)
            if (denies_all(rule, plain.text, port) || denies_all(rule, named.host, port))
                return rule;
    }
    return NULL;
}

/* No public server has a local name. This matters behind a proxy, which resolves names itself. */
static bool may_be_public(const char *host)
{
    static const char *const local[] = {"*.localhost", "*.local", "*.internal", "*.home.arpa"};
    struct address_range range;

    if (range_parse(host, &range))
        return range_classify(range).reach == REACH_PUBLIC;
    for (size_t i = 0; i < COUNT(local); i++)
        if (host_covers(local[i], host))
            return false;
    return strchr(host, '.');
}

bool rules_open_to_public(const struct rule_set *set, const char *host, unsigned port)
{
    bool is_left = !set->public_only.count;

    FOREACH (part, &set->public_only)
        is_left |= (!port || !part->port || part->port == port) && host_covers(part->host, host);
    return set->is_public && is_left && may_be_public(host);
}

/* Not _http or _https: apt would follow their answers to hosts that no rule allows. */
const char *name_without_service(const char *name)
{
    static const char *const services[] = {
        "_mongodb._tcp.",     "_ldap._tcp.",         "_ldaps._tcp.",       "_kerberos._tcp.",
        "_imap._tcp.",        "_imaps._tcp.",        "_submission._tcp.",  "_submissions._tcp.",
        "_xmpp-client._tcp.", "_xmpps-client._tcp.", "_etcd-client._tcp.", "_etcd-client-ssl._tcp.",
        "_sip._tcp.",         "_sips._tcp.",
    };

    for (size_t i = 0; i < COUNT(services); i++)
        if (text_after(name, services[i]))
            return text_after(name, services[i]);
    return name;
}

struct rule_decision rules_decide_records(const struct rule_set *set, const char *name, bool is_srv,
                                          time_t now)
{
    const char *base = is_srv ? name_without_service(name) : name;

    FOREACH (rule, &set->deny)
        if (denies_all(rule, name, 0) || denies_all(rule, base, 0))
            return (struct rule_decision){REASON_DENY_RULE, rule};
    FOREACH (rule, &set->allow)
        if ((text_is(rule->host, name) || text_is(rule->host, base)) &&
            rules_leave(set->only, rule->host, 0) && !rule_has_expired(rule, now) &&
            !host_is_address(rule->host) && !rule->address)
            return (struct rule_decision){REASON_NONE, rule};
    return (struct rule_decision){REASON_RECORD_TYPE};
}

struct route rules_route(const struct rule_set *set, const char *host, unsigned port, time_t now)
{
    struct route route = {0};

    FOREACH (rule, &set->allow)
        if (rule_covers(rule, host, port) && !rule_has_expired(rule, now)) {
            route.address = rule->address ?: route.address;
            route.private |= rule->private || is_private_range(rule);
            route.is_listed |= !host_is_range(rule->host);
            route.tunnel = rule->tunnel ? rule : route.tunnel;
            route.narrowed |= rule_is_inspected(rule);
        }
    FOREACH (rule, &set->deny)
        route.narrowed |= rule_covers_to_deny(rule, host, port) && rule_is_narrowed(rule);
    return route;
}

size_t rules_number(const struct rules *rules, const char *host)
{
    size_t number = 0;

    while (number < rules->count && !text_is(rules->items[number].host, host))
        number++;
    return number;
}
