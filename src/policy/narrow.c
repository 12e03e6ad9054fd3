#include "policy/narrow.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"

#include <string.h>

enum { ENTRIES_MAX = 256 };

static int read_entries(const json_t *list, const char *name, struct rules *entries)
{
    if (list && (!json_is_array(list) || json_array_size(list) > ENTRIES_MAX))
        return fail("%s takes a list of at most %d hosts", name, ENTRIES_MAX);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        struct endpoint endpoint;

        if (!text)
            return fail("each entry of %s must be a host name, as a string", name);
        if (endpoint_parse_pattern(text, &endpoint) < 0)
            return fail_context("%s", name);
        *rules_add(entries) =
            (struct rule){xstrdup(endpoint.host), endpoint.port, .place = xstrdup("--narrow")};
    }
    return 0;
}

static bool any_box_allows(const struct policy *policy, const struct rule *wanted)
{
    BOXES_FOREACH (box, policy)
        if (rules_find(&box->rules.allow, wanted->host, (unsigned)wanted->port) ||
            rules_open_to_public(&box->rules, wanted->host, (unsigned)wanted->port))
            return true;
    return false;
}

static void add_copy(struct rules *rules, const struct rule *rule, const char *host, uint64_t port)
{
    struct rule *copy = rules_add_copy(rules, rule);

    free(copy->host);
    copy->host = xstrdup(host);
    copy->port = port;
}

/* An address stays a range, since a rule that spells one out reaches this machine's own too. */
static void keep_part(struct rules *rules, const struct rule *rule, const char *host, uint64_t port)
{
    AUTO_FREE char *range = host_is_range(rule->host) && host_is_address(host)
                                ? xformat("%s/%d", host, strchr(host, ':') ? 128 : 32)
                                : NULL;

    add_copy(rules, rule, range ?: host, port);
}

/* What is wanted does not become a rule, which would let secrets go there. */
static void keep_public(struct policy *box, const struct rules *wanted)
{
    struct rules kept = {0};

    FOREACH (entry, wanted)
        if (rules_open_to_public(&box->rules, entry->host, (unsigned)entry->port))
            add_copy(&kept, entry, entry->host, entry->port);
    rules_free(&box->rules.public_only);
    box->rules.public_only = kept;
    box->rules.is_public = kept.count;
    box->egress = kept.count ? EGRESS_PUBLIC : EGRESS_DENY;
}

/*
 * Every rule keeps its part of what is wanted, even where another rule would do: one that says
 * `confirm` or `untrusted` tightens all the others that match.
 */
static void keep_only(struct policy *box, const struct rules *wanted)
{
    SCOPED(rules_free) struct rules before = box->rules.allow;

    box->rules.allow = (struct rules){0};
    keep_public(box, wanted);
    box->is_narrowed = true;
    FOREACH (rule, &before)
        FOREACH (entry, wanted) {
            const char *host = host_covers(entry->host, rule->host) ? rule->host : entry->host;

            if (rule_covers(rule, host, (unsigned)entry->port))
                keep_part(&box->rules.allow, rule, host, entry->port ?: rule->port);
        }
}

static int read_narrowing(const struct policy *policy, const json_t *narrowing, size_t other_keys,
                          struct rules *wanted, struct rules *denied)
{
    const json_t *allow = json_object_get(narrowing, "allow");
    const json_t *deny = json_object_get(narrowing, "deny");

    if (!json_is_object(narrowing) || json_object_size(narrowing) != other_keys + !!allow + !!deny)
        return fail("restrictions must be an object whose only keys are allow, deny, "
                    "`keep_logins: false` and `adjustable: true`");
    if (read_entries(allow, "allow", wanted) < 0 || read_entries(deny, "deny", denied) < 0)
        return -1;
    FOREACH (entry, wanted)
        if (!any_box_allows(policy, entry))
            return fail("the policy does not allow %s, and it can only be restricted, not extended",
                        rule_text(entry).text);
    return 0;
}

bool policy_can_leave(const struct policy *policy, json_t *host)
{
    json_auto_t *narrowing = json_pack("{s[O]}", "allow", host);
    SCOPED(rules_free) struct rules wanted = {0}, denied = {0};

    return read_narrowing(policy, narrowing, 0, &wanted, &denied) == 0;
}

int policy_check_adjustment(const struct policy *policy, const json_t *narrowing)
{
    SCOPED(rules_free) struct rules wanted = {0}, denied = {0};

    if (!policy->narrowing)
        return fail("this box's network cannot be adjusted by a client");
    BOXES_FOREACH (box, policy)
        if (box != policy && policy_has_network(box))
            return fail("the box has a tool with network access, which can be restricted only when "
                        "the box is created");
    return read_narrowing(policy, narrowing, 0, &wanted, &denied);
}

int policy_narrow(struct policy *policy, const json_t *narrowing)
{
    json_t *allow = json_object_get(narrowing, "allow");
    bool forgets = json_is_false(json_object_get(narrowing, "keep_logins"));
    bool is_adjustable = json_is_true(json_object_get(narrowing, "adjustable"));
    SCOPED(rules_free) struct rules wanted = {0}, denied = {0};

    if (read_narrowing(policy, narrowing, (size_t)forgets + is_adjustable, &wanted, &denied) < 0)
        return -1;
    if (is_adjustable) {
        json_decref(policy->narrowing);
        policy->narrowing =
            json_pack("{sO* sO*}", "allow", allow, "deny", json_object_get(narrowing, "deny"));
        policy->is_narrowed = allow;
    }
    BOXES_FOREACH (box, policy) {
        for (size_t i = 0; forgets && i < box->logins.count; i++)
            box->logins.items[i].keep = false;
        if (is_adjustable && box == policy)
            continue;
        if (allow)
            keep_only(box, &wanted);
        FOREACH (entry, &denied)
            add_copy(&box->rules.deny, entry, entry->host, entry->port);
    }
    return 0;
}

static bool is_left(const struct policy *policy, const struct endpoint *wanted)
{
    const json_t *allow = json_object_get(policy->narrowing, "allow");
    SCOPED(rules_free) struct rules only = {0}, denied = {0};

    rules_read(allow, &only);
    rules_read(json_object_get(policy->narrowing, "deny"), &denied);
    if (rules_leave(&denied, wanted->host, wanted->port))
        return false;
    return !(policy->narrowing ? !!allow : policy->is_narrowed) ||
           (rules_leave(allow ? &only : NULL, wanted->host, wanted->port) &&
            rules_find(&policy->rules.allow, wanted->host, wanted->port));
}

int policy_check_narrowed(const struct policy *policy, const char *rule)
{
    struct endpoint wanted;

    if (endpoint_parse_pattern(rule, &wanted) < 0 || !is_left(policy, &wanted))
        return fail("this box's network was restricted by its client, and that excluded %s", rule);
    return 0;
}
