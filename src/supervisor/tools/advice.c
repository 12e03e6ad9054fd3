#include "supervisor/tools/advice.h"

#include "box/scratch.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "record/attempt.h"

enum { RULES_SHOWN = 12, DENIALS_SHOWN = 3 };

static void add_rules(struct strv *lines, const char *lead, const struct argument_rules *rules)
{
    for (size_t i = 0; i < rules->count && i < RULES_SHOWN; i++) {
        AUTO_FREE char *words = strv_join(&rules->items[i], " ");

        strv_take(lines, xformat("%s: %.200s", lead, words));
    }
}

char *advise_refusal(const struct tool *tool, const char *caller,
                     const struct call_decision *decision)
{
    AUTO_FREE char *callers = strv_join(&tool->callers, ", ");
    AUTO_FREE char *rule = decision->rule ? text_command(decision->rule->items) : NULL;
    AUTO_STRV struct strv lines = {0};

    if (decision->reason == REASON_CALLER)
        return xformat("%s was not run: it may be called only by %s, not by %s", tool->name,
                       callers, caller);
    strv_take(&lines, xformat("%s was not run: %s%s%s", tool->name, reason_phrase(decision->reason),
                              rule ? ": " : "", rule ?: ""));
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

static void add_denials(const char *name, const struct events *events, struct strv *lines)
{
    json_auto_t *denied = denials_list(&events->denials);

    for (size_t i = 0; i < json_array_size(denied) && i < DENIALS_SHOWN; i++) {
        AUTO_FREE char *what = attempt_text(json_array_get(denied, i)),
                       *why = attempt_outcome(json_array_get(denied, i));
        AUTO_FREE char *line = xformat("%s was denied %s: %s", name, what, why);

        strv_take(lines, record_hide_secrets(events->record, line));
    }
}

static void explain_failure(const struct box *box, struct strv *lines)
{
    const char *name = box->plan->tool->tool->name, *missing = find_stray_path(box, false);

    add_denials(name, &box->events, lines);
    if (text_is(box->plan->boundary.directory, NOWHERE_PATH))
        strv_take(lines, xformat("%s runs in a separate box, which cannot see your working "
                                 "directory; call it from within %s",
                                 name, box->plan->context->workspace));
    if (missing)
        strv_take(lines, xformat("%s runs in a separate box, which cannot see your %.200s; use the "
                                 "workspace, or a pipe",
                                 name, missing));
    if (box->plan->credentials.count < box->plan->policy->secrets.count &&
        box->gateway.has_finished)
        strv_take(
            lines,
            xformat(
                "%s is missing an optional secret, whose source had no value when motte started",
                name));
}

char *advise_caller(const struct box *box, const char *error)
{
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
        explain_failure(box, &lines);
    return strv_join(&lines, "\n");
}
