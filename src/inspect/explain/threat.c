#include "inspect/explain/threat.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

static const struct {
    const char *name, *text;
    enum strength strength;
    const char *too_weak;
} threats[THREAT_COUNT] = {
    [THREAT_ACCIDENT] = {"accident", "an agent that means well and makes mistakes"},
    [THREAT_UNTRUSTED_CODE] = {"untrusted-code", "code that tries to escape and to steal",
                               OWN_KERNEL, "One bug in the host's kernel is enough to escape."},
    [THREAT_CONFUSED_DEPUTY] = {"confused-deputy",
                                "an agent that is talked into misusing what it was granted"},
    [THREAT_MULTI_TENANT] = {"multi-tenant",
                             "untrusted code from several tenants, side by side on this machine",
                             HARDWARE, "Tenants are not separated by hardware virtualization."},
};

int threat_parse(const char *name, enum threat *threat)
{
    for (*threat = 0; *threat < THREAT_COUNT; ++*threat)
        if (text_is(name, threats[*threat].name))
            return 0;
    return fail("--threat cannot be '%.64s'; choose accident, untrusted-code, confused-deputy or "
                "multi-tenant",
                name);
}

/* Takes `edits`. `needs` is what the machine or the command line must change, or NULL. */
static void add_change(json_t *changes, const struct box_info *info, const char *id,
                       const struct strv *subjects, const char *text, json_t *edits,
                       const char *needs)
{
    json_array_append_new(
        changes, json_pack("{ss ss so so so so*}", "id", id, "box", box_info_name(info), "subjects",
                           json_bytes_list(subjects->items), "text", json_bytes(text), "edits",
                           edits, "needs", needs ? json_bytes(needs) : NULL));
}

/* The box once the advice is followed, as far as that rules boundaries and leaks in or out. */
static struct policy as_advised(const struct box_info *info, enum threat threat)
{
    struct policy box = *info->box;

    box.write = (struct strv){0};
    if (threat != THREAT_ACCIDENT && box_info_exposes_credentials(info))
        box.execute = info->tool->callers; /* any list that is not empty */
    if (!info->tool && threats[threat].strength > HOST_KERNEL)
        box.execute = (struct strv){0};
    return box;
}

static void judge_leaks(const struct box_info *info, const struct box_info *advised,
                        enum threat threat, json_t *changes)
{
    LEAKS_FOREACH (kind) {
        AUTO_LEAK struct leak leak = leak_find(kind, info);
        AUTO_FREE char *text = leak_describe(&leak);

        if ((kind->threats & 1U << threat) && json_array_size(leak.edits) &&
            !(kind->is_exempt && kind->is_exempt(advised)))
            add_change(changes, info, kind->id, &leak.subjects, text, json_incref(leak.edits),
                       NULL);
    }
}

static bool is_removal_of(const json_t *edit, json_int_t index)
{
    const json_t *rule = json_object_get(edit, "rule");

    return rule && !json_object_get(edit, "key") &&
           json_integer_value(json_object_get(rule, "index")) == index;
}

static bool loses_rule(const json_t *changes, json_int_t index)
{
    const json_t *change, *edit;
    size_t i, j;

    json_array_foreach (changes, i, change)
        json_array_foreach (json_object_get(change, "edits"), j, edit)
            if (is_removal_of(edit, index))
                return true;
    return false;
}

static bool has_edit(const json_t *changes, const json_t *wanted)
{
    const json_t *change, *edit;
    size_t i, j;

    json_array_foreach (changes, i, change)
        json_array_foreach (json_object_get(change, "edits"), j, edit)
            if (json_equal(edit, wanted))
                return true;
    return false;
}

static bool stays_allowed(const struct box_info *info, const struct rule *host,
                          const json_t *changes)
{
    const struct rules *allow = &info->box->rules.allow;

    FOREACH (rule, allow)
        if (rules_meet(rule, host) && !loses_rule(changes, rule - allow->items))
            return true;
    return false;
}

static bool keeps_token_url(const struct box_info *info, const char *name, const json_t *changes)
{
    const struct rules *allow = &info->box->rules.allow;

    FOREACH (login, &info->box->logins)
        FOREACH (rule, allow)
            if (text_is(login->name, name) && login_issues_at(login, rule) &&
                !loses_rule(changes, rule - allow->items))
                return true;
    return false;
}

/* A secret or a login whose host is no longer allowed would make the policy invalid. */
static void judge_orphans(const struct box_info *info, json_t *changes)
{
    POLICY_CREDENTIALS_FOREACH (each, info->box) {
        AUTO_FREE char *table = xformat("credentials.%ss", each.kind);
        AUTO_FREE char *key = xformat("%s.%s.hosts", table, each.name);
        AUTO_FREE char *text = xformat(
            "The other changes remove the rule for this host, and a %s's host must be allowed.",
            each.kind);
        json_auto_t *removal = edit_new("remove", table, json_string(each.name));
        AUTO_LEAK struct leak leak = {.edits = json_array()};
        bool is_lost = text_is(each.kind, "login") && !keeps_token_url(info, each.name, changes);

        FOREACH (host, each.hosts)
            if (is_lost || !stays_allowed(info, host, changes)) {
                leak_note_rule(&leak, host);
                leak_edit(&leak, "remove", key, json_string(rule_text(host).text));
            }
        if (leak.subjects.count && !has_edit(changes, removal))
            add_change(changes, info, "orphaned-secret", &leak.subjects, text,
                       leak.subjects.count < each.hosts->count ? json_incref(leak.edits)
                                                               : json_pack("[O]", removal),
                       NULL);
    }
}

