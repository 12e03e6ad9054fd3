#include "inspect/explain/axes.h"

#include "boundary/boundary.h"
#include "boundary/microvm/nesting.h"
#include "inspect/prose.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

enum { NAMED_MAX = 4 };

/* Each axis adds its sentences. */

static void say_list(struct strv *said, const char *before, const struct strv *items,
                     const char *after)
{
    AUTO_FREE char *list = prose_list(items, NAMED_MAX);

    if (items->count)
        strv_take(said, xformat("%s%s%s", before, list, after));
}

static void add_paths(const struct scene *scene, const struct strv *paths, struct strv *items)
{
    STRV_FOREACH (path, paths)
        strv_take(items, scene_path(scene, path));
}

static void describe_layer(const struct scene *scene, struct strv *said)
{
    strv_take(said, xformat("By %s.", scene_traits(scene)->layer));
    if (scene->machine->landlock > 0)
        strv_take(said, xformat("The host has Landlock %d.", scene->machine->landlock));
    strv_take(said, xformat("Memory is held by %s, processes by %s.",
                            enforcer_name(scene_enforcer(scene, LIMIT_MEMORY)),
                            enforcer_name(scene_enforcer(scene, LIMIT_PROCESSES))));
    if (scene_traits(scene)->limits)
        strv_add(said, scene_traits(scene)->limits);
}

struct rule_counts {
    size_t in_force, tunnelled, narrowed, confirmed;
};

static struct rule_counts count_rules(const struct scene *scene)
{
    struct rule_counts counts = {0};

    RULES_FOREACH (rule, &scene->box->rules.allow)
        if (scene_in_force(scene, rule)) {
            counts.in_force++;
            counts.tunnelled += scene_tunnels(scene, rule);
            counts.narrowed += rule_is_narrowed(rule);
            counts.confirmed += rule->confirm.count || rule->confirms_rest;
        }
    return counts;
}

static void describe_granularity(const struct scene *scene, struct strv *said)
{
    struct rule_counts rules = count_rules(scene);

    strv_take(said, xformat("One wall around %s; all in it have the same rights.",
                            scene_traits(scene)->unit));
    strv_add(said, scene->box->boundary == BOUNDARY_VM
                       ? "No file is granted, and hosts are by name and port."
                   : !rules.in_force ? "Files are granted by path."
                   : rules.narrowed  ? "Files are granted by path, hosts down to method and path."
                                     : "Files are granted by path, hosts by name and port.");
    if (scene->tool)
        strv_add(said, "Each call gets a new box.");
}

static void describe_escape(const struct scene *scene, struct strv *said)
{
    strv_take(said, xformat("It takes %s.", scene_traits(scene)->escape));
    if (guest_may_nest(scene->box))
        strv_add(said, "In `motte browser`, Chromium's own sandbox is on, since the guest may make "
                       "user namespaces.");
    else if (scene->box->sites.count)
        strv_add(said, "In `motte browser`, Chromium's own sandbox is off, since only a microvm "
                       "permits its user namespaces.");
}

static void describe_files(const struct scene *scene, struct strv *said)
{
    const struct policy *box = scene->box;
    AUTO_STRV struct strv reads = {0}, writes = {0};

    if (scene_has_workspace(scene))
        strv_add(scene_is_live(scene) ? &writes : &reads, "the workspace");
    if (box->boundary != BOUNDARY_WASM)
        strv_add(&reads, box->image ? "its image" : "the system folders");
    add_paths(scene, &box->read, &reads);
    add_paths(scene, &box->write, &writes);
    say_list(said, "Reads ", &reads, ".");
    say_list(said, "Reads and changes on the host ", &writes, ".");
    if (!writes.count)
        strv_add(said, "Changes nothing on the host.");
}

static void describe_data(const struct scene *scene, struct strv *said)
{
    DATABASES_FOREACH (database, &scene->box->data) {
        AUTO_FREE char *rest =
            xformat(" of the database '%s', %ju rows at a time, through the broker.",
                    database->name, (uintmax_t)database->max_rows);

        say_list(said, "Reads ", &database->views, rest);
    }
}

static void describe_authority(const struct scene *scene, struct strv *said)
{
    AUTO_STRV struct strv secrets = {0}, logins = {0}, callees = {0};

    describe_files(scene, said);
    describe_data(scene, said);
    say_list(said, "Holds your ", &scene->box->env_pass, ".");
    SECRETS_FOREACH (secret, &scene->box->secrets)
        strv_take(&secrets, xformat("'%s'", secret->name));
    say_list(said, secrets.count == 1 ? "Uses the secret " : "Uses the secrets ", &secrets,
             ", by placeholder.");
    LOGINS_FOREACH (login, &scene->box->logins)
        strv_take(&logins, xformat("'%s'%s", login->name, login->keep ? " (kept)" : ""));
    say_list(said, logins.count == 1 ? "Uses the login " : "Uses the logins ", &logins,
             ", by placeholder.");
    if (scene->tool && scene->tool->ssh_agent)
        strv_add(said, "Signs with your ssh agent.");
    if (scene->tool && scene->tool->allow.count)
        strv_add(said, "Takes only listed arguments.");
    if (scene->tool && scene->tool->confirm.count)
        strv_add(said, "Some calls wait for a yes.");
    say_list(said, "Starts only ", &scene->box->execute, ".");
    scene_callees(scene, &callees);
    say_list(said, "Calls ", &callees, ", boxed apart.");
}

