/* Every subcommand, in the order of `motte --help`. Each is defined as NAME_command. */
#pragma once

#include "cli/command.h"

// clang-format off
#define COMMANDS(X) \
    /* running */   \
    X(run)          \
    X(runs)         \
    /* long-lived boxes */ \
    X(start)        \
    X(exec)         \
    X(cp)           \
    X(ps)           \
    X(reset)        \
    X(stop)         \
    X(mcp)          \
    X(serve)        \
    /* screens */  \
    X(browser)      \
    X(desktop)      \
    X(screen)       \
    /* changes */   \
    X(diff)         \
    X(apply)        \
    X(undo)         \
    X(discard)      \
    /* oversight */ \
    X(requests)     \
    X(approve)      \
    X(deny)         \
    X(attend)       \
    X(grant)        \
    X(revoke)       \
    /* the record */ \
    X(log)          \
    X(report)       \
    X(verify)       \
    /* policy */    \
    X(init)         \
    X(presets)      \
    X(check)        \
    X(explain)      \
    X(suggest)      \
    /* upkeep */    \
    X(gc)           \
    X(prepare)      \
    X(selftest)     \
    X(homes)        \
    X(logins)       \
    X(doctor)
// clang-format on

#define DECLARE_COMMAND(name) extern const struct command name##_command;
COMMANDS(DECLARE_COMMAND)
