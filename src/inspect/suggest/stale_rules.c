#include "inspect/suggest/stale_rules.h"

#include "inspect/suggest/conflicts.h"
#include "inspect/suggest/shared_hosts.h"
#include "inspect/suggest/uses.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "policy/preset.h"
#include "policy/tunnels.h"

enum { DAY_S = 24 * 60 * 60, SOON_S = 30 * DAY_S, MINOR_SHOWN = 10, LOOKUPS_AT_ONCE = 100 };

static const struct {
    const char *title, *hint;
    bool is_minor;
} kinds[STALE_KINDS] = {
    [STALE_EXPIRED] = {"expired", "remove each, or extend its `expires` date"},
    [STALE_EXPIRING] = {"expiring within 30 days", "ask whether each is still needed"},
    [STALE_SHARED] = {"covering hosts where anyone can publish", "name the hosts that you mean"},
    [STALE_SHADOWED] = {"made ineffective by a wider rule", "narrow or remove the wider rule too"},
    [STALE_DENIED] =
        {"made ineffective by a deny rule",
         "a deny rule always wins, in tools too, so narrow it or remove the allow rule"},
    [STALE_SURPRISING] = {"not matching as it may seem", "check that each does what you mean"},
    [STALE_INSPECTED] = {"not always tunnelled",
                         "the gateway inspects wherever it must see requests"},
    [STALE_UNRESOLVED] =
        {"not resolving",
         "remove those that no longer exist, before someone else registers the name"},
    [STALE_UNUSED] = {"never used", "remove what is not needed", true},
    [STALE_OWNERLESS] = {"with no owner", "add `owner: NAME`", true},
};

static bool has_owner(const struct rule *rule)
{
    return rule->owner && rule->owner[strspn(rule->owner, " ")];
}

/* Takes `detail`, which may be NULL. */
static void note(struct stale_rules *stale, enum stale_kind kind, const struct rule *rule,
                 char *detail)
{
    AUTO_FREE char *said = detail;
    AUTO_FREE char *line =
        xformat("%s: %s%s%s%s%s", rule->place, rule_text(rule).text, said ? ": " : "", said ?: "",
                has_owner(rule) ? "; ask " : "", rule->owner ?: "");

    if (kind == STALE_SURPRISING) /* each tool has a copy of the agent's deny rules */
        strv_add_once(&stale->notes[kind], line);
    else
        strv_add(&stale->notes[kind], line);
}

static void find_in_rule(struct stale_rules *stale, const struct rule *rule,
                         const struct strv *suffixes, time_t now)
{
    const char *shared_domain = shared_hosts_find(rule->host, suffixes);

    if (rule->expires && rule_end(rule) <= now)
        note(stale, STALE_EXPIRED, rule, xformat("its last day was %s", rule->expires));
    else if (rule->expires && rule_end(rule) - DAY_S <= now + SOON_S)
        note(stale, STALE_EXPIRING, rule, xformat("its last day is %s", rule->expires));
    if (shared_domain)
        note(stale, STALE_SHARED, rule, xformat("anyone can publish under %s", shared_domain));
    if (!has_owner(rule))
        note(stale, STALE_OWNERLESS, rule, NULL);
}

static void note_if(struct stale_rules *stale, enum stale_kind kind, const struct rule *rule,
                    char *cause)
{
    if (cause)
        note(stale, kind, rule, cause);
}

static void find_in_hosts(struct stale_rules *stale, const struct brokered_credential *brokering,
                          const struct strv *suffixes)
{
    FOREACH (host, brokering->hosts)
        if (shared_hosts_find(host->host, suffixes))
            note(stale, STALE_SHARED,
                 &(struct rule){.host = host->host, .port = host->port, .place = brokering->place},
                 xformat("a host that someone else controls could get the %s '%s'", brokering->kind,
                         brokering->name));
}

static bool has_wildcard(const struct rules *rules)
{
    FOREACH (rule, rules)
        if (host_is_wildcard(rule->host))
            return true;
    return false;
}