static void describe_egress(const struct scene *scene, struct strv *said)
{
    struct rule_counts rules = count_rules(scene);
    uint64_t upload_mb = scene->box->limits.upload_mb ?: scene->run->limits.upload_mb;
    AUTO_STRV struct strv hosts = {0};

    if (!rules.in_force && scene->box->egress == EGRESS_DENY) {
        strv_add(said, "None.");
        return;
    }
    RULES_FOREACH (rule, &scene->box->rules.allow)
        if (scene_in_force(scene, rule))
            strv_add_once(&hosts, rule_text(rule).text);
    say_list(said, "Through the gateway, which records each attempt, to ", &hosts, ".");
    if (rules.in_force)
        strv_take(said,
                  xformat("Rules: %zu inspected, %zu tunnelled, %zu with `confirm`.",
                          rules.in_force - rules.tunnelled, rules.tunnelled, rules.confirmed));
    if (!scene_traits(scene)->has_resolver)
        strv_add(said, "A name is reached only by a client that follows the proxy variables.");
    if (scene->box->egress == EGRESS_ASK)
        strv_add(said, "An unlisted host waits for a yes.");
    strv_take(said, upload_mb ? xformat("At most %ju MiB can go.", (uintmax_t)upload_mb)
                              : xstrdup("Nothing bounds how much."));
}

static void describe_protection(const struct scene *scene, struct strv *said)
{
    strv_add(said, scene->tool ? "You and the agent from the tool, and its secrets from the agent."
                               : "You, the host and other runs from the box.");
    strv_add(said, "Not the box from you or from root, and no one from side channels.");
}

static void describe_persistence(const struct scene *scene, struct strv *said)
{
    const struct policy *box = scene->box;
    AUTO_STRV struct strv kept = {0};
    double seconds = box->limits.wall_clock_s;
    const char *end =
        box->boundary == BOUNDARY_VM
            ? "All that it writes is thrown away. It ends when it is stopped or switched off"
        : box->lifetime == LIFETIME_PER_SESSION
            ? "Each call meets what the ones before have left. It ends when it is stopped"
            : "It ends with its command";

    strv_take(said, seconds > 0 ? xformat("%s, or after %g s.", end, seconds)
                                : xformat("%s, however long that takes.", end));
    if (scene_is_live(scene) || box->write.count)
        strv_add(&kept, "its writes to the host");
    if (scene->run->inputs == INPUTS_COPY_IN && scene_has_workspace(scene) &&
        box->inputs != INPUTS_READ_ONLY)
        strv_add(&kept, "its pending changes");
    if (box->home)
        strv_take(&kept, xformat("the home '%s'", box->home));
    strv_add(&kept, "the record");
    say_list(said, "What stays: ", &kept, ".");
}

static void describe_change(const struct scene *scene, struct strv *said)
{
    const struct strv *approver = &scene->run->approver.command;
    bool takes_paths = !boundary_of(scene->box->boundary)->caps.no_late_paths;

    if (scene->tool)
        strv_add(said, "It cannot ask for more than its policy gives.");
    else
        strv_take(said, xformat("Only from outside: `motte grant` or a yes to its request adds %s.",
                                takes_paths ? "a host or a path" : "a host, but no path"));
    if (approver->count)
        strv_take(said, xformat("The program %s answers, not a person.", *approver->items));
    strv_add(said, "The wall itself stays.");
}

json_t *axes_describe(const struct scene *scene)
{
    static const struct {
        const char *id, *title;
        void (*describe)(const struct scene *scene, struct strv *said);
    } axes[] = {
        {"enforcement", "Enforcement layer", describe_layer},
        {"granularity", "Granularity", describe_granularity},
        {"escape", "Escape resistance", describe_escape},
        {"authority", "Authority inside", describe_authority},
        {"egress", "Egress, mediation", describe_egress},
        {"protection", "Who is protected", describe_protection},
        {"persistence", "Persistence", describe_persistence},
        {"change", "How it can change", describe_change},
    };
    json_t *rows = json_array();

    for (size_t i = 0; i < COUNT(axes); i++) {
        AUTO_STRV struct strv said = {0};

        axes[i].describe(scene, &said);

        AUTO_FREE char *text = strv_join(&said, " ");
        json_array_append_new(rows, json_pack("{ss ss so}", "id", axes[i].id, "title",
                                              axes[i].title, "text", json_bytes(text)));
    }
    return rows;
}
