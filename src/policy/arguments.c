/*
 * Each kind of rule errs on the safe side. An allow rule must match from the first argument on, so
 * nothing can be inserted before it. The other rules match their words at any position, unless a
 * pattern starts with ^.
 */
#include "policy/arguments.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

#include <fnmatch.h>

/* The arguments, and those of them that follow the options in `skip`. */
struct call_words {
    char *const *all, *const *rest;
};

static bool word_matches(const char *pattern, const char *argument)
{
    AUTO_FREE char *choices = xstrdup(pattern + (*pattern == '^'));

    if (!argument || text_is(pattern, "$"))
        return !argument && text_is(pattern, "$");
    for (char *rest = choices; rest;)
        if (fnmatch(strsep(&rest, "|"), argument, 0) == 0)
            return true;
    return false;
}

static bool is_anywhere(const char *pattern, char *const arguments[])
{
    while (*arguments && !word_matches(pattern, *arguments))
        arguments++;
    return *arguments;
}

static bool matches(const struct strv *rule, struct call_words words, bool in_place)
{
    STRV_FOREACH (pattern, rule) {
        if (!(in_place || *pattern == '^' || text_is(pattern, "$")
                  ? word_matches(pattern, *words.rest)
                  : is_anywhere(pattern, words.all)))
            return false;
        words.rest += !!*words.rest;
    }
    return true;
}

static const struct strv *find(const struct argument_rules *rules, struct call_words words,
                               bool in_place)
{
    for (size_t i = 0; i < rules->count; i++)
        if (matches(&rules->items[i], words, in_place))
            return &rules->items[i];
    return NULL;
}

static struct call_words skip_options(const struct tool *tool, char *const arguments[])
{
    struct call_words words = {arguments, arguments};

    for (const struct strv *rule;
         *words.rest && (rule = find(&tool->skip, words, true)) && rule->count;)
        for (size_t i = 0; i < rule->count && *words.rest; i++)
            words.rest++;
    return words;
}

struct call_decision arguments_decide(const struct tool *tool, const char *caller,
                                      char *const arguments[])
{
    struct call_words words = skip_options(tool, arguments);
    /* Run in another tool's box, the program would have that one's rights. */
    struct call_decision decision = {
        .rule = find(&tool->deny, words, false),
        .confirm = find(&tool->confirm, words, false),
        .boxed = !tool->boxed.count || !text_is(caller, CALLER_AGENT) ||
                 find(&tool->boxed, words, false),
    };

    if (decision.boxed && !strv_has(&tool->callers, caller))
        return (struct call_decision){REASON_CALLER};
    if (decision.rule)
        decision.reason = REASON_DENY_RULE;
    else if (tool->allow.count && !find(&tool->allow, words, true) &&
             !(decision.confirm && find(&tool->confirm, words, true)))
        decision.reason = REASON_ARGUMENTS;
    return decision;
}
