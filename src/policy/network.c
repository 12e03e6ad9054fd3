/* The types of the keys beneath `network`. */
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/address.h"
#include "lib/net/url.h"
#include "lib/net/url_path.h"
#include "policy/document.h"
#include "policy/methods.h"
#include "policy/push.h"
#include "policy/tunnels.h"
#include "policy/types.h"

/* The parts of a rule */

/* From `host: name:port` and from `port:`, in either order. */
static int set_rule_port(struct rule *rule, uint64_t port)
{
    if (port && rule->port && port != rule->port)
        return fail("this rule has two ports; write a rule for each");
    rule->port = port ?: rule->port;
    return 0;
}

static int set_port(const struct setting *setting)
{
    uint64_t port;

    if (*setting->text && strpbrk(setting->text + 1, "-,"))
        return fail("a rule has one port; write a rule for each");
    return parse_whole(setting, &port) < 0 ? -1 : set_rule_port(setting->record, port);
}

static int check_reachable(const char *host)
{
    struct in6_addr address;

    if (address_parse(host, &address) && address_classify(address).reach == REACH_NONE)
        return fail("no connection can be made to %s, which is %s", host,
                    address_classify(address).name);
    return 0;
}

static int set_rule_host(struct rule *rule, const char *text)
{
    struct endpoint endpoint;

    if (endpoint_parse_pattern(text, &endpoint) < 0)
        return -1;
    rule->host = xstrdup(endpoint.host);
    return set_rule_port(rule, endpoint.port);
}

static int set_host(const struct setting *setting)
{
    return set_rule_host(setting->record, setting->text);
}

static int set_address(const struct setting *setting)
{
    if (!host_is_address(setting->text))
        return fail("address cannot be '%.64s'; write an IP address, with no port", setting->text);
    return check_reachable(setting->text) < 0 ? -1 : set_text(setting);
}

static int set_method(const struct setting *setting)
{
    AUTO_FREE char *method = method_from_policy(setting->text);

    return method ? add_item(setting, method) : -1;
}

static json_t *describe_methods(const struct key *key, const void *field)
{
    AUTO_STRV struct strv words = {0};

    STRV_FOREACH (method, (const struct strv *)field)
        strv_take(&words, xformat("%s%s", method_needs_mark(method) ? "=" : "", method));
    return describe_nonempty_list(key, &words);
}

static int set_url_path(const struct setting *setting)
{
    if (strpbrk(setting->text, "?#"))
        return fail("rules do not match query strings; end the path before the ? or #");
    if (!url_path_is_plain(setting->text))
        return fail("'%.64s' cannot match any request; start it with /, write %% as %%25, and "
                    "leave out . and ..",
                    setting->text);
    return add_item(setting, setting->text);
}

static int set_graphql(const struct setting *setting)
{
    for (enum operation_kind kind = OPERATION_QUERY; kind <= OPERATION_SUBSCRIPTION; kind++)
        if (strcasecmp(setting->text, operation_word(kind)) == 0)
            return add_item(setting, operation_word(kind));
    return fail("graphql cannot have '%.64s'; use query, mutation or subscription", setting->text);
}

static int set_inverted(const struct setting *setting)
{
    *(bool *)field_of(setting) = strcasecmp(setting->text, "false") == 0;
    return 0;
}

static json_t *describe_inverted(const struct key *key UNUSED, const void *field)
{
    return *(const bool *)field ? json_false() : NULL;
}

static int set_otherwise(const struct setting *setting)
{
    *(bool *)field_of(setting) = strcasecmp(setting->text, "confirm") == 0;
    if (!*(bool *)field_of(setting) && strcasecmp(setting->text, "deny") != 0)
        return fail("otherwise cannot be '%.64s'; use deny or confirm", setting->text);
    return 0;
}

static json_t *describe_otherwise(const struct key *key UNUSED, const void *field)
{
    return *(const bool *)field ? json_string("confirm") : NULL;
}

typedef char day_text[sizeof "YYYY-MM-DD"];

static bool read_day(const char *text, const char *spelling, day_text day)
{
    struct tm written = {0};
    const char *end = strptime(text, spelling, &written);
    struct tm real = written;

    timegm(&real);
    return end && !*end && real.tm_mday == written.tm_mday && real.tm_year + 1900 >= 1000 &&
           strftime(day, sizeof(day_text), "%F", &real);
}

