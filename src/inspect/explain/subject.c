#include "inspect/explain/subject.h"

#include "boundary/boundary.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/net/url.h"

struct scene scene_of(const struct machine_facts *machine, const struct policy *run, size_t number)
{
    return (struct scene){machine, run, policy_of_box(run, number),
                          number ? &run->tools.items[number - 1] : NULL};
}

const char *scene_name(const struct scene *scene)
{
    return scene->tool ? scene->tool->name : CALLER_AGENT;
}

void scene_callees(const struct scene *scene, struct strv *names)
{
    TOOLS_FOREACH (tool, &scene->run->tools)
        if (tool->found && tool != scene->tool && strv_has(&tool->callers, scene_name(scene)))
            strv_add(names, tool->name);
}

/* What the process boundary would find only as it planned the box. */
static int check_without_mounts(const struct scene *scene)
{
    const struct machine_facts *machine = scene->machine;
    const struct policy *box = scene->box;
    bool has_git = machine->has_git && !strv_has(&box->hide, ".git");

    if (box->inputs == INPUTS_LIVE && has_git)
        return fail(
            "it cannot keep a live workspace's git settings from the box; use `inputs: copy_in`");
    if (box->inputs != INPUTS_COPY_IN)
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

int scene_check(const struct scene *scene, enum boundary_kind boundary)
{
    const struct policy *box = scene->box;
    const struct boundary *chosen = boundary_of(boundary);
    AUTO_STRV struct strv callees = {0};
    bool has_socket = scene->tool && scene->tool->ssh_agent;

    if (scene->tool && boundary == BOUNDARY_PROCESS)
        return fail("it cannot be a tool's, whose box shares mounts with its caller's");
    if (scene->tool && boundary == BOUNDARY_VM)
        return fail("it runs no command, so it cannot be a tool's");
    if (boundary == BOUNDARY_PROCESS && check_without_mounts(scene) < 0)
        return -1;
    STRV_FOREACH (path, &box->write)
        has_socket |= strv_has(&scene->machine->sockets, path);
    if (has_socket && !traits_of(boundary)->takes_sockets)
        return fail("no socket of the host's crosses its wall, so it can have neither `ssh_agent` "
                    "nor a socket as a grant");
    scene_callees(scene, &callees);
    return chosen->check ? chosen->check(box, scene->tool ? callees.count : scene->run->tools.count)
                         : 0;
}

const struct traits *scene_traits(const struct scene *scene)
{
    enum boundary_kind boundary = scene->box->boundary;

    return scene->machine->emulate ? emulated_traits_of(boundary) : traits_of(boundary);
}

bool scene_has_workspace(const struct scene *scene)
{
    return scene->box->inputs != INPUTS_NONE;
}

/* A tool shares the agent's workspace, and never has more of it. */
bool scene_is_live(const struct scene *scene)
{
    return scene->run->inputs == INPUTS_LIVE && scene_has_workspace(scene) &&
           scene->box->inputs != INPUTS_READ_ONLY;
}

bool scene_is_sealed(const struct scene *scene)
{
    return scene->tool && scene->box->execute.count;
}

bool scene_is_gated(const struct scene *scene)
{
    return scene_is_sealed(scene) && scene->tool->allow.count;
}

bool scene_lends_credentials(const struct scene *scene)
{
    return scene->tool &&
           (scene->tool->ssh_agent || scene->box->secrets.count || scene->box->logins.count) &&
           !scene_is_sealed(scene) && scene->box->boundary != BOUNDARY_WASM;
}

/* A tool has no cgroup for limits of its own, and RLIMIT_NPROC needs a user namespace. */
enum enforcer scene_enforcer(const struct scene *scene, enum limit limit)
{
    const struct limits *own = &scene->box->limits;
    enum enforcer by = scene->machine->enforcers[limit];

    if (scene->tool && limit == LIMIT_MEMORY && own->memory_mb)
        by = BY_WATCHDOG;
    if (scene->tool && limit == LIMIT_PROCESSES && own->max_processes)
        by = BY_RLIMIT;
    return by == BY_RLIMIT && !scene_traits(scene)->needs_namespaces ? BY_WATCHDOG : by;
}

char *scene_path(const struct scene *scene, const char *path)
{
    const char *rest = path_within(path, scene->machine->home);

    return rest && !text_is(scene->machine->home, "/") ? path_join("~", rest) : xstrdup(path);
}

static unsigned port_of(const struct rule *rule)
{
    return (unsigned)rule->port ?: PORT_HTTPS;
}

/* Whether `wide` speaks of every request that `rule` does, but for its method. */
static bool spans(const struct rule *wide, const struct rule *rule, bool to_deny)
{
    bool spans_ports =
        wide->port ? wide->port == rule->port : to_deny || port_is_web(port_of(rule));

    return spans_ports && !wide->paths.count && host_covers(wide->host, rule->host);
}

static bool is_denied(const struct scene *scene, const struct rule *rule, const char *method)
{
    RULES_FOREACH (deny, &scene->box->rules.deny)
        if (spans(deny, rule, true) &&
            (!deny->methods.count || (method && strv_has(&deny->methods, method))))
            return true;
    return false;
}

static bool is_confirmed(const struct scene *scene, const struct rule *rule, const char *method)
{
    RULES_FOREACH (other, &scene->box->rules.allow)
        if ((other == rule || spans(other, rule, false)) && strv_has(&other->confirm, method))
            return true;
    return false;
}

bool scene_in_force(const struct scene *scene, const struct rule *rule)
{
    return (!rule->expires || scene->machine->now < rule_end(rule)) &&
           !is_denied(scene, rule, NULL);
}

bool scene_issues_tokens(const struct login *login, const struct rule *rule)
{
    struct url url;

    STRV_FOREACH (text, &login->token_urls)
        if (url_parse(text, &url) == 0 && rule_covers(rule, url.endpoint.host, url.endpoint.port))
            return true;
    return false;
}

/* An optional secret may have no value, and its hosts are then not inspected. */
bool scene_tunnels(const struct scene *scene, const struct rule *rule)
{
    BROKERINGS_FOREACH (each, scene->box)
        if (!each.optional && rules_find(each.hosts, rule->host, port_of(rule)))
            return false;
    LOGINS_FOREACH (login, &scene->box->logins)
        if (!host_is_wildcard(rule->host) && scene_issues_tokens(login, rule))
            return false;
    return !rules_route(&scene->box->rules, rule->host, port_of(rule), scene->machine->now)
                .narrowed;
}

bool rules_meet(const struct rule *one, const struct rule *other)
{
    bool ports_meet = one->port && other->port ? one->port == other->port
                                               : port_is_web(port_of(one->port ? one : other));

    return ports_meet &&
           (host_covers(one->host, other->host) || host_covers(other->host, one->host));
}

bool scene_sends_secret(const struct scene *scene, const struct rule *rule)
{
    BROKERINGS_FOREACH (each, scene->box)
        RULES_FOREACH (host, each.hosts)
            if (rules_meet(host, rule))
                return true;
    return false;
}

void scene_free_writes(const struct scene *scene, const struct rule *rule, struct strv *methods)
{
    AUTO_STRV struct strv usual = {0}, reading = {0};

    strv_split(&usual, "POST PUT PATCH DELETE", " ");
    strv_split(&reading, "GET HEAD OPTIONS", " ");
    STRV_FOREACH (method, (rule->methods.count ? &rule->methods : &usual))
        if (!strv_has(&reading, method) && !is_denied(scene, rule, method) &&
            !is_confirmed(scene, rule, method))
            strv_add_once(methods, method);
}
