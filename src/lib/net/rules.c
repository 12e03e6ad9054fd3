#include "lib/net/rules.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/net/url_path.h"

enum { RULES_READ_MAX = 2048 }; /* a record may be damaged; no policy has so many */

const struct rule public_rule = {(char[]){"(public)"}};

struct rule *rules_add(struct rules *rules)
{
    rules->items = xgrow(rules->items, rules->count, sizeof *rules->items);
    rules->items[rules->count] = (struct rule){0};
    return &rules->items[rules->count++];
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
    json_to_strv(json_object_get(entry, "confirm"), &rule->confirm);
    json_to_strv(json_object_get(entry, "methods"), &rule->methods);
    json_to_strv(json_object_get(entry, "paths"), &rule->paths);
    json_to_strv(json_object_get(entry, "graphql"), &rule->graphql);
    json_to_strv(json_object_get(entry, "push"), &rule->push);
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

static bool has_expired(const struct rule *rule, time_t now)
{
    return rule->expires && now >= rule_end(rule);
}

static bool any_path(const struct rule *rule, const char *path,
                     bool (*matches)(const char *pattern, const char *path))
{
    STRV_FOREACH (pattern, &rule->paths)
        if (matches(pattern, path))
            return true;
    return false;
}

static bool may_match_path(const struct rule *rule, const char *path)
{
    return !path || !rule->paths.count || !url_path_is_plain(path) ||
           any_path(rule, path, url_path_may_match);
}

static bool may_be_push(const char *path)
{
    return !url_path_is_plain(path) || url_path_may_match(PUSH_PATHS, path);
}

/* One of the things that a server may take a request for: one method, and one operation. */
struct request_case {
    const char *method; /* NULL for a `_method` that cannot be read */
    const char *path;
    const struct operation *operation; /* NULL if none was read */
};

static size_t count_cases(struct attempt attempt)
{
    const struct meaning *meaning = attempt.meaning;

    return meaning ? (1 + meaning->methods.count + !!meaning->method_error) * (meaning->count ?: 1)
                   : 1;
}

static struct request_case case_of(struct attempt attempt, size_t number)
{
    const struct meaning *meaning = attempt.meaning;
    size_t operations = meaning ? meaning->count : 0, method = number / (operations ?: 1);

    return (struct request_case){
        !meaning || !method                ? attempt.method
        : method <= meaning->methods.count ? meaning->methods.items[method - 1]
                                           : NULL,
        attempt.path, operations ? &meaning->items[number % operations] : NULL};
}

/* A deletion or an option is never allowed. An option can merge a branch, or publish a project. */
static enum reason match_push(const struct rule *rule, struct request_case request, bool to_deny)
{
    const struct operation *operation = request.operation;
    bool prepares = operation && operation->kind == OPERATION_PREPARE;

    if (!url_path_is_plain(request.path))
        return REASON_AMBIGUOUS;
    if (to_deny ? !may_be_push(request.path)
                : !url_path_surely_matches(PUSH_PATHS, request.path) &&
                      !(prepares && url_path_surely_matches(REFS_PATHS, request.path)))
        return REASON_PATH;
    if (!operation || !operation_is_git(operation))
        return REASON_UNREADABLE;
    if (operation->kind == OPERATION_PUSH || (to_deny && operation->kind == OPERATION_DELETE))
        return branch_matches(&rule->push, operation->name, !to_deny) ? REASON_NONE : REASON_PUSH;
    return prepares && !to_deny ? REASON_NONE : REASON_PUSH;
}

static enum reason match_operation(const struct rule *rule, struct request_case request,
                                   bool to_deny)
{
    if (rule->push.count)
        return match_push(rule, request, to_deny);
    if (!rule->graphql.count)
        return REASON_NONE;
    if (!request.operation || operation_is_git(request.operation))
        return REASON_UNREADABLE;
    return strv_has(&rule->graphql, operation_word(request.operation->kind)) ? REASON_NONE
                                                                             : REASON_OPERATION;
}

/* Why an allow or deny rule does not match a request to its host, if it does not. */
static enum reason match_request(const struct rule *rule, struct request_case request, bool to_deny)
{
    if (rule->methods.count && request.method && !strv_has(&rule->methods, request.method))
        return REASON_METHOD;
    if (rule->paths.count && !url_path_is_plain(request.path))
        return REASON_AMBIGUOUS;
    if (rule->paths.count &&
        !any_path(rule, request.path, to_deny ? url_path_may_match : url_path_surely_matches))
        return REASON_PATH;
    return match_operation(rule, request, to_deny)
               ?: (rule->methods.count && !request.method ? REASON_UNREADABLE : REASON_NONE);
}

static bool is_in_doubt(enum reason reason)
{
    return reason == REASON_AMBIGUOUS || reason == REASON_UNREADABLE;
}

static enum reason match_allow(const struct rule *rule, struct attempt attempt,
                               struct request_case request, time_t now)
{
    if (!rule_covers(rule, attempt.host, 0))
        return REASON_UNLISTED;
    if (!rule_covers(rule, attempt.host, attempt.port))
        return REASON_PORT;
    if (rule->confirms_rest && attempt.only_seems_to_read)
        return REASON_METHOD;
    return (attempt.method ? match_request(rule, request, false) : REASON_NONE)
               ?: (has_expired(rule, now) ? REASON_EXPIRED : REASON_NONE);
}

static bool deny_covers(const struct rule *rule, const char *host, unsigned port)
{
    return (!rule->port || rule->port == port) && host_covers(rule->host, host);
}

static enum reason match_deny(const struct rule *rule, struct attempt attempt,
                              struct request_case request)
{
    if (!deny_covers(rule, attempt.host, attempt.port))
        return REASON_NONE;
    if (!attempt.method)
        return rule_is_narrowed(rule) ? REASON_NONE : REASON_DENY_RULE;

