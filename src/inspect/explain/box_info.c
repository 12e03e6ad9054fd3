#include "inspect/explain/box_info.h"

#include "boundary/boundary.h"
#include "inspect/format.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/net/url.h"
#include "workspace/hide.h"

#include <sys/param.h>

struct box_info box_info_of(const struct machine_facts *machine, const struct policy *run,
                            size_t number)
{
    return (struct box_info){machine, run, policy_of_box(run, number),
                             number ? &run->tools.items[number - 1] : NULL};
}

const char *box_info_name(const struct box_info *info)
{
    return info->tool ? info->tool->name : CALLER_AGENT;
}

void box_info_callees(const struct box_info *info, struct strv *names)
{
    FOREACH (tool, &info->run->tools)
        if (tool->found && tool != info->tool && strv_has(&tool->callers, box_info_name(info)))
            strv_add(names, tool->name);
}

/* What the process boundary would find only as it planned the box. */
static int check_without_mounts(const struct box_info *info)
{
    const struct machine_facts *machine = info->machine;
    const struct policy *box = info->box;
    bool has_git = machine->has_git && !strv_has(&box->hide, ".git");

    if (!inputs_is_copy(box->inputs))
        return 0;
    if (has_git && machine->git_is_pointer)
        return fail(
            "it cannot copy a worktree or a submodule; run in the main checkout, or hide .git");
    for (size_t i = 0; i < box->read.count + box->write.count; i++) {
        const char *path =
            i < box->read.count ? box->read.items[i] : box->write.items[i - box->read.count];

        if (*(path_within(path, machine->workspace) ?: ""))
            return fail("it cannot put %s into a copy of the workspace; leave that grant out",
                        path);
    }
    return 0;
}

int box_info_check(const struct box_info *info, enum boundary_kind boundary)
{
    const struct policy *box = info->box;
    const struct boundary *chosen = boundary_of(boundary);
    AUTO_STRV struct strv callees = {0};
    bool has_socket = info->tool && info->tool->ssh_agent;

    if (info->tool && boundary == BOUNDARY_PROCESS)
        return fail(
            "it cannot be used for a tool, because a tool's box shares mounts with its caller's");
    if (info->tool && boundary == BOUNDARY_VM)
        return fail("it cannot be used for a tool, because it does not run commands");
    if (!info->tool &&
        hide_check_direct(box, info->machine->workspace, info->machine->workspace) < 0)
        return -1;
    if (boundary == BOUNDARY_PROCESS && check_without_mounts(info) < 0)
        return -1;
    STRV_FOREACH (path, &box->write)
        has_socket |= strv_has(&info->machine->sockets, path);
    if (has_socket && !traits_of(boundary)->can_grant_sockets)
        return fail("host sockets cannot cross this boundary, so it supports neither `ssh_agent` "
                    "nor granting a socket");
    box_info_callees(info, &callees);
    return chosen->check ? chosen->check(box, info->tool ? callees.count : info->run->tools.count)
                         : 0;
}

const struct traits *box_info_traits(const struct box_info *info)
{
    enum boundary_kind boundary = info->box->boundary;

    return info->machine->emulate ? emulated_traits_of(boundary) : traits_of(boundary);
}

bool box_info_has_workspace(const struct box_info *info)
{
    return info->box->inputs != INPUTS_NONE;
}

/* A tool shares the agent's workspace, and never has more of it. */
bool box_info_writes_workspace(const struct box_info *info, enum inputs mode)
{
    return info->run->inputs == mode && inputs_are_writable(info->box->inputs);
}

bool box_info_limits_programs(const struct box_info *info)
{
    return info->tool && info->box->execute.count;
}

bool box_info_limits_arguments(const struct box_info *info)
{
    return box_info_limits_programs(info) && info->tool->allow.count;
}

bool box_info_exposes_credentials(const struct box_info *info)
{
    return info->tool &&
           (info->tool->ssh_agent || info->box->secrets.count || info->box->logins.count) &&
           !box_info_limits_programs(info) && info->box->boundary != BOUNDARY_WASM;
}

/* A tool has no cgroup for limits of its own, and RLIMIT_NPROC needs a user namespace. */
enum enforcer box_info_enforcer(const struct box_info *info, enum limit limit)
{
    const struct limits *own = &info->box->limits;
    enum enforcer by = info->machine->enforcers[limit];

    if (info->tool && limit == LIMIT_MEMORY && own->memory_mb)
        by = BY_WATCHDOG;
    if (info->tool && limit == LIMIT_PROCESSES && own->max_processes)
        by = BY_RLIMIT;
    return by == BY_RLIMIT && !caps_of(info->box)->has_namespaces ? BY_WATCHDOG : by;
}

char *box_info_path(const struct box_info *info, const char *path)
{
    const char *rest = path_within(path, info->machine->home);

    return rest && !text_is(info->machine->home, "/") ? path_join("~", rest) : xstrdup(path);
}

