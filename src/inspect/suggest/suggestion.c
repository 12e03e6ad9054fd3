#include "inspect/suggest/suggestion.h"

#include "inspect/suggest/hint.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/address.h"

/* With the remarks, these stay within what a policy may have, and leave room for the first one. */
enum { RULES_MAX = 128, BYTES_MAX = 128 * 1024, LINE_BYTES = 24, REMARK_BYTES = 320 };

/* Writes as %XX what is not printable ASCII, and the bytes of `also`. */
static char *encode(const char *text, const char *also)
{
    char *result = xalloc(3 * strlen(text) + 1), *end = result;

    for (; *text; text++)
        if (*text < ' ' || *text > '~' || strchr(also, *text))
            end += sprintf(end, "%%%02X", (unsigned char)*text);
        else
            *end++ = *text;
    return result;
}

static void append(json_t *list, char *text)
{
    json_array_append_new(list, json_string(text));
    free(text);
}

/* Rules */

#define NOT_IN_PATTERN " \"\\?#"

static json_t *patterns_of(const struct strv *paths, const char *escaped)
{
    AUTO_STRV struct strv patterns = {0};
    json_t *list = allocated(json_array());

    STRV_FOREACH (path, paths)
        strv_take(&patterns, encode(path, escaped));
    strv_sort(&patterns);
    for (size_t i = 0; i < patterns.count; i++)
        if (!i || !text_is(patterns.items[i], patterns.items[i - 1]))
            json_array_append_new(list, json_string(patterns.items[i]));
    return list;
}

static json_t *paths_of(const struct denied_requests *requests, json_t *comments)
{
    if (requests->paths.count <= DENIED_PATHS_MAX)
        return patterns_of(&requests->paths, NOT_IN_PATTERN "*");

    AUTO_FREE char *folder = encode(requests->folder, NOT_IN_PATTERN "*");
    append(comments, xformat("%s had more than %d paths, so they were replaced by their common "
                             "prefix. That allows more than was requested.",
                             requests->method, DENIED_PATHS_MAX));
    return json_pack("[s+]", folder, "/**");
}

/* Methods share a rule only if they have the very same paths. */
static void add_requests(json_t *rules, json_t *base, const char *method, json_t *paths)
{
    bool is_query = text_is(method, DENIED_QUERY);
    json_t *rule;
    size_t i;

    json_array_foreach (rules, i, rule)
        if (!is_query && json_object_get(rule, "methods") &&
            json_equal(json_object_get(rule, "paths"), paths)) {
            json_array_append_new(json_object_get(rule, "methods"), json_string(method));
            return;
        }
    rule = json_copy(base);
    json_object_update_new(rule, json_pack("{s[s] sO}", is_query ? "graphql" : "methods",
                                           is_query ? "query" : method, "paths", paths));
    json_array_append_new(rules, rule);
}

static json_t *rule_for(const struct denied_target *denied)
{
    return json_pack("{ss si}", "host", denied->target.host, "port", (int)denied->target.port);
}

/* A new port of a host lies where its other ports do. */
static json_t *base_rule(const struct denied_target *denied, const struct rule_set *book,
                         json_t *comments)
{
    const struct rule *route =
        denied->new_port ? hint_route_rule(book, denied->target.host, denied->when) : NULL;
    json_t *rule = rule_for(denied);

    if (!route)
        return rule;

    const char *key = route->address ? "address" : "private";
    json_object_set_new(rule, key, route->address ? json_string(route->address) : json_true());
    append(comments, xformat("WARNING: `%s` is taken from the rule for %s, and may lead inside "
                             "your network.",
                             key, rule_text(route).text));
    return rule;
}

static void comment_on_graphql(const struct denied_target *denied, const char *method,
                               const struct rule_set *book, json_t *comments)
{
    bool speaks_graphql = false;

    FOREACH (rule, &book->allow)
        speaks_graphql |=
            rule->graphql.count && rule_covers(rule, denied->target.host, denied->target.port);
    if (text_is(method, DENIED_QUERY))
        append(comments, xstrdup("This allows only GraphQL queries. To have mutations wait for "
                                 "approval, add `mutation` and `confirm: [POST]`."));
    else if (speaks_graphql && text_is(method, "POST"))
        append(comments, xstrdup("WARNING: this host has GraphQL. On a path that takes it, POST "
                                 "allows every mutation, so write `graphql: [query]` instead."));
}

static void add_allow_rules(const struct denied_target *denied, const struct rule_set *book,
                            json_t *rules, json_t *comments)
{
    json_auto_t *base = base_rule(denied, book, comments);
    struct endpoint_text whole = endpoint_text(denied->target.host, denied->target.port);
    struct in6_addr address;

    if (address_parse(denied->target.host, &address))
        append(comments, xformat("WARNING: this is a bare address (%s). Find out whose it is.",
                                 address_classify(address).name));
    for (size_t i = 0; i < denied->method_count; i++) {
        json_auto_t *paths = paths_of(&denied->requests[i], comments);

        add_requests(rules, base, denied->requests[i].method, paths);
        comment_on_graphql(denied, denied->requests[i].method, book, comments);
    }
    if (denied->used_http && denied->unlisted)
        append(comments, xformat("A client usually needs other paths too. To allow the whole host, "
                                 "write instead: - \"%s\"",
                                 whole.text));
    if (!denied->used_http && !denied->needs_tunnel && (denied->unlisted || denied->new_port))
        json_array_append_new(rules, json_object_size(base) > 2 ? json_incref(base)
                                                                : json_string(whole.text));
}

