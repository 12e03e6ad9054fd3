#include "run/advice_tool.h"

#include "base/alloc.h"
#include "base/text.h"
#include "run/plan.h"

char *advise_refusal(const struct tool *tool, const char *caller, const struct call_ruling *ruling)
{
    AUTO_FREE char *callers = strv_join(&tool->callers, ", ");
    AUTO_FREE char *rule = ruling->rule ? text_command(ruling->rule->items) : NULL;

    if (ruling->reason == REASON_CALLER)
        return xformat("%s was not run: its callers are %s, and not %s", tool->name, callers,
                       caller);
    return xformat("%s was not run: %s%s%s", tool->name, reason_phrase(ruling->reason),
                   rule ? ": " : "", rule ?: "");
}

/* A path in the tool's own scratch space was surely meant as the caller's. */
static const char *find_stray_path(const struct session *session)
{
    for (char *const *word = session->request->argv + 1; *word; word++) {
        const char *equals = **word == '-' ? strchr(*word, '=') : NULL,
                   *path = equals ? equals + 1 : *word;
        const struct node *node = *path == '/' ? view_find(&session->view, path) : NULL;

        if (node && node->kind == NODE_SCRATCH && !strchr(path, '\n'))
            return path;
    }
    return NULL;
}

static void explain_failure(const struct session *session, struct strv *lines)
{
    const struct tool *tool = session->kit->tool;

    if (text_is(session->directory, NOWHERE_PATH))
        strv_take(lines, xformat("%s has a box of its own, which lacks your working directory; "
                                 "call it from within %s",
                                 tool->name, session->request->workspace));
    if (tool->ssh_agent && !ssh_agent_path())
        strv_take(lines, xformat("%s has no ssh agent, since SSH_AUTH_SOCK was not set for motte",
                                 tool->name));
}

char *advise_caller(const struct session *session, const char *error)
{
    const struct outcome *outcome = session->outcome;
    const char *name = session->kit->tool->name, *stray = error ? NULL : find_stray_path(session);
    AUTO_STRV struct strv lines = {0};

    if (error)
        strv_take(&lines, xformat("%s: %s", name, error));
    else if (session->exec_errno)
        strv_take(&lines, xformat("%s: %s%s", name, strerror(session->exec_errno),
                                  session->policy->execute.count
                                      ? "; a script needs its interpreter in `execute`"
                                      : ""));
    else if (outcome->limit)
        strv_take(&lines, xformat("%s hit a limit: %s", name, outcome->limit));
    else if (outcome->status && !outcome->signal)
        explain_failure(session, &lines);
    if (stray)
        strv_take(&lines, xformat("%s has a box of its own, where %.200s is not yours and is not "
                                  "kept; use the workspace, or a pipe",
                                  name, stray));
    return strv_join(&lines, "\n");
}
