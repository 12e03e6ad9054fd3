#include "lib/net/decision.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/url_path.h"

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

/* One rule and one case */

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
               ?: (rule_has_expired(rule, now) ? REASON_EXPIRED : REASON_NONE);
}

static enum reason match_deny(const struct rule *rule, struct attempt attempt,
                              struct request_case request)
{
    if (!rule_covers_to_deny(rule, attempt.host, attempt.port))
        return REASON_NONE;
    if (!attempt.method)
        return rule_is_narrowed(rule) ? REASON_NONE : REASON_DENY_RULE;

    enum reason miss = match_request(rule, request, true);
    return miss == REASON_NONE ? REASON_DENY_RULE : is_in_doubt(miss) ? miss : REASON_NONE;
}

/* Whether it passes */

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
    if (!rules_leave(set->only, attempt.host, attempt.port))
        return nearest;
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

const struct rule *rules_otherwise(const struct rule_set *set, struct attempt attempt,
                                   struct rule_decision decision, time_t now)
{
    if (decision.reason != REASON_METHOD && decision.reason != REASON_PATH &&
        decision.reason != REASON_OPERATION && decision.reason != REASON_PUSH &&
        decision.reason != REASON_EXPIRED)
        return NULL;
    FOREACH (rule, &set->allow)
        if (rule->confirms_rest && rule_covers(rule, attempt.host, attempt.port) &&
            !rule_has_expired(rule, now))
            return rule;
    return NULL;
}

/* What must be read of it */

unsigned rules_needs(const struct rules *rules, struct attempt attempt)
{
    unsigned needs = 0, in_body = text_is(attempt.method, "POST") ? NEEDS_METHODS : 0;

    FOREACH (rule, rules) {
        unsigned own = (rule->graphql.count ? NEEDS_GRAPHQL : 0) |
                       (rule->methods.count || rule->confirm.count ? in_body : 0);

        if ((!own && !rule->push.count) || !rule_covers_to_deny(rule, attempt.host, attempt.port))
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

/* Whether it waits, and whether it writes */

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