/* Leaves out each edit that an earlier one has made, or that is to a rule which is to go. */
static void add_without_duplicates(json_t *all, const json_t *changes)
{
    json_auto_t *unique = json_array();
    json_t *change, *edit;
    size_t i, j;

    json_array_foreach (changes, i, change) {
        json_auto_t *copy = json_copy(change);
        json_t *kept = json_array();

        json_object_set_new(copy, "edits", kept);
        json_array_append(unique, copy);
        json_array_foreach (json_object_get(change, "edits"), j, edit) {
            const json_t *index = json_object_get(json_object_get(edit, "rule"), "index");

            if (!has_edit(unique, edit) && !(index && json_object_get(edit, "key") &&
                                             loses_rule(changes, json_integer_value(index))))
                json_array_append(kept, edit);
        }
        if (json_array_size(kept) || json_object_get(copy, "needs"))
            json_array_append(all, copy);
    }
}

/* Why a boundary that is strong enough, and takes the box, cannot be had as this run would be. */
static char *obstacle_to(const struct machine_facts *machine, enum boundary_kind boundary,
                         enum strength needed)
{
    if (!boundary_emulates(boundary) || !machine->emulate || needed == HOST_KERNEL)
        return machine->unavailable[boundary] ? xstrdup(machine->unavailable[boundary]) : NULL;
    return machine->kvm_unavailable ? xformat("leave out --emulate; %s", machine->kvm_unavailable)
                                    : xstrdup("leave out --emulate");
}

/*
 * The box's own boundary, or else the lightest, that will do; failing that, one that would on a
 * better machine. wasm is never proposed, since it runs other programs, nor process, which is
 * weaker. Nothing else boots the disk of a vm.
 */
static int choose_boundary(const struct box_info *info, enum strength needed)
{
    const enum boundary_kind candidates[] = {info->box->boundary, BOUNDARY_CONTAINER,
                                             BOUNDARY_GVISOR, BOUNDARY_MICROVM};
    size_t choices = *candidates == BOUNDARY_VM && !info->tool ? 1 : COUNT(candidates);
    int fallback = -1;

    for (size_t i = 0; i < choices; i++) {
        AUTO_FREE char *obstacle = obstacle_to(info->machine, candidates[i], needed);

        if (traits_of(candidates[i])->strength < needed ||
            box_info_check(info, candidates[i]) < 0 || (needed == HOST_KERNEL && i > 1))
            continue;
        if (!obstacle)
            return (int)candidates[i];
        fallback = fallback < 0 ? (int)candidates[i] : fallback;
    }
    return fallback;
}

/* A tool with an `execute` list runs only programs that you chose. */
static void judge_boundary(const struct box_info *info, enum threat threat, json_t *changes)
{
    enum strength needed = box_info_limits_programs(info) ? HOST_KERNEL : threats[threat].strength;
    enum boundary_kind own = info->box->boundary;
    int chosen = choose_boundary(info, needed);
    AUTO_FREE char *needs =
        chosen < 0 ? xformat("no boundary that is strong enough can run this box: %s", error_text())
                   : obstacle_to(info->machine, (enum boundary_kind)chosen, needed);
    AUTO_LEAK struct leak leak = {.edits = json_array()};

    if (chosen == (int)own && !needs)
        return;
    /* Only the box's own is to be had, so it is the rest of the policy that must give way. */
    if (needs && !info->machine->unavailable[own] && box_info_traits(info)->strength >= needed &&
        box_info_check(info, own) < 0) {
        free(needs);
        needs = xstrdup(error_text());
        chosen = (int)own;
    }
    leak_note(&leak, boundary_name(own));
    if (chosen >= 0 && chosen != (int)own)
        leak_edit(&leak, "set", "boundary", json_string(boundary_name((enum boundary_kind)chosen)));
    add_change(changes, info, "boundary", &leak.subjects,
               box_info_traits(info)->strength < needed ? threats[threat].too_weak
                                                        : "It cannot run this box here.",
               json_incref(leak.edits), needs);
}

static void judge_machine(const struct box_info *info, enum threat threat, json_t *changes)
{
    if (threat == THREAT_MULTI_TENANT && !info->tool &&
        enforcer_is_soft(box_info_enforcer(info, LIMIT_MEMORY)))
        add_change(changes, info, "soft-limit", &(struct strv){0},
                   "Without a cgroup, one tenant can exhaust the machine.", json_array(),
                   "run motte where it gets a cgroup; see `motte doctor`");
}

json_t *threat_judge(const struct machine_facts *machine, const struct policy *policy,
                     enum threat threat)
{
    json_t *all = json_array();

    BOX_INFO_FOREACH (info, machine, policy) {
        json_auto_t *changes = json_array();
        struct policy box = as_advised(&info, threat);
        struct box_info advised = {machine, policy, &box, info.tool};

        judge_boundary(&advised, threat, changes);
        judge_machine(&info, threat, changes);
        judge_leaks(&info, &advised, threat, changes);
        judge_orphans(&info, changes);
        add_without_duplicates(all, changes);
    }
    return json_pack("{ss ss sb so}", "id", threats[threat].name, "text", threats[threat].text,
                     "fits", !json_array_size(all), "changes", all);
}