static unsigned port_of(const struct rule *rule)
{
    return (unsigned)rule->port ?: PORT_HTTPS;
}

/* Whether `wide` covers every request that `rule` does, but for its method. */
static bool covers(const struct rule *wide, const struct rule *rule, bool to_deny)
{
    bool covers_ports =
        wide->port ? wide->port == rule->port : to_deny || port_is_web(port_of(rule));

    return covers_ports && !wide->paths.count && !rule_has_operations(wide) &&
           host_covers(wide->host, rule->host);
}

static bool is_denied(const struct box_info *info, const struct rule *rule, const char *method)
{
    FOREACH (deny, &info->box->rules.deny)
        if (covers(deny, rule, true) &&
            (!deny->methods.count || (method && strv_has(&deny->methods, method))))
            return true;
    return false;
}

static bool has_all_paths(const struct rule *wide, const struct rule *rule)
{
    STRV_FOREACH (path, &rule->paths)
        if (!strv_has(&wide->paths, path))
            return false;
    return rule->paths.count;
}

static bool is_confirmed(const struct box_info *info, const struct rule *rule, const char *method)
{
    FOREACH (other, &info->box->rules.allow) {
        struct rule wide = *other;

        if (has_all_paths(other, rule))
            wide.paths = (struct strv){0};
        if ((other == rule || (!rule->push.count && covers(&wide, rule, false))) &&
            strv_has(&other->confirm, method))
            return true;
    }
    return false;
}

bool box_info_in_force(const struct box_info *info, const struct rule *rule)
{
    return (!rule->expires || info->machine->now < rule_end(rule)) && !is_denied(info, rule, NULL);
}

bool login_issues_at(const struct login *login, const struct rule *rule)
{
    struct url url;

    STRV_FOREACH (text, &login->token_urls)
        if (url_parse(text, &url) == 0 && rule_covers(rule, url.endpoint.host, url.endpoint.port))
            return true;
    return false;
}

/* An optional secret may have no value, and its hosts are then not inspected. */
bool box_info_tunnels(const struct box_info *info, const struct rule *rule)
{
    POLICY_CREDENTIALS_FOREACH (each, info->box)
        if (!each.optional && rules_find(each.hosts, rule->host, port_of(rule)))
            return false;
    FOREACH (login, &info->box->logins)
        if (!host_is_wildcard(rule->host) && login_issues_at(login, rule))
            return false;

    struct route route =
        rules_route(&info->box->rules, rule->host, port_of(rule), info->machine->now);
    return !route.narrowed &&
           (route.tunnel || !port_is_web(port_of(rule)) || !box_trusts_run_ca(info->box));
}

bool rules_meet(const struct rule *one, const struct rule *other)
{
    bool ports_meet = one->port && other->port ? one->port == other->port
                                               : port_is_web(port_of(one->port ? one : other));

    return ports_meet &&
           (host_covers(one->host, other->host) || host_covers(other->host, one->host));
}

bool box_info_sends_secret(const struct box_info *info, const struct rule *rule)
{
    POLICY_CREDENTIALS_FOREACH (each, info->box)
        FOREACH (host, each.hosts)
            if (rules_meet(host, rule))
                return true;
    return false;
}

void box_info_unconfirmed_writes(const struct box_info *info, const struct rule *rule,
                                 struct strv *methods)
{
    AUTO_STRV struct strv usual = {0}, reading = {0};

    if (rule_allows_only_queries(rule))
        return;
    strv_split(&usual, rule_has_operations(rule) ? "POST" : "POST PUT PATCH DELETE", " ");
    strv_split(&reading, "GET HEAD OPTIONS", " ");
    STRV_FOREACH (method, (rule->methods.count ? &rule->methods : &usual))
        if (!strv_has(&reading, method) && !is_denied(info, rule, method) &&
            !is_confirmed(info, rule, method))
            strv_add_once(methods, method);
}

enum { RULES_NAMED_MAX = 12 };

static void add_terms(struct strv *words, const char *before, const struct strv *items)
{
    AUTO_FREE char *list = format_list(items, RULES_NAMED_MAX);

    if (items->count)
        strv_take(words, xformat("%s%s", before, list));
}

char *rule_describe(const struct rule *rule)
{
    AUTO_STRV struct strv words = {0};

    add_terms(&words, "", &rule->methods);
    add_terms(&words, "GraphQL ", &rule->graphql);
    add_terms(&words, "pushes to ", &rule->push);
    strv_take(&words, xformat("%s%s", words.count ? "on " : "", rule_text(rule).text));
    add_terms(&words, "at ", &rule->paths);
    return strv_join(&words, " ");
}

char *rules_describe(const struct strv *described)
{
    struct strv named = {described->items, MIN(described->count, RULES_NAMED_MAX)};
    AUTO_FREE char *list = strv_join(&named, "; ");

    return described->count > named.count
               ? xformat("%s; and %zu more", list, described->count - named.count)
               : take(&list);
}
