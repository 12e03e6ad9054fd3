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
                               OWN_KERNEL, "One fault in the host's kernel is a way out."},
    [THREAT_CONFUSED_DEPUTY] = {"confused-deputy",
                                "an agent that is talked into misusing what it was granted"},
    [THREAT_MULTI_TENANT] = {"multi-tenant", "strangers' code, side by side on this machine",
                             HARDWARE, "No hardware stands between one tenant and the rest."},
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
static void add_change(json_t *changes, const struct scene *scene, const char *id,
                       const struct strv *subjects, const char *text, json_t *edits,
                       const char *needs)
{
    json_array_append_new(
        changes, json_pack("{ss ss so so so so*}", "id", id, "box", scene_name(scene), "subjects",
                           json_bytes_list(subjects->items), "text", json_bytes(text), "edits",
                           edits, "needs", needs ? json_bytes(needs) : NULL));
}

/* The box once the advice is followed, as far as that rules boundaries and leaks in or out. */
static struct policy as_advised(const struct scene *scene, enum threat threat)
{
    struct policy box = *scene->box;

    box.write = (struct strv){0};
    if (threat != THREAT_ACCIDENT && scene_lends_credentials(scene))
        box.execute = scene->tool->callers; /* any list that is not empty */
    if (!scene->tool && threats[threat].strength > HOST_KERNEL)
        box.execute = (struct strv){0};
    return box;
}

