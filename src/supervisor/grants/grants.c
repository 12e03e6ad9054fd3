#include "supervisor/grants/grants.h"

#include "boundary/container/live_change.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "policy/types.h"
#include "record/recorded.h"
#include "supervisor/grants/network.h"
#include "supervisor/grants/path.h"
#include "supervisor/session.h"

#include <sys/param.h>

enum { LIVE_GRANTS_MAX = 256 };

static const char *const kinds[] = {"allow", "read", "write"};

json_t *grants_span(double for_s)
{
    return for_s == FOR_ONCE      ? json_string("once")
           : for_s >= FOR_THE_RUN ? json_string("run")
                                  : json_number_of(for_s);
}

static char *spell_rule(const char *text)
{
    struct endpoint endpoint;

    if (endpoint_parse_pattern(text, &endpoint) < 0)
        return NULL;
    return xstrdup(endpoint_text(endpoint.host, endpoint.port).text);
}

static char *check_rule(const struct session *session, const char *text)
{
    struct endpoint endpoint;

    if (endpoint_parse_pattern(text, &endpoint) < 0 ||
        policy_check_rule(session->policy, &(struct rule){endpoint.host, endpoint.port}) < 0)
        return NULL;

    struct ruling ruling = rules_judge(&(struct rulebook){.deny = session->policy->rules.deny},
                                       (struct attempt){endpoint.host, endpoint.port}, 0);
    if (ruling.reason != REASON_DENY_RULE)
        return spell_rule(text);
    (void)fail("the deny rule %s forbids it, and no grant outranks that",
               rule_text(ruling.rule).text);
    return NULL;
}

bool grants_would_lift(const struct session *session, const json_t *wanted)
{
    struct endpoint endpoint;

    if (endpoint_parse_pattern(json_word(wanted, "allow"), &endpoint) < 0)
        return false;
    RULES_FOREACH (rule, &session->policy->rules.allow)
        if (rule_is_narrowed(rule) &&
            (host_covers(rule->host, endpoint.host) || host_covers(endpoint.host, rule->host)) &&
            (rule_covers(rule, rule->host, endpoint.port ?: PORT_HTTPS) ||
             (!endpoint.port && rule->port == PORT_HTTP)))
            return true;
    return false;
}

json_t *grants_check(const struct session *session, const char *kind, const char *text)
{
    AUTO_FREE char *what = NULL;

    if (text_is(kind, "allow"))
        what = check_rule(session, text);
    else if (text_is(kind, "read") || text_is(kind, "write"))
        what = path_grant_check(session, text, text_is(kind, "write"));
    else
        (void)fail("only --allow, --read and --write can be granted");
    return what ? json_pack("{so}", kind, json_bytes(what)) : NULL;
}

/* With `what` not yet checked. */
static struct grant read_wanted(const json_t *wanted)
{
    struct grant grant = {.mount = -1};

    for (size_t i = 0; i < COUNT(kinds) && !grant.what; i++)
        grant.what = json_to_bytes(json_object_get(wanted, grant.kind = kinds[i]));
    grant.what = grant.what ?: xstrdup("");
    return grant;
}

static void grant_free(struct grant *grant)
{
    free(take(&grant->what));
    fd_close(&grant->mount);
}

static bool is_rule(const struct grant *grant)
{
    return grant->kind == *kinds;
}

static struct grant *find(const struct grants *grants, const struct grant *like)
{
    for (size_t i = 0; i < grants->count; i++)
        if (is_rule(&grants->items[i]) == is_rule(like) &&
            text_is(grants->items[i].what, like->what))
            return &grants->items[i];
    return NULL;
}

static int note(struct session *session, const struct grant *grant, const char *change,
                const char *by, json_t *span)
{
    return record_add(session->record, SOURCE_SUPERVISOR, "grant",
                      json_pack("{ss so ss* so*}", "change", change, grant->kind,
                                json_bytes(grant->what), "by", by, "for_s", span));
}

/* Rules */

static json_t *policy_rules(struct session *session)
{
    struct grants *grants = &session->grants;

    if (!grants->policy_rules) {
        json_auto_t *policy = policy_describe(session->policy);

        grants->policy_rules = json_incref(json_object_get(
            json_object_get(json_object_get(policy, "sandbox"), "network"), "allow"));
    }
    return grants->policy_rules;
}

static json_t *rule_of(const struct grant *grant)
{
    return json_pack("{ss sI}", "host", grant->what, "until_ns", (json_int_t)grant->until_ns);
}

static json_t *all_rules(struct session *session)
{
    json_t *rules = json_copy(policy_rules(session));

    for (size_t i = 0; i < session->grants.count; i++)
        if (is_rule(&session->grants.items[i]))
            json_array_append_new(rules, rule_of(&session->grants.items[i]));
    return rules;
}

/* A host with no port stands for all of its rules: to revoke too much is the safer mistake. */
static bool is_meant(const char *rule, const char *named)
{
    const char *rest = text_after(rule, named);

    return rest && (!*rest || *rest == ':');
}

/* Returns how many there were. */
static size_t drop_policy_rules(struct session *session, const char *what)
{
    json_t *rules = policy_rules(session);
    size_t before = json_array_size(rules);

    for (size_t i = before; i-- > 0;) {
        const json_t *rule = json_array_get(rules, i);
        unsigned port = recorded_port(rule);

        if (is_meant(json_string_value(rule) ?: endpoint_text(json_word(rule, "host"), port).text,
                     what))
            json_array_remove(rules, i);
    }
    return before - json_array_size(rules);
}

/* Giving and taking */

