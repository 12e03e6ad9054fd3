#include "inspect/explain/axes.h"

#include "boundary/boundary.h"
#include "inspect/format.h"
#include "lib/base/alloc.h"
#include "policy/tunnels.h"

enum { NAMED_MAX = 4 };

/* Each axis adds its sentences. */

static void add_list(struct strv *sentences, const char *before, const struct strv *items,
                     const char *after)
{
    AUTO_FREE char *list = format_list(items, NAMED_MAX);

    if (items->count)
        strv_take(sentences, xformat("%s%s%s", before, list, after));
}

static void add_paths(const struct box_info *info, const struct strv *paths, struct strv *items)
{
    STRV_FOREACH (path, paths)
        strv_take(items, box_info_path(info, path));
}

static void describe_layer(const struct box_info *info, struct strv *sentences)
{
    strv_take(sentences, xformat("By %s.", box_info_traits(info)->layer));
    if (info->box->nested && info->box->boundary == BOUNDARY_CONTAINER)
        strv_add(sentences,
                 "With `nested: true` Landlock is off, and only mounts guard the files.");
    else if (info->machine->landlock > 0)
        strv_take(sentences, xformat("The host has Landlock %d.", info->machine->landlock));
    strv_take(sentences, xformat("Memory is limited by %s, processes by %s.",
                                 enforcer_name(box_info_enforcer(info, LIMIT_MEMORY)),
                                 enforcer_name(box_info_enforcer(info, LIMIT_PROCESSES))));
    if (box_info_traits(info)->limits)
        strv_add(sentences, box_info_traits(info)->limits);
}

struct rule_counts {
    size_t in_force, tunnelled, narrowed, confirmed;
};

static struct rule_counts count_rules(const struct box_info *info)
{
    struct rule_counts counts = {0};

    FOREACH (rule, &info->box->rules.allow)
        if (box_info_in_force(info, rule)) {
            counts.in_force++;
            counts.tunnelled += box_info_tunnels(info, rule);
            counts.narrowed += rule_is_narrowed(rule);
            counts.confirmed += rule->confirm.count || rule->confirms_rest;
        }
    return counts;
}

static void describe_granularity(const struct box_info *info, struct strv *sentences)
{
    struct rule_counts rules = count_rules(info);

    strv_take(sentences,
              xformat("One boundary surrounds %s; everything inside it has the same rights.",
                      box_info_traits(info)->unit));
    strv_add(sentences, info->box->boundary == BOUNDARY_VM
                            ? "No files are granted. Hosts are granted by name and port."
                        : !rules.in_force ? "Files are granted by path."
                        : rules.narrowed
                            ? "Files are granted by path, and hosts by HTTP method and URL path."
                            : "Files are granted by path, and hosts by name and port.");
    if (info->tool)
        strv_add(sentences, "Each call gets a new box.");
}

static void describe_escape(const struct box_info *info, struct strv *sentences)
{
    strv_take(sentences, xformat("An escape requires %s.", box_info_traits(info)->escape));
    if (info->box->nested)
        strv_add(sentences,
                 "Programs in the box may make user namespaces, and so sandboxes of their own.");
    if (info->box->sites.count && policy_may_nest(info->box))
        strv_add(sentences,
                 "In `motte browser`, Chromium's own sandbox is on, since the box may make "
                 "user namespaces.");
    else if (info->box->sites.count)
        strv_add(sentences,
                 "In `motte browser`, Chromium's own sandbox is off, since it needs `nested: true` "
                 "or a microvm.");
}

static void describe_files(const struct box_info *info, struct strv *sentences)
{
    const struct policy *box = info->box;
    AUTO_STRV struct strv reads = {0}, writes = {0};
    bool is_live = box_info_writes_workspace(info, INPUTS_LIVE);

    if (box_info_has_workspace(info))
        strv_add(box_info_writes_workspace(info, INPUTS_DIRECT) ? &writes : &reads,
                 "the workspace");
    if (box->boundary != BOUNDARY_WASM)
        strv_add(&reads, policy_has_image(box) ? "its image" : "the system folders");
    add_paths(info, &box->read, &reads);
    if (box->dotfiles.count)
        strv_add(&reads,
                 "copies of the policy's dotfiles, without the credentials that motte recognises");
    add_paths(info, &box->write, &writes);
    add_list(sentences, "Reads ", &reads, ".");
    add_list(sentences, "Can read and directly change ", &writes, ".");
    if (box->root)
        strv_add(sentences, "Can become root with sudo, and change its own copy of the image.");
    if (is_live)
        strv_add(sentences,
                 "Its changes to the workspace are copied to the host, except the sensitive ones.");
    else if (!writes.count)
        strv_add(sentences, "Changes no file outside the box.");
    if (box->sites.count)
        strv_add(sentences,
                 "Playwright can have a browser's downloads copied to its temporary folder.");
}