void stale_rules_find(struct stale_rules *stale, const struct policy *policy, time_t now)
{
    AUTO_STRV struct strv suffixes = {0};
    bool needs_list = has_wildcard(&policy->rules.allow);

    POLICY_CREDENTIALS_FOREACH (each, policy)
        needs_list |= has_wildcard(each.hosts);
    stale->is_list_missing |= needs_list && !shared_hosts_read_list(&suffixes);
    POLICY_CREDENTIALS_FOREACH (each, policy)
        find_in_hosts(stale, &each, &suffixes);
    FOREACH (rule, &policy->rules.allow) {
        find_in_rule(stale, rule, &suffixes, now);
        note_if(stale, STALE_INSPECTED, rule, tunnel_exception(policy, rule));
        note_if(stale, STALE_SHADOWED, rule, conflict_with_wider(&policy->rules, rule, now));
        note_if(stale, STALE_SURPRISING, rule, rule_surprise(rule, false));
        if (!text_after(rule->place, PRESET_PLACE))
            note_if(stale, STALE_DENIED, rule, conflict_with_deny(&policy->rules, rule));
    }
    FOREACH (rule, &policy->rules.deny)
        note_if(stale, STALE_SURPRISING, rule, rule_surprise(rule, true));
}

/* Not those of a preset, which nobody can remove. */
void stale_rules_find_unused(struct stale_rules *stale, const struct rules *rules,
                             const struct state *state)
{
    AUTO_FREE struct use *uses = xalloc(rules->count * sizeof *uses);

    uses_count(state, rules, uses);
    for (size_t i = 0; i < rules->count; i++)
        if (!uses[i].seen && uses[i].idle_runs && !text_after(rules->items[i].place, PRESET_PLACE))
            note(stale, STALE_UNUSED, &rules->items[i],
                 xformat("in %zu run%s with this rule", uses[i].idle_runs,
                         plural(uses[i].idle_runs)));
}

static bool is_resolved(const struct rule *rule)
{
    return !rule->address && !host_is_wildcard(rule->host) && !host_is_address(rule->host) &&
           !host_is_range(rule->host) && !text_is(rule->host, LOCALHOST);
}

static pid_t start_lookup(const char *getent, const char *host)
{
    const char *argv[] = {getent, "hosts", "--", host, NULL};

    return spawn(&(struct spawn){(char *const *)argv, .fds = FDS_NULL}, NULL);
}

/* Many at once: where the DNS does not answer, each takes many seconds. */
int stale_rules_find_unresolved(struct stale_rules *stale, const struct rules *rules)
{
    AUTO_FREE char *getent = system_program("getent");
    AUTO_FREE pid_t *lookups = xalloc(rules->count * sizeof *lookups);

    if (!getent)
        return fail("cannot look names up, since the program getent is not installed");
    for (size_t ended = 0, begun = 0; ended < rules->count; ended++) {
        for (; begun < rules->count && begun < ended + LOOKUPS_AT_ONCE; begun++)
            if (is_resolved(&rules->items[begun]) &&
                (lookups[begun] = start_lookup(getent, rules->items[begun].host)) < 0)
                return -1;
        if (lookups[ended] && spawn_wait(lookups[ended]) != 0)
            note(stale, STALE_UNRESOLVED, &rules->items[ended], NULL);
    }
    return 0;
}

void stale_rules_free(struct stale_rules *stale)
{
    for (size_t kind = 0; kind < STALE_KINDS; kind++)
        strv_free(&stale->notes[kind]);
}

static void say_kind(enum stale_kind kind, const struct strv *notes, bool all)
{
    size_t shown =
        !all && kinds[kind].is_minor && notes->count > MINOR_SHOWN ? MINOR_SHOWN : notes->count;

    say("note: %zu %s %s; %s:", notes->count, notes->count == 1 ? "entry" : "entries",
        kinds[kind].title, kinds[kind].hint);
    for (size_t i = 0; i < shown; i++)
        say_detail("%s", notes->items[i]);
    if (shown < notes->count)
        say_detail("and %zu more, which --all lists", notes->count - shown);
}

size_t stale_rules_say(const struct stale_rules *stale, bool all)
{
    size_t count = 0;

    for (enum stale_kind kind = 0; kind < STALE_KINDS; kind++) {
        if (stale->notes[kind].count)
            say_kind(kind, &stale->notes[kind], all);
        count += stale->notes[kind].count;
    }
    if (stale->is_list_missing)
        say("the Public Suffix List is not installed, so wildcards were checked against only a "
            "few domains; install the package publicsuffix");
    return count;
}