static void judge_leaks(const struct scene *scene, const struct scene *advised, enum threat threat,
                        json_t *changes)
{
    LEAKS_FOREACH (kind) {
        AUTO_LEAK struct leak leak = leak_find(kind, scene);

        if ((kind->threats & 1U << threat) && json_array_size(leak.edits) &&
            !(kind->is_excused && kind->is_excused(advised)))
            add_change(changes, scene, kind->id, &leak.subjects, leak.text, json_incref(leak.edits),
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

static bool stays_allowed(const struct scene *scene, const struct rule *host, const json_t *changes)
{
    const struct rules *allow = &scene->box->rules.allow;

    RULES_FOREACH (rule, allow)
        if (rules_meet(rule, host) && !loses_rule(changes, rule - allow->items))
            return true;
    return false;
}

static bool keeps_token_url(const struct scene *scene, const char *name, const json_t *changes)
{
    const struct rules *allow = &scene->box->rules.allow;

    LOGINS_FOREACH (login, &scene->box->logins)
        RULES_FOREACH (rule, allow)
            if (text_is(login->name, name) && scene_issues_tokens(login, rule) &&
                !loses_rule(changes, rule - allow->items))
                return true;
    return false;
}

/* A secret or a login whose host is no longer allowed would make the policy invalid. */
static void judge_orphans(const struct scene *scene, json_t *changes)
{
    BROKERINGS_FOREACH (each, scene->box) {
        AUTO_FREE char *table = xformat("credentials.%ss", each.kind);
        AUTO_FREE char *key = xformat("%s.%s.hosts", table, each.name);
        AUTO_FREE char *text = xformat("A %s's host must be allowed.", each.kind);
        json_auto_t *removal = edit_new("remove", table, json_string(each.name));
        AUTO_LEAK struct leak leak = {.edits = json_array()};
        bool is_lost = text_is(each.kind, "login") && !keeps_token_url(scene, each.name, changes);

        RULES_FOREACH (host, each.hosts)
            if (is_lost || !stays_allowed(scene, host, changes)) {
                leak_note_rule(&leak, host);
                leak_edit(&leak, "remove", key, json_string(rule_text(host).text));
            }
        if (leak.subjects.count && !has_edit(changes, removal))
            add_change(changes, scene, "orphaned-secret", &leak.subjects, text,
                       leak.subjects.count < each.hosts->count ? json_incref(leak.edits)
                                                               : json_pack("[O]", removal),
                       NULL);
    }
}

/* Leaves out each edit that an earlier one has made, or that is to a rule which is to go. */
static void add_tidied(json_t *all, const json_t *changes)
{
    json_auto_t *tidied = json_array();
    json_t *change, *edit;
    size_t i, j;

    json_array_foreach (changes, i, change) {
        json_auto_t *copy = json_copy(change);
        json_t *kept = json_array();

        json_object_set_new(copy, "edits", kept);
        json_array_append(tidied, copy);
        json_array_foreach (json_object_get(change, "edits"), j, edit) {
            const json_t *index = json_object_get(json_object_get(edit, "rule"), "index");

            if (!has_edit(tidied, edit) && !(index && json_object_get(edit, "key") &&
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
        return machine->lacks[boundary] ? xstrdup(machine->lacks[boundary]) : NULL;
    return machine->lacks_kvm ? xformat("leave out --emulate; %s", machine->lacks_kvm)
                              : xstrdup("leave out --emulate");
}

/*
 * The box's own boundary, or else the lightest, that will do; failing that, one that would on a
 * better machine. wasm is never proposed, since it runs other programs, nor process, which is
 * weaker. Nothing else boots the disk of a vm.
 */
static int choose_boundary(const struct scene *scene, enum strength needed)
{
    const enum boundary_kind order[] = {scene->box->boundary, BOUNDARY_CONTAINER, BOUNDARY_GVISOR,
                                        BOUNDARY_MICROVM};
    size_t choices = *order == BOUNDARY_VM && !scene->tool ? 1 : COUNT(order);
    int fallback = -1;

    for (size_t i = 0; i < choices; i++) {
        AUTO_FREE char *obstacle = obstacle_to(scene->machine, order[i], needed);

        if (traits_of(order[i])->strength < needed || scene_check(scene, order[i]) < 0 ||
            (needed == HOST_KERNEL && i > 1))
            continue;
        if (!obstacle)
            return (int)order[i];
        fallback = fallback < 0 ? (int)order[i] : fallback;
    }
    return fallback;
}

/* A sealed tool runs only programs that you chose. */
static void judge_boundary(const struct scene *scene, enum threat threat, json_t *changes)
{
    enum strength needed = scene_is_sealed(scene) ? HOST_KERNEL : threats[threat].strength;
    enum boundary_kind own = scene->box->boundary;
    int chosen = choose_boundary(scene, needed);
    AUTO_FREE char *needs =
        chosen < 0 ? xformat("no wall that is strong enough takes this box: %s", error_text())
                   : obstacle_to(scene->machine, (enum boundary_kind)chosen, needed);
    AUTO_LEAK struct leak leak = {.edits = json_array()};

    if (chosen == (int)own && !needs)
        return;
    /* Only the box's own is to be had, so it is the rest of the policy that must give way. */
    if (needs && !scene->machine->lacks[own] && scene_traits(scene)->strength >= needed &&
        scene_check(scene, own) < 0) {
        free(needs);
        needs = xstrdup(error_text());
        chosen = (int)own;
    }
    leak_note(&leak, boundary_name(own));
    if (chosen >= 0 && chosen != (int)own)
        leak_edit(&leak, "set", "boundary", json_string(boundary_name((enum boundary_kind)chosen)));
    add_change(changes, scene, "boundary", &leak.subjects,
               scene_traits(scene)->strength < needed ? threats[threat].too_weak
                                                      : "It cannot run this box here.",
               json_incref(leak.edits), needs);
}

static void judge_machine(const struct scene *scene, enum threat threat, json_t *changes)
{
    if (threat == THREAT_MULTI_TENANT && !scene->tool &&
        enforcer_is_soft(scene_enforcer(scene, LIMIT_MEMORY)))
        add_change(changes, scene, "soft-limit", &(struct strv){0},
                   "Without a cgroup, one tenant can exhaust the machine.", json_array(),
                   "run motte where it gets a cgroup; see `motte doctor`");
}

json_t *threat_judge(const struct machine_facts *machine, const struct policy *policy,
                     enum threat threat)
{
    json_t *all = json_array();

    SCENES_FOREACH (scene, machine, policy) {
        json_auto_t *changes = json_array();
        struct policy box = as_advised(&scene, threat);
        struct scene advised = {machine, policy, &box, scene.tool};

        judge_boundary(&advised, threat, changes);
        judge_machine(&scene, threat, changes);
        judge_leaks(&scene, &advised, threat, changes);
        judge_orphans(&scene, changes);
        add_tidied(all, changes);
    }
    return json_pack("{ss ss sb so}", "id", threats[threat].name, "text", threats[threat].text,
                     "fits", !json_array_size(all), "changes", all);
}