/* Any spelling that can be read only one way: 30/06/2027 is one day, and 06/07/2027 is two. */
static int set_date(const struct setting *setting)
{
    static const char *const spellings[] = {
        "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d-%m-%Y", "%d/%m/%Y", "%d.%m.%Y",  "%m-%d-%Y",
        "%m/%d/%Y", "%m.%d.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d %Y", "%b %d, %Y",
    };
    day_text found = "", day;
    struct setting clean = *setting;

    for (size_t i = 0; i < COUNT(spellings); i++) {
        if (!read_day(setting->text, spellings[i], day))
            continue;
        if (*found && !text_is(found, day))
            return fail("expires cannot be '%.64s', which may be %s or %s; write it as YYYY-MM-DD",
                        setting->text, found, day);
        memcpy(found, day, sizeof day);
    }
    if (!*found)
        return fail("expires cannot be '%.64s'; write a day as YYYY-MM-DD", setting->text);
    clean.text = found;
    return set_text(&clean);
}

/* Whole rules */

static void *open_rule(const struct setting *setting)
{
    struct rule *rule = rules_add(field_of(setting));

    rule->place = xstrdup(setting->place);
    return rule;
}

static bool is_bare(const struct rule *rule)
{
    return !rule->address && !rule->private && !rule_is_inspected(rule) && !rule->untrusted &&
           !rule->harmless && !rule->tunnel && !rule->agent_only && !rule->owner && !rule->expires;
}

static int close_rule(const struct setting *setting)
{
    struct rules *rules = field_of(setting);
    struct rule *last = &rules->items[rules->count - 1];

    if (!last->host)
        return fail("this rule has no host; add `host: example.com`");
    if (last->graphql.count && last->push.count)
        return fail("no request is both GraphQL and a push; write a rule for each");
    if (last->push.count && last->methods.count)
        return fail("`push` already says which requests match; leave out `methods`");
    if (last->graphql.count && last->methods.count && !strv_has(&last->methods, "GET") &&
        !strv_has(&last->methods, "POST"))
        return fail("GraphQL is sent with POST or GET, so this rule would match nothing; leave out "
                    "`methods`");
    if (last->graphql.count && !last->paths.count)
        strv_split(&last->paths, GRAPHQL_PATHS " " GRAPHQL_PATHS "/", " ");
    if (last->push.count)
        push_complete_paths(&last->paths, rules == &setting->policy->rules.deny);
    if (last->confirms_rest && !rule_is_narrowed(last))
        return fail(
            "this rule allows every request, so `otherwise` would never apply; add `methods`");
    for (const struct rule *rule = rules->items; rule < last && is_bare(last); rule++)
        if (rule->port == last->port && text_is(rule->host, last->host) && is_bare(rule)) {
            rules_drop_last(rules);
            return 0;
        }
    if (rules->count > LIST_MAX)
        return fail("%s adds up to more than %d entries; shorten it", key_name(setting->key),
                    LIST_MAX);
    return 0;
}

static int set_rule(const struct setting *setting)
{
    return set_rule_host(open_rule(setting), setting->text) < 0 ? -1 : close_rule(setting);
}

static json_t *describe_rules(const struct key *key, const void *field)
{
    json_t *list = json_array();

    FOREACH (rule, (const struct rules *)field)
        json_array_append_new(list, is_bare(rule) ? json_string(rule_text(rule).text)
                                                  : describe_section(rule, key->path));
    return list;
}

int allow_unless_listed(const struct setting *flag, const char *host)
{
    struct setting setting = *flag;
    struct endpoint endpoint;

    if (endpoint_parse_pattern(host, &endpoint) < 0)
        return -1;
    setting.key = key_find("sandbox.network", "allow");
    setting.text = host;
    return rules_find(field_of(&setting), endpoint.host, endpoint.port) ? 0 : set_rule(&setting);
}

/* In a file this is a key of a rule. Its flag stands in no rule, and names the host of a new one.
 */
static int set_tunnel(const struct setting *setting)
{
    struct setting list = *setting;

    if (setting->record != setting->policy)
        return boolean_type.set(setting);
    list.key = key_find("sandbox.network", "allow");

    struct rule *rule = open_rule(&list);
    rule->tunnel = true;
    return set_rule_host(rule, setting->text) < 0 ? -1 : close_rule(&list);
}

static json_t *describe_tunnel(const struct key *key, const void *field)
{
    return boolean_type.describe(key, field);
}

/* Sites */

static int set_site(const struct setting *setting)
{
    struct rules *allow = &setting->policy->rules.allow;
    bool has_scheme = text_after(setting->text + strspn(setting->text, LETTERS), "://");
    AUTO_FREE char *url = xformat("%s%s", has_scheme ? "" : "https://", setting->text);
    struct url parsed;

    if (url_parse(url, &parsed) < 0 || add_item(setting, url) < 0)
        return -1;

    struct endpoint site = parsed.endpoint;
    FOREACH (rule, allow)
        if (rule->confirms_rest && rule->port == site.port && text_is(rule->host, site.host) &&
            !rule->paths.count)
            return 0;

    struct rule *rule = rules_add(allow);
    *rule = (struct rule){xstrdup(site.host), site.port, .confirms_rest = true,
                          .place = xstrdup(setting->place)};
    strv_split(&rule->methods, "GET HEAD OPTIONS", " ");
    return 0;
}

