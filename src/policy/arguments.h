/* Deciding whether a call of a tool is allowed, from its caller and its arguments. This is pure. */
#pragma once

#include "lib/net/reason.h"
#include "policy/tools.h"

struct call_decision {
    enum reason reason;
    const struct strv *rule; /* the one that denies it, or NULL */
    bool confirm;
    bool boxed; /* false: the caller may run the program in its own box */
};

/* `arguments` is NULL-ended, and lacks the program's name. */
struct call_decision arguments_decide(const struct tool *tool, const char *caller,
                                      char *const arguments[]);
