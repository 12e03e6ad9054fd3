#include "supervisor/tools/advice.h"

#include "box/scratch.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "policy/when.h"
#include "record/attempt.h"
#include "record/recorded.h"

enum { RULES_SHOWN = 12, DENIALS_SHOWN = 3 };

static void add_rules(struct strv *lines, const char *lead, const struct argument_rules *rules)
{
    for (size_t i = 0; i < rules->count && i < RULES_SHOWN; i++) {
        AUTO_FREE char *words = strv_join(&rules->items[i], " ");

        strv_take(lines, xformat("%s: %.200s", lead, words));
    }
}

char *advise_refusal(const struct tool *tool, const char *caller,
                     const struct call_decision *decision, const char *detail)
{
    AUTO_FREE char *callers = strv_join(&tool->callers, ", ");
    AUTO_FREE char *cause = reason_explain(decision->reason, detail);
    AUTO_FREE char *rule = decision->rule ? text_command(decision->rule->items) : NULL;
    AUTO_STRV struct strv lines = {0};

    if (decision->reason == REASON_CALLER)
        return xformat("%s was not run: it may be called only by %s, not by %s", tool->name,
                       callers, caller);
    strv_take(&lines,
              xformat("%s was not run: %s%s%s", tool->name, cause, rule ? ": " : "", rule ?: ""));
    if (decision->reason == REASON_ARGUMENTS) {
        add_rules(&lines, "a call may start with", &tool->allow);
        add_rules(&lines, "or, if approved, with", &tool->confirm);
    }
    return strv_join(&lines, "\n");
}

/* An argument that names something in the tool's own scratch space, which has it or else not. */
static const char *find_stray_path(const struct box *box, bool exists)
{
    for (char *const *word = box->plan->invocation.argv + 1; *word; word++) {
        const char *equals = **word == '-' ? strchr(*word, '=') : NULL,
                   *path = equals ? equals + 1 : *word;
        const struct mount *mount = *path == '/' ? mount_plan_find(&box->plan->mounts, path) : NULL;
        const char *rest =
            mount && mount->kind == MOUNT_SCRATCH ? path_within(path, mount->path) : NULL;

        if (!rest || !*rest || strchr(path, '\n'))
            continue;

        AUTO_FREE char *folder = scratch_name(&box->plan->mounts, mount);
        AUTO_FREE char *in_parent = path_join(folder, rest);
        AUTO_FD int parent =
            scratch_open_parent(&box->plan->mounts, mount, box->container.handles[HANDLE_SCRATCH]);
        AUTO_FD int found = open_beneath(parent, in_parent, O_PATH | O_NOFOLLOW, 0);
        struct stat status;

        bool holds_mount = false;
        for (size_t i = 0; i < box->plan->mounts.count; i++)
            holds_mount |= path_within(box->plan->mounts.items[i].path, path) != NULL;
        if (!holds_mount && (fstat(found, &status) == 0) == exists)
            return path;
    }
    return NULL;
}

int check_nothing_lost(const struct box *box)
{
    const char *made = find_stray_path(box, true);

    return made ? fail("it made %.200s in its own box, where it is not kept; use a path in the "
                       "workspace, or a pipe",
                       made)
                : 0;
}

/* What the denial itself does not tell of the rules behind it. */
static void add_cause(const struct rule_set *rules, const json_t *denial, struct strv *lines)
{
    enum reason reason = reason_find(json_word(denial, "reason"));
    const char *host = json_word(denial, "host"), *variable = NULL;
    unsigned port = recorded_port(denial);
    AUTO_FREE char *line = NULL;

    FOREACH (rule, &rules->deny)
        if (!line && reason == REASON_MALFORMED && !port_is_web(port) && !rule->port &&
            rule_covers_to_deny(rule, host, port))
            line = xformat("the deny rule at %s looks at requests on every port, so only HTTP can "
                           "pass; use HTTPS, or give that rule `port: 443`",
                           rule->place);
    FOREACH (rule, &rules->allow)
        if (reason == REASON_PATH && !variable && rule_covers(rule, host, port))
            variable = strstr(rule->place, PLACE_VARIABLE);
    if (variable)
        line = xformat("$%s says which paths of %s are allowed", variable + strlen(PLACE_VARIABLE),
                       host);
    if (line)
        strv_add_once(lines, line);
}

static bool has_value(const struct box_credentials *credentials, const char *host)
{
    FOREACH (each, credentials)
        if (rules_find(&each->secret->hosts, host, 0))
            return true;
    return false;
}

static void add_missing_secrets(const struct tool_channel *channel, struct strv *lines)
{
    const struct box_plan *plan = channel->box->plan;

    STRV_FOREACH (host, &channel->hosts)
        FOREACH (secret, &plan->policy->secrets) {
            const char *variable = secret->from.variable;

            if (rules_find(&secret->hosts, host, 0) && !has_value(&plan->credentials, host))
                strv_take(lines, xformat("%s has no secret for %s, because %s%s had no value when "
                                         "motte started",
                                         channel->name, host, variable ? "$" : "the source of ",
                                         variable ?: secret->name));
        }
}

static void add_denials(const struct box *box, struct strv *lines)
{
    const struct events *events = &box->events;
    const char *name = box->plan->tool->tool->name;
    json_auto_t *denied = denials_list(&events->denials);

    for (size_t i = 0; i < json_array_size(denied) && i < DENIALS_SHOWN; i++) {
        AUTO_FREE char *what = attempt_text(json_array_get(denied, i)),
                       *why = attempt_outcome(json_array_get(denied, i));
        AUTO_FREE char *line = xformat("%s was denied %s: %s", name, what, why);

        strv_take(lines, record_hide_secrets(events->record, line));
        add_cause(&box->plan->policy->rules, json_array_get(denied, i), lines);
    }
}

static void explain_failure(const struct tool_channel *channel, struct strv *lines)
{
    const struct box *box = channel->box;
    const char *name = box->plan->tool->tool->name, *missing = find_stray_path(box, false);

    add_denials(box, lines);
    if (text_is(box->plan->boundary.directory, NOWHERE_PATH))
        strv_take(lines, xformat("%s runs in a separate box, which cannot see your working "
                                 "directory; call it from within %s",
                                 name, box->plan->context->workspace));
    if (missing)
        strv_take(lines, xformat("%s runs in a separate box, which cannot see your %.200s; use the "
                                 "workspace, or a pipe",
                                 name, missing));
    if (channel->was_turned_away)
        add_missing_secrets(channel, lines);
}

char *advise_caller(const struct tool_channel *channel, const char *error)
{
    const struct box *box = channel->box;
    const struct outcome *outcome = &box->events.outcome;
    const char *name = box->plan->tool->tool->name;
    AUTO_STRV struct strv lines = {0};

    if (error)
        strv_take(&lines, xformat("%s: %s", name, error));
    else if (box->events.exec_errno)
        strv_take(&lines, xformat("%s: %s%s", name, strerror(box->events.exec_errno),
                                  box->plan->policy->execute.count
                                      ? "; a script needs its interpreter in `execute`"
                                      : ""));
    else if (outcome->limit)
        strv_take(&lines, xformat("%s hit a limit: %s", name, outcome->limit));
    else if (outcome->status && !outcome->signal)
        explain_failure(channel, &lines);
    return strv_join(&lines, "\n");
}