/* A query may hold a token. */
static json_t *describe_sites(const struct key *key, const void *field)
{
    AUTO_STRV struct strv bare = {0};

    STRV_FOREACH (url, (const struct strv *)field)
        strv_take(&bare, xstrndup(url, strcspn(url, "?#")));
    return describe_nonempty_list(key, &bare);
}

/* The rest */

static int set_roots(const struct setting *setting)
{
    AUTO_FREE char *path = path_relative_to_policy(setting, setting->text);

    return path ? add_item(setting, path) : -1;
}

struct port_map policy_port(const char *published)
{
    struct port_map map = {0};

    (void)port_map_parse(published, &map);
    return map;
}

static int set_published(const struct setting *setting)
{
    struct port_map map;

    if (port_map_parse(setting->text, &map) < 0)
        return -1;
    STRV_FOREACH (other, &setting->policy->publish)
        if (map.host && policy_port(other).host == map.host && policy_port(other).box != map.box)
            return fail("port %u of the host already leads to port %u of the box", map.host,
                        policy_port(other).box);
    strv_add_once(field_of(setting), port_map_text(map).text);
    if (setting->policy->publish.count > PUBLISHED_MAX)
        return fail("at most %d ports can be published", PUBLISHED_MAX);
    return 0;
}

json_t *policy_describe_port(const char *published)
{
    return strchr(published, ':') ? json_string(published)
                                  : json_integer(policy_port(published).box);
}

static json_t *describe_published(const struct key *key UNUSED, const void *field)
{
    json_t *list = json_array();

    STRV_FOREACH (port, (const struct strv *)field)
        json_array_append_new(list, policy_describe_port(port));
    return list;
}

bool policy_has_network(const struct policy *policy)
{
    return policy->rules.allow.count || policy->egress != EGRESS_DENY;
}

static int check_unreserved(const char *host)
{
    static const char *const reserved[] = {SYNTHETIC_RANGE, BOX_RANGE};

    for (size_t i = 0; i < COUNT(reserved); i++)
        if (host_covers(reserved[i], host))
            return fail("motte reserves %s for use inside the box; allow a host name instead, and "
                        "put the server's address in its `address`",
                        reserved[i]);
    return 0;
}

static int check_range(const struct rule *rule)
{
    struct address_range range;

    if (rule->address)
        return fail("a rule for a range cannot have an `address`");
    if (range_parse(rule->host, &range) && !range_can_open(range_classify(range)))
        return fail("a range cannot open %s addresses; give each address in a rule of its own",
                    range_classify(range).name);
    return 0;
}

/* Each of these would do nothing, and its author would count on it. */
static int check_operations(const struct rule *rule)
{
    bool only_queries = rule_allows_only_queries(rule);

    if (only_queries && rule->confirm.count && !strv_has(&rule->confirm, "GET"))
        return fail("a query counts as a GET, so nothing would wait; to have mutations wait, write "
                    "`graphql: [query, mutation]`");
    if (rule->graphql.count && strv_has(&rule->confirm, "QUERY"))
        return fail("`confirm` takes methods, and a query counts as a GET; write GET");
    if (rule_has_operations(rule) && rule->confirm.count && !strv_has(&rule->confirm, "POST") &&
        !(strv_has(&rule->graphql, "query") && strv_has(&rule->confirm, "GET")))
        return fail("a %s counts as a POST, so nothing would wait; write `confirm: [POST]`",
                    rule->push.count ? "push" : "mutation");
    if (rule->graphql.count && !only_queries && rule->harmless)
        return fail("a mutation or a subscription always counts as a write; leave out `writes`");
    return 0;
}

int policy_check_rule(const struct policy *policy, const struct rule *rule)
{
    bool is_local = text_is(rule->host, LOCALHOST);

    if (is_local && !rule->port)
        return fail("name one port of the host's loopback, like localhost:11434");
    STRV_FOREACH (port, &policy->publish)
        if (is_local &&
            (policy_port(port).host == rule->port || policy_port(port).box == rule->port))
            return fail(
                "port %ju is also published, so connections to it would loop back to the box; "
                "remove one of the two",
                (uintmax_t)rule->port);
    if (check_unreserved(rule->host) < 0)
        return -1;
    if (host_is_range(rule->host) && check_range(rule) < 0)
        return -1;
    STRV_FOREACH (method, &rule->confirm)
        if (rule->methods.count && !strv_has(&rule->methods, method))
            return fail(
                "%s is listed in `confirm`, but this rule does not allow it; add it to `methods`",
                method);
    return check_operations(rule) < 0 ? -1 : check_reachable(rule->host);
}

