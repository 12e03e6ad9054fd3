/*
 * Each kind of rule errs to the safe side. One that allows must match from the first argument on,
 * so nothing can be slipped in ahead. The others match wherever their words stand.
 */
#include "policy/arguments.h"

#include "base/alloc.h"
#include "base/text.h"

#include <fnmatch.h>

static bool word_matches(const char *pattern, const char *argument)
{
    AUTO_FREE char *choices = xstrdup(pattern);

    for (char *rest = choices; rest;)
        if (fnmatch(strsep(&rest, "|"), argument, 0) == 0)
            return true;
    return false;
}

static bool starts_with(const struct strv *rule, char *const arguments[])
{
    STRV_FOREACH (pattern, rule)
        if (!*arguments || !word_matches(pattern, *arguments++))
            return false;
    return true;
}

static bool has_all(const struct strv *rule, char *const arguments[])
{
    STRV_FOREACH (pattern, rule) {
        char *const *argument = arguments;

        while (*argument && !word_matches(pattern, *argument))
            argument++;
        if (!*argument)
            return false;
    }
    return true;
}

static const struct strv *find(const struct argument_rules *rules, char *const arguments[],
                               bool (*matches)(const struct strv *, char *const[]))
{
    for (size_t i = 0; i < rules->count; i++)
        if (matches(&rules->items[i], arguments))
            return &rules->items[i];
    return NULL;
}

struct call_ruling arguments_judge(const struct tool *tool, const char *caller,
                                   char *const arguments[])
{
    /* Run in another tool's box, the program would have that one's rights. */
    struct call_ruling ruling = {
        .rule = find(&tool->deny, arguments, has_all),
        .confirm = find(&tool->confirm, arguments, has_all),
        .boxed = !tool->boxed.count || !text_is(caller, CALLER_AGENT) ||
                 find(&tool->boxed, arguments, has_all),
    };

    if (ruling.boxed && !strv_has(&tool->callers, caller))
        return (struct call_ruling){REASON_CALLER};
    if (ruling.rule)
        ruling.reason = REASON_DENY_RULE;
    else if (tool->allow.count && !ruling.confirm && !find(&tool->allow, arguments, starts_with))
        ruling.reason = REASON_ARGUMENTS;
    return ruling;
}