static void describe_data(const struct box_info *info, struct strv *sentences)
{
    FOREACH (database, &info->box->data) {
        AUTO_FREE char *rest =
            xformat(" of the database '%s', %ju rows at a time, through the broker.",
                    database->name, (uintmax_t)database->max_rows);

        add_list(sentences, "Reads ", &database->views, rest);
    }
}

static void describe_authority(const struct box_info *info, struct strv *sentences)
{
    AUTO_STRV struct strv secrets = {0}, logins = {0}, callees = {0};

    describe_files(info, sentences);
    describe_data(info, sentences);
    add_list(sentences, "Sees the values of your variables ", &info->box->env_pass, ".");
    FOREACH (secret, &info->box->secrets)
        strv_take(&secrets, xformat("'%s'", secret->name));
    add_list(sentences, secrets.count == 1 ? "Uses the secret " : "Uses the secrets ", &secrets,
             ", through placeholders.");
    FOREACH (secret, &info->box->secrets) {
        AUTO_FREE char *start = xformat("Has AWS requests signed with '%s' for ", secret->name);

        add_list(sentences, start, &secret->aws, ".");
    }
    FOREACH (login, &info->box->logins)
        strv_take(&logins, xformat("'%s'%s", login->name, login->keep ? " (kept)" : ""));
    add_list(sentences, logins.count == 1 ? "Uses the login " : "Uses the logins ", &logins,
             ", through placeholders.");
    if (info->tool && info->tool->ssh_agent)
        strv_add(sentences, "Signs with your ssh agent.");
    if (info->tool && info->tool->allow.count)
        strv_add(sentences, "Accepts only the listed arguments.");
    if (info->tool && info->tool->confirm.count)
        strv_add(sentences, "Some calls need approval.");
    add_list(sentences, "Can start only ", &info->box->execute, ".");
    box_info_callees(info, &callees);
    add_list(sentences, "Calls ", &callees, ", in a separate box.");
}

static void add_rules(struct strv *sentences, const char *before, const struct strv *rules)
{
    AUTO_FREE char *list = rules_describe(rules);

    if (rules->count)
        strv_take(sentences, xformat("%s%s.", before, list));
}

static void describe_operations(const struct box_info *info, struct strv *sentences)
{
    AUTO_STRV struct strv unasked = {0}, asked = {0}, denied = {0}, sites = {0};

    FOREACH (rule, &info->box->rules.allow) {
        struct rule confirmed = *rule;

        if (!box_info_in_force(info, rule))
            continue;
        if (!rule_has_operations(rule))
            confirmed.methods = rule->confirm;
        if (rule->confirm.count)
            strv_take(&asked, rule_describe(&confirmed));
        else if (rule_is_narrowed(rule))
            strv_take(&unasked, rule_describe(rule));
        if (rule->confirms_rest)
            strv_add_once(&sites, rule_text(rule).text);
    }
    FOREACH (rule, &info->box->rules.deny)
        strv_take(&denied, rule_describe(rule));
    add_rules(sentences, "Allowed: ", &unasked);
    add_rules(sentences, "Waits for approval: ", &asked);
    add_list(sentences, "Any other request to ", &sites,
             ", such as a write or a WebSocket, waits for approval.");
    add_rules(sentences, "Denied: ", &denied);
}

