#include "inspect/suggest/conflicts.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/decision.h"
#include "lib/net/url_path.h"

#include <fnmatch.h>

static unsigned port_of(const struct rule *rule)
{
    return (unsigned)rule->port ?: PORT_HTTPS;
}

/* A name that `pattern` matches, with `parts` in place of two stars. */
static char *example_of(const char *pattern, const char *parts)
{
    const char *stars = strstr(pattern, "**");
    AUTO_FREE char *rest = stars ? example_of(stars + strlen("**"), parts) : NULL;
    char *example = stars ? xformat("%.*s%s%s", (int)(stars - pattern), pattern, parts, rest)
                          : xstrdup(pattern);

    for (char *star = example; (star = strchr(star, '*'));)
        *star = 'X';
    return example;
}

/* Wider allow rules */

static bool allows_every_request(const struct rule *rule)
{
    return !rule->methods.count && !rule_has_operations(rule) &&
           (!rule->paths.count || strv_has(&rule->paths, "/**"));
}

/* Paths at which a server may take the operations of `rule`, and that `other` may allow. */
static void add_endpoints(const struct rule *rule, const struct rule *other, struct strv *paths)
{
    STRV_FOREACH (pattern, &other->paths) {
        if (rule->push.count && text_after(pattern, "/api/"))
            continue;
        strv_take(paths,
                  example_of(pattern, rule->push.count ? "REPOSITORY/git-receive-pack" : "api"));
        if (rule->push.count && fnmatch("*/\\*", pattern, 0) == 0) {
            AUTO_FREE char *folder = xstrndup(pattern, strlen(pattern) - 1);
            AUTO_FREE char *example = example_of(folder, "REPOSITORY");

            strv_take(paths, xformat("%sgit-receive-pack", example));
        }
    }
}

static bool is_endpoint(const struct rule *rule, const char *path)
{
    bool matches = !rule->paths.count;

    STRV_FOREACH (pattern, &rule->paths)
        matches |= url_path_surely_matches(pattern, path);
    return matches && (!rule->push.count || url_path_surely_matches(PUSH_PATHS, path));
}

/* Tries an operation that `rule` refuses, as the gateway would judge it. */
static char *find_wider_for(const struct rule_set *set, const struct rule *rule,
                            struct operation refused, time_t now)
{
    const struct meaning meaning = {&refused, 1};
    AUTO_STRV struct strv paths = {0};

    strv_split(&paths, "/graphql /REPOSITORY/git-receive-pack", " ");
    FOREACH (other, &set->allow)
        if (rule_covers(other, rule->host, port_of(rule)))
            add_endpoints(rule, other, &paths);
    STRV_FOREACH (path, &paths) {
        struct attempt attempt = {rule->host, port_of(rule), "POST", path, .meaning = &meaning};

        if (!is_endpoint(rule, path))
            continue;

        struct rule_decision decision = rules_decide(set, attempt, now);
        if (decision.reason || decision.rule == &public_rule ||
            rule_has_operations(decision.rule) || rules_flags(&set->allow, attempt, now).confirm)
            continue;
        return allows_every_request(decision.rule)
                   ? xformat("%s allows every request", decision.rule->place)
                   : xformat("%s allows any %s to %s", decision.rule->place,
                             rule->push.count ? "push" : operation_word(refused.kind), path);
    }
    return NULL;
}

/* Whoever narrows a rule means the rest to be denied, unless it only marks some requests. */
char *conflict_with_wider(const struct rule_set *set, const struct rule *rule, time_t now)
{
    if (rule->confirm.count || !rule_is_narrowed(rule) || allows_every_request(rule))
        return NULL;
    if (rule->push.count)
        return find_wider_for(set, rule,
                              (struct operation){OPERATION_DELETE, (char[]){"refs/heads/X"}}, now);
    for (enum operation_kind kind = OPERATION_MUTATION; kind <= OPERATION_SUBSCRIPTION; kind++)
        if (rule->graphql.count && !strv_has(&rule->graphql, operation_word(kind)))
            return find_wider_for(set, rule, (struct operation){kind, (char[]){""}}, now);
    if (rule->untrusted || rule->harmless)
        return NULL;
    FOREACH (wider, &set->allow)
        if (allows_every_request(wider) && !rule_has_expired(wider, now) &&
            rule_covers(wider, rule->host, port_of(rule)))
            return xformat("%s allows every request", wider->place);
    return NULL;
}

/* Deny rules */

static bool has_path(const struct strv *patterns, const char *pattern)
{
    AUTO_FREE char *near = example_of(pattern, "X"), *far = example_of(pattern, "X/X/X/X");

    STRV_FOREACH (each, patterns)
        if (url_path_may_match(each, near) && url_path_may_match(each, far))
            return true;
    return false;
}

static bool has_branch(const struct strv *patterns, const char *pattern)
{
    AUTO_FREE char *ref = xformat("refs/heads/%s", pattern);
    AUTO_FREE char *near = example_of(ref, "X"), *far = example_of(ref, "X/X/X/X");

    return branch_matches(patterns, near, false) && branch_matches(patterns, far, false);
}

/* An empty list stands for everything. */
static bool includes(const struct strv *denied, const struct strv *allowed,
                     bool (*has)(const struct strv *denied, const char *item))
{
    STRV_FOREACH (item, allowed)
        if (denied->count && !has(denied, item))
            return false;
    return !denied->count || allowed->count;
}

char *conflict_with_deny(const struct rule_set *set, const struct rule *rule)
{
    const struct strv post = {(char *[]){(char[]){"POST"}, NULL}, 1};

    FOREACH (deny, &set->deny)
        if ((rule_covers_to_deny(deny, rule->host, port_of(rule)) ||
             (rule->address && !rule_is_narrowed(deny) &&
              rule_covers_to_deny(deny, rule->address, port_of(rule)))) &&
            includes(&deny->methods, rule->push.count ? &post : &rule->methods, strv_has) &&
            includes(&deny->paths, &rule->paths, has_path) &&
            includes(&deny->graphql, &rule->graphql, strv_has) &&
            includes(&deny->push, &rule->push, has_branch))
            return xformat("the deny rule at %s forbids it", deny->place);
    return NULL;
}

/* One rule alone */

char *rule_surprise(const struct rule *rule, bool is_deny)
{
    if (is_deny && rule_is_narrowed(rule) &&
        (host_is_range(rule->host) || host_is_address(rule->host)))
        return xstrdup("it looks at requests, so it applies only where the box connects by "
                       "address, and not to a name that leads there");
    if (is_deny && fnmatch("*/0", rule->host, 0) == 0 && !rule->port)
        return xstrdup("it also blocks every allowed name that resolves to such an address; "
                       "unlisted hosts need no deny rule");
    if (is_deny && strv_has(&rule->push, "*") && !strv_has(&rule->push, "**"))
        return xstrdup("* matches no branch with a slash in its name, and ** matches all");
    if (fnmatch("@(all|any|none|public|private|internet)", rule->host, FNM_EXTMATCH) == 0)
        return xstrdup("this is only a host of that name; `egress` decides about unlisted hosts");
    STRV_FOREACH (path, &rule->paths)
        if (fnmatch("*@({*}|/:[a-zA-Z]|,?( )/|/<*>)*", path, FNM_EXTMATCH) == 0)
            return xformat("only * and ** are wildcards, so %.200s is taken as written", path);
    return NULL;
}