int finalize_network(struct policy *policy)
{
    policy->rules.is_public = policy->egress == EGRESS_PUBLIC;
    FOREACH (rule, &policy->rules.allow)
        if (policy_check_rule(policy, rule) < 0)
            return fail_context("%s", rule->place);
    return 0;
}

int finalize_tunnels(const struct policy *policy)
{
    const struct rules *lists[] = {&policy->rules.allow, &policy->setup.allow};

    for (size_t i = 0; i < COUNT(lists); i++)
        FOREACH (rule, lists[i])
            if (tunnel_check(policy, lists[i], rule) < 0)
                return fail_context("%s", rule->place);
    return 0;
}

// clang-format off
const struct type rules_type = {SHAPE_LIST, set_rule, describe_rules,
    SCHEMA({"type": ["array", "null"],
            "items": {"type": ["string", "object"], "pattern": "^(([*][.])?[^*/@ ]+|[^*/@ ]+/[0-9][^*/@ ]*)$",
                      "required": ["host"], "additionalProperties": false, "properties": {}}}),
    open_rule, close_rule};
const struct type hosts_type = {SHAPE_LIST, set_rule, describe_rules,
    SCHEMA({"type": ["array", "null"], "items": {"type": "string", "pattern": "^([*][.])?[^*/@ ]+$"}})};
const struct type host_type = {SHAPE_TEXT, set_host, describe_text,
    SCHEMA({"type": "string", "pattern": "^(([*][.])?[^*/@ ]+|[^*/@ ]+/[0-9][^*/@ ]*)$"}), .release = release_text};
const struct type port_type = {SHAPE_NUMBER, set_port, describe_whole,
    SCHEMA({"type": "integer"})};
const struct type address_type = {SHAPE_TEXT, set_address, describe_text,
    SCHEMA({"type": "string", "pattern": "^[0-9A-Fa-f.:]+$"}), .release = release_text};
const struct type methods_type = {SHAPE_NONEMPTY_LIST, set_method, describe_methods,
    SCHEMA({"type": "array", "minItems": 1, "items": {"type": "string", "pattern": "^=?[A-Za-z0-9_.-]+$"}}),
    .release = release_list};
const struct type url_paths_type = {SHAPE_NONEMPTY_LIST, set_url_path, describe_nonempty_list,
    SCHEMA({"type": "array", "minItems": 1, "items": {"type": "string", "pattern": "^/[^?#]*$"}}),
    .release = release_list};
const struct type graphql_type = {SHAPE_NONEMPTY_LIST, set_graphql, describe_nonempty_list,
    SCHEMA({"type": "array", "minItems": 1, "items": {"enum": ["query", "mutation", "subscription"]}}),
    .release = release_list};
const struct type branches_type = {SHAPE_NONEMPTY_LIST, push_set_branches, push_describe_branches,
    SCHEMA({"type": "array", "minItems": 1, "items": {"type": "string", "minLength": 1}}),
    .release = release_list};
/* A key that is true by default. Its field is inverted, so `false` sets it. */
const struct type inverted_boolean_type = {SHAPE_BOOLEAN, set_inverted, describe_inverted,
    SCHEMA({"type": "boolean"})};
const struct type tunnel_type = {SHAPE_BOOLEAN, set_tunnel, describe_tunnel,
    SCHEMA({"type": "boolean"})};
const struct type date_type = {SHAPE_TEXT, set_date, describe_text,
    SCHEMA({"type": "string", "pattern": "^[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}$"}),
    .release = release_text};
const struct type roots_type = {SHAPE_LIST, set_roots, describe_list,
    SCHEMA({"type": ["array", "null"], "items": {"type": "string", "pattern": "^([^~]|~/)"}}),
    .release = release_list};
const struct type published_type = {SHAPE_NUMBERS, set_published, describe_published,
    SCHEMA({"type": ["array", "null"], "items": {"type": ["integer", "string"], "minimum": 1, "maximum": 65535,
                                                 "pattern": "^[0-9]+:[1-9][0-9]*$"}}),
    .release = release_list};
const struct type otherwise_type = {SHAPE_TEXT, set_otherwise, describe_otherwise,
    SCHEMA({"type": "string"})};
const struct type sites_type = {SHAPE_LIST, set_site, describe_sites,
    SCHEMA({"type": ["array", "null"], "items": {"type": "string"}}), .release = release_list};
// clang-format on