    enum reason miss = match_request(rule, request, true);
    return miss == REASON_NONE ? REASON_DENY_RULE : is_in_doubt(miss) ? miss : REASON_NONE;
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
            if (!rule_is_narrowed(rule) &&
                (deny_covers(rule, plain.text, port) || deny_covers(rule, named.host, port)))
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

static struct rule_decision decide_case(const struct rule_set *set, struct attempt attempt,
                                        struct request_case request, time_t now)
{
    struct rule_decision nearest = {REASON_UNLISTED};
    enum reason reason;
    struct in6_addr address;

    if (address_parse(attempt.host, &address) && address_is_synthetic(address))
        return (struct rule_decision){REASON_RESERVED_ADDRESS};
    FOREACH (rule, &set->deny)
        if ((reason = match_deny(rule, attempt, request)))
            return (struct rule_decision){reason, rule};
    FOREACH (rule, &set->allow) {
        if (!(reason = match_allow(rule, attempt, request, now)))
            return (struct rule_decision){REASON_NONE, rule};
        if (reason > nearest.reason)
            nearest = (struct rule_decision){reason, reason == REASON_EXPIRED ? rule : NULL};
    }
    if (nearest.reason <= REASON_PORT && set->is_public &&
        rules_open_to_public(set, attempt.host, attempt.port) &&
        !rules_find(&set->original, attempt.host, attempt.port))
        return (struct rule_decision){REASON_NONE, &public_rule};
    return nearest;
}

/* A refusal that no approval can lift comes before any other. */
struct rule_decision rules_decide(const struct rule_set *set, struct attempt attempt, time_t now)
{
    struct rule_decision worst = {0};

    for (size_t i = 0; i < count_cases(attempt); i++) {
        struct rule_decision decision = decide_case(set, attempt, case_of(attempt, i), now);

        if (decision.reason == REASON_DENY_RULE || is_in_doubt(decision.reason))
            return decision;
        if (!i || (decision.reason && !worst.reason))
            worst = decision;
    }
    return worst;
}

/* Not _http or _https: apt would follow their answers to hosts that no rule allows. */
static const char *without_service(const char *name)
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
    const char *base = is_srv ? without_service(name) : name;

    FOREACH (rule, &set->deny)
        if (match_deny(rule, (struct attempt){name}, (struct request_case){0}) ||
            match_deny(rule, (struct attempt){base}, (struct request_case){0}))
            return (struct rule_decision){REASON_DENY_RULE, rule};
    FOREACH (rule, &set->allow)
        if ((text_is(rule->host, name) || text_is(rule->host, base)) && !has_expired(rule, now) &&
            !host_is_address(rule->host) && !rule->address)
            return (struct rule_decision){REASON_NONE, rule};
    return (struct rule_decision){REASON_RECORD_TYPE};
}

const struct rule *rules_otherwise(const struct rule_set *set, struct attempt attempt,
                                   struct rule_decision decision, time_t now)
{
    if (decision.reason != REASON_METHOD && decision.reason != REASON_PATH &&
        decision.reason != REASON_OPERATION && decision.reason != REASON_PUSH &&
        decision.reason != REASON_EXPIRED)
        return NULL;
    FOREACH (rule, &set->allow)
        if (rule->confirms_rest && rule_covers(rule, attempt.host, attempt.port) &&
            !has_expired(rule, now))
            return rule;
    return NULL;
}

struct route rules_route(const struct rule_set *set, const char *host, unsigned port, time_t now)
{
    struct route route = {0};