static void describe_egress(const struct box_info *info, struct strv *sentences)
{
    struct rule_counts rules = count_rules(info);
    uint64_t upload_mb = info->box->limits.upload_mb ?: info->run->limits.upload_mb;
    AUTO_STRV struct strv hosts = {0};

    if (!rules.in_force && info->box->egress == EGRESS_DENY) {
        strv_add(sentences, "None.");
        return;
    }
    FOREACH (rule, &info->box->rules.allow)
        if (box_info_in_force(info, rule))
            strv_add_once(&hosts, rule_text(rule).text);
    add_list(sentences, "Through the gateway, which records each attempt, to ", &hosts, ".");
    if (rules.in_force)
        strv_take(sentences,
                  xformat("Rules: %zu inspected, %zu tunnelled, %zu with `confirm`.",
                          rules.in_force - rules.tunnelled, rules.tunnelled, rules.confirmed));
    FOREACH (rule, &info->box->rules.allow) {
        AUTO_FREE char *cause = tunnel_exception(info->box, rule);

        if (cause)
            strv_take(sentences, xformat("%s is not always tunnelled, because %s.",
                                         rule_text(rule).text, cause));
    }
    if (!box_trusts_run_ca(info->box))
        strv_add(sentences, "The guest does not trust the gateway, so all TLS is tunnelled.");
    if (!caps_of(info->box)->has_namespaces)
        strv_add(sentences, "Host names work only for clients that use the proxy variables.");
    if (info->box->egress == EGRESS_PUBLIC)
        strv_add(sentences,
                 "Any public host can be reached, on any port, without approval. Each "
                 "attempt is recorded. Private addresses, and secrets, still need a rule.");
    if (info->box->egress == EGRESS_ASK)
        strv_add(sentences, "Unlisted hosts need approval.");
    describe_operations(info, sentences);
    strv_take(sentences, upload_mb ? xformat("At most %ju MiB can be sent.", (uintmax_t)upload_mb)
                                   : xstrdup("There is no limit on how much is sent."));
}

static void describe_protection(const struct box_info *info, struct strv *sentences)
{
    strv_add(sentences, info->tool
                            ? "You and the agent are protected from the tool, and the tool's "
                              "secrets from the agent."
                            : "You, the host and other runs are protected from the box.");
    strv_add(sentences,
             "The box is not protected from you or from root, and no one is from side channels.");
}

static void describe_persistence(const struct box_info *info, struct strv *sentences)
{
    const struct policy *box = info->box;
    AUTO_STRV struct strv kept = {0};
    double seconds = box->limits.wall_clock_s;
    const char *end =
        box->boundary == BOUNDARY_VM
            ? "Everything that it writes is discarded. It ends when it is stopped or powered off"
        : box->lifetime == LIFETIME_PER_SESSION
            ? "Each command sees what earlier commands left behind. It ends when it is stopped"
            : "It ends with its command";
    bool is_live = box_info_writes_workspace(info, INPUTS_LIVE);

    strv_take(sentences, seconds > 0 ? xformat("%s, or after %g s.", end, seconds)
                                     : xformat("%s, with no time limit.", end));
    if (box_info_writes_workspace(info, INPUTS_DIRECT) || is_live || box->write.count)
        strv_add(&kept, "its writes to the host");
    if (box_info_writes_workspace(info, INPUTS_COPY_IN) || is_live)
        strv_add(&kept, "its pending changes");
    if (box->home)
        strv_take(&kept, xformat("the home '%s'", box->home));
    if (box->caches.count)
        strv_add(&kept, "its caches");
    strv_add(&kept, "the record");
    add_list(sentences, "What is kept: ", &kept, ".");
}

static void describe_change(const struct box_info *info, struct strv *sentences)
{
    const struct strv *approver = &info->run->approver.command;
    bool takes_paths = !caps_of(info->box)->no_late_paths;

    if (info->tool)
        strv_add(sentences, "It cannot ask for more than its policy grants.");
    else
        strv_take(sentences,
                  xformat("Only from outside: `motte grant` or an approved request can add %s.",
                          takes_paths ? "a host or a path" : "a host, but not a path"));
    if (approver->count)
        strv_take(sentences, xformat("Requests go to the program %s, which can approve them.",
                                     *approver->items));
    strv_add(sentences, "The boundary itself cannot be changed.");
}

json_t *axes_describe(const struct box_info *info)
{
    static const struct {
        const char *id, *title;
        void (*describe)(const struct box_info *info, struct strv *sentences);
    } axes[] = {
        {"enforcement", "Enforcement layer", describe_layer},
        {"granularity", "Granularity", describe_granularity},
        {"escape", "Escape resistance", describe_escape},
        {"authority", "Access inside", describe_authority},
        {"egress", "Network access", describe_egress},
        {"protection", "Who is protected", describe_protection},
        {"persistence", "Persistence", describe_persistence},
        {"change", "How it can change", describe_change},
    };
    json_t *rows = json_array();

    for (size_t i = 0; i < COUNT(axes); i++) {
        AUTO_STRV struct strv sentences = {0};

        axes[i].describe(info, &sentences);

        AUTO_FREE char *text = strv_join(&sentences, " ");
        json_array_append_new(rows, json_pack("{ss ss so}", "id", axes[i].id, "title",
                                              axes[i].title, "text", json_bytes(text)));
    }
    return rows;
}