static int put_in_force(struct session *session, struct grant *grant)
{
    if (!is_rule(grant))
        return (grant->mount =
                    path_grant_mount(session, grant->what, text_is(grant->kind, "write"))) < 0;

    int result = session->broker ? 0 : network_grant_listeners(session, grant->what);
    if (result)
        return result;

    json_auto_t *rules = all_rules(session);
    json_array_append_new(rules, rule_of(grant));
    return network_set_rules(session, rules);
}

int grants_give(struct session *session, const json_t *wanted, double for_s, const char *by)
{
    struct grants *grants = &session->grants;
    SCOPED(grant_free) struct grant asked = read_wanted(wanted);
    json_auto_t *checked = grants_check(session, asked.kind, asked.what);
    SCOPED(grant_free) struct grant grant = read_wanted(checked);
    struct grant *known = find(grants, &grant);

    if (!checked)
        return 1;
    if (json_object_get(wanted, "cause") && !text_is(grant.what, asked.what))
        return -fail("it now leads to %s, which is not what was shown", grant.what);
    if (known ? known->kind != grant.kind : grants->count == LIVE_GRANTS_MAX)
        return -fail(known ? "it is granted another way; revoke that first"
                           : "too much is granted; revoke some");
    grant.until_ns = for_s >= FOR_THE_RUN ? INT64_MAX : clock_ns() + (int64_t)(for_s * NS_PER_S);
    if (note(session, &grant, "granted", by, grants_span(for_s)) < 0) /* before it can be used */
        return -1;
    if (known) {
        known->until_ns = grant.until_ns;

        json_auto_t *rules = is_rule(known) ? all_rules(session) : NULL;
        return rules ? network_set_rules(session, rules) : 0;
    }

    int result = put_in_force(session, &grant);
    if (result)
        return result < 0 || note(session, &grant, "failed", NULL, NULL) < 0 ? -1 : 1;
    grants->items = xgrow(grants->items, grants->count, sizeof grant);
    grants->items[grants->count++] = grant;
    grant = (struct grant){.mount = -1};
    return 0;
}

/* If it cannot be taken back, the run must not go on as if it had been. */
static int take_back(struct session *session, const struct grant *like, const char *change,
                     const char *by)
{
    struct grants *grants = &session->grants;
    struct grant *known = find(grants, like);
    SCOPED(grant_free)
    struct grant grant =
        known ? *known : (struct grant){like->kind, xstrdup(like->what), .mount = -1};

    if (known)
        *known = grants->items[--grants->count];

    json_auto_t *rules = is_rule(&grant) ? all_rules(session) : NULL;
    if ((rules ? network_set_rules(session, rules)
               : live_unmount(&session->container, grant.mount)) < 0)
        return fail_context("cannot revoke %s, so the box was stopped", grant.what);
    return note(session, &grant, change, by, NULL);
}

/* The policy's own rules go only if no grant is meant, so that to undo a grant does just that. */
static int revoke_rules(struct session *session, const struct grant *named, const char *by)
{
    const struct grants *grants = &session->grants;
    size_t before = grants->count;

    for (size_t i = before; i-- > 0;)
        if (is_rule(&grants->items[i]) && is_meant(grants->items[i].what, named->what) &&
            take_back(session, &grants->items[i], "revoked", by) < 0)
            return -1;
    if (grants->count < before)
        return 0;
    if (!drop_policy_rules(session, named->what))
        return -fail("no rule is written as %s; name it as `motte log` does, or with no port",
                     named->what);
    return take_back(session, named, "revoked", by);
}

int grants_revoke(struct session *session, const json_t *wanted, const char *by)
{
    SCOPED(grant_free) struct grant grant = read_wanted(wanted);
    AUTO_FREE char *written = take(&grant.what);

    if (is_rule(&grant))
        return (grant.what = spell_rule(written)) ? revoke_rules(session, &grant, by) : 1;
    grant.what = realpath(written, NULL) ?: take(&written);
    if (!find(&session->grants, &grant))
        return -fail("%s was not granted to the running box; the policy's paths stay to the end",
                     grant.what);
    return take_back(session, &grant, "revoked", by);
}

bool grants_have(const struct grants *grants, const json_t *wanted)
{
    for (size_t i = 0; i < grants->count; i++) {
        AUTO_FREE char *what = json_to_bytes(json_object_get(wanted, grants->items[i].kind));

        if (what && text_is(what, grants->items[i].what))
            return true;
    }
    return false;
}

bool grants_still_allow(struct session *session, const json_t *wanted)
{
    SCOPED(rules_free) struct rules rules = {0};
    json_auto_t *list = all_rules(session);
    struct endpoint endpoint;

    rules_read(list, &rules);
    return endpoint_parse_pattern(json_word(wanted, "allow"), &endpoint) == 0 &&
           rules_find(&rules, endpoint.host, endpoint.port);
}

int64_t grants_next_expiry(const struct grants *grants)
{
    int64_t next = INT64_MAX;

    for (size_t i = 0; i < grants->count; i++)
        next = MIN(next, grants->items[i].until_ns);
    return next;
}

int grants_expire(struct session *session)
{
    struct grants *grants = &session->grants;

    for (size_t i = grants->count; i-- > 0;)
        if (grants->items[i].until_ns <= clock_ns() &&
            take_back(session, &grants->items[i], "expired", NULL) < 0)
            return -1;
    return 0;
}

void grants_free(struct grants *grants)
{
    for (size_t i = 0; i < grants->count; i++)
        grant_free(&grants->items[i]);
    free(grants->items);
    json_decref(grants->policy_rules);
}