    FOREACH (rule, &set->allow)
        if (rule_covers(rule, host, port) && !has_expired(rule, now)) {
            route.address = rule->address ?: route.address;
            route.private |= rule->private || is_private_range(rule);
            route.is_listed |= !host_is_range(rule->host);
            route.tunnel = rule->tunnel ? rule : route.tunnel;
            route.narrowed |= rule_is_inspected(rule);
        }
    FOREACH (rule, &set->deny)
        route.narrowed |= deny_covers(rule, host, port) && rule_is_narrowed(rule);
    return route;
}

unsigned rules_needs(const struct rules *rules, struct attempt attempt)
{
    unsigned needs = 0, in_body = text_is(attempt.method, "POST") ? NEEDS_METHODS : 0;

    FOREACH (rule, rules) {
        unsigned own = (rule->graphql.count ? NEEDS_GRAPHQL : 0) |
                       (rule->methods.count || rule->confirm.count ? in_body : 0);

        if ((!own && !rule->push.count) || !deny_covers(rule, attempt.host, attempt.port))
            continue;
        /* A person who is asked about a push is told its refs. */
        if (rule->push.count ? may_be_push(attempt.path) || strstr(attempt.path, "/info/refs")
                             : rule->confirm.count && strstr(attempt.path, "/git-receive-pack"))
            own |= NEEDS_PUSH;
        if ((own & ~needs) && may_match_path(rule, attempt.path))
            needs |= own;
    }
    return needs;
}

static bool spells_out_push(const char *pattern, const char *path)
{
    return text_is(strrchr(pattern, '/') ?: "", "/git-receive-pack") &&
           url_path_surely_matches(pattern, path);
}

/* Only a server that speaks git does nothing for an empty push, so a rule must say that it does. */
static bool allows_operation(const struct rules *allow, struct attempt attempt,
                             struct request_case request, time_t now)
{
    bool prepares = request.operation->kind == OPERATION_PREPARE;

    FOREACH (rule, allow)
        if ((rule_has_operations(rule) ||
             (prepares && any_path(rule, request.path, spells_out_push))) &&
            !match_allow(rule, attempt, request, now))
            return true;
    return false;
}

static bool confirms(const struct rule *rule, struct request_case request, bool is_mutation)
{
    enum reason miss = match_operation(rule, request, true);

    return (!miss || is_in_doubt(miss)) &&
           (!request.method || strv_has(&rule->confirm, request.method) ||
            (is_mutation && strv_has(&rule->confirm, "POST")));
}

/* In any doubt, a rule that tightens applies, and one that loosens does not. */
static struct rule_flags flags_of_case(const struct rules *allow, struct attempt attempt,
                                       struct request_case request, time_t now)
{
    const struct operation *operation = request.operation;
    bool is_allowed = operation && allows_operation(allow, attempt, request, now);
    bool reads = is_allowed && operation_reads(operation);
    bool is_free_push = is_allowed && operation->kind == OPERATION_PUSH;
    bool may_mutate = operation ? !operation_is_git(operation) && !operation_reads(operation)
                                : attempt.meaning && attempt.meaning->error;
    struct request_case as_confirmed = request;
    struct rule_flags flags = {.harmless = reads};

    as_confirmed.method = reads ? "GET" : request.method;
    FOREACH (rule, allow) {
        if (!(rule->confirm.count || rule->untrusted || rule->harmless) ||
            !rule_covers(rule, attempt.host, attempt.port))
            continue;

        bool may_match = may_match_path(rule, attempt.path);
        flags.untrusted |= may_match && rule->untrusted;
        if (!attempt.method)
            continue;
        flags.confirm |= may_match && rule->confirm.count && (!is_free_push || rule->push.count) &&
                         confirms(rule, as_confirmed, may_mutate);
        flags.harmless |= rule->harmless && !may_mutate && !match_request(rule, request, false);
    }
    return flags;
}

struct rule_flags rules_flags(const struct rules *allow, struct attempt attempt, time_t now)
{
    struct rule_flags all = {.harmless = true};

    for (size_t i = 0; i < count_cases(attempt); i++) {
        struct rule_flags one = flags_of_case(allow, attempt, case_of(attempt, i), now);

        all = (struct rule_flags){all.confirm || one.confirm, one.untrusted,
                                  all.harmless && one.harmless};
    }
    return all;
}

size_t rules_number(const struct rules *rules, const char *host)
{
    size_t number = 0;

    while (number < rules->count && !text_is(rules->items[number].host, host))
        number++;
    return number;
}