/* Rules add up, so without the narrowing of the original this one would open the whole host. */
static void add_private(const struct denied_target *denied, const struct rule_set *book,
                        json_t *rules, json_t *comments)
{
    const struct rule *original =
        hint_original_rule(book, denied->target.host, denied->target.port, denied->when);

    if (!original)
        return;

    json_t *rule = rule_for(denied);
    json_object_set_new(rule, "private", json_true());
    if (original->methods.count)
        json_object_set_new(rule, "methods", json_bytes_list(original->methods.items));
    if (original->paths.count)
        json_object_set_new(rule, "paths", patterns_of(&original->paths, NOT_IN_PATTERN));
    if (original->expires)
        json_object_set_new(rule, "expires", json_string(original->expires));
    json_array_append_new(rules, rule);
    append(comments, xformat("WARNING: %s leads inside your network or to this machine. Keep "
                             "`private` only if you know that it should.",
                             denied->target.host));
}

/* It must not outlast the rule that it widens. */
static void add_tunnel(const struct denied_target *denied, const struct rule_set *book,
                       json_t *rules, json_t *comments)
{
    const struct rule *original =
        hint_original_rule(book, denied->target.host, denied->target.port, denied->when);
    json_t *rule = rule_for(denied);

    json_object_set_new(rule, "tunnel", json_true());
    if (original && original->expires)
        json_object_set_new(rule, "expires", json_string(original->expires));
    json_array_append_new(rules, rule);
    append(comments, xstrdup("WARNING: requests in a tunnel are neither checked nor recorded, and "
                             "can reach other sites on the same server."));
    append(comments, xstrdup("If the client only lacks the run's root certificate, have it read "
                             "$SSL_CERT_FILE instead."));
}

static json_t *group_for(const struct denied_target *denied, const struct rule_set *book)
{
    json_t *rules = allocated(json_array()), *comments = allocated(json_array());

    add_allow_rules(denied, book, rules, comments);
    if (denied->needs_tunnel)
        add_tunnel(denied, book, rules, comments);
    if (denied->is_private)
        add_private(denied, book, rules, comments);
    return json_pack("{ss so so}", "target",
                     endpoint_text(denied->target.host, denied->target.port).text, "rules", rules,
                     "comments", comments);
}

/* No less than it takes in either format. */
static size_t size_of(const json_t *group)
{
    AUTO_FREE char *text = allocated(json_dumps(group, JSON_INDENT(1)));
    size_t size = strlen(text);

    for (const char *line = text; (line = strchr(line, '\n')); line++)
        size += LINE_BYTES;
    return size;
}

/* Returns how many destinations there was no room for. */
static size_t add_groups(json_t *groups, const struct denied_summary *summary)
{
    size_t rules = 0, bytes = 0, left_out = 0;

    for (const struct denied_target *denied = summary->items;
         denied && denied < summary->items + summary->count; denied++) {
        json_auto_t *group = group_for(denied, &summary->book);
        size_t count = json_array_size(json_object_get(group, "rules")), size = size_of(group);

        if (!count || denied_is_flagged(summary, denied->target.host))
            continue;
        if (rules + count > RULES_MAX || bytes + size > BYTES_MAX) {
            left_out++;
            continue;
        }
        rules += count;
        bytes += size;
        json_array_append(groups, group);
    }
    return left_out;
}

/* Remarks */

static char *shown(const json_t *row, const char *key)
{
    AUTO_FREE char *bytes = json_to_bytes(json_object_get(row, key)), *text = encode(bytes, "");

    return xformat("%.*s%s", REMARK_BYTES, text, strlen(text) > REMARK_BYTES ? "..." : "");
}

static void add_remark(struct strv *lines, const json_t *row)
{
    json_int_t count = json_integer_value(json_object_get(row, "count"));
    AUTO_FREE char *what = shown(row, "what"), *why = shown(row, "why");
    AUTO_FREE char *more = count > 1 ? xformat(" (and %lld similar)", count - 1) : NULL;

    strv_take(lines, xformat("%s%s: %s", what, more ?: "", why));
    strv_take(lines, xformat("  %s", json_word(row, "hint")));
}

static void add_count(struct strv *lines, uint64_t count, const char *noun, const char *rest)
{
    if (count)
        strv_take(lines, xformat("%ju more %s%s %s", (uintmax_t)count, noun, plural(count), rest));
}

struct suggestion suggestion_make(const struct denied_summary *summary)
{
    struct suggestion made = {allocated(json_array())};
    size_t crowded = add_groups(made.groups, summary);
    const char *key;
    json_t *row;

    for (size_t kind = 0; kind < REMARK_KINDS; kind++)
        json_object_foreach (summary->remarks[kind], key, row)
            add_remark(&made.remarks, row);
    if (summary->all_flagged)
        strv_add(&made.remarks, "So many hosts were flagged that no rule is suggested at all.");
    add_count(&made.remarks, crowded, "destination", "would not fit in one policy.");
    add_count(&made.remarks, summary->left_out, "denial", "did not fit; see `motte log --denied`.");
    add_count(&made.remarks, summary->omitted, "denial",
              "came too quickly, and were omitted from the record.");
    return made;
}

void suggestion_free(struct suggestion *suggestion)
{
    json_decref(take(&suggestion->groups));
    strv_free(&suggestion->remarks);
}
