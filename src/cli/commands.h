/*
 * The table of commands, each with its group. Dispatch, `motte --help`, the manual page and the
 * shells' completions all read it, in this order, so keep the rows of a group together.
 *
 * To add a command, add one row here and define `const struct command NAME_command` (command.h).
 * If that is in a new file, name the file in meson.build.
 */
#pragma once

#include "cli/command.h"

// clang-format off
#define COMMANDS(X) \
    X(run, "basic commands") \
    X(diff, "basic commands") \
    X(apply, "basic commands") \
    X(log, "basic commands") \
    X(console, "basic commands") \
    X(doctor, "basic commands") \
    X(runs, "review changes") \
    X(undo, "review changes") \
    X(discard, "review changes") \
    X(sync, "work alongside a box") \
    X(checkpoint, "work alongside a box") \
    X(checkpoints, "work alongside a box") \
    X(rewind, "work alongside a box") \
    X(start, "long-lived boxes") \
    X(exec, "long-lived boxes") \
    X(cp, "long-lived boxes") \
    X(ps, "long-lived boxes") \
    X(pause, "long-lived boxes") \
    X(resume, "long-lived boxes") \
    X(expire, "long-lived boxes") \
    X(fork, "long-lived boxes") \
    X(snapshot, "long-lived boxes") \
    X(snapshots, "long-lived boxes") \
    X(reset, "long-lived boxes") \
    X(stop, "long-lived boxes") \
    X(requests, "approvals and grants") \
    X(approve, "approvals and grants") \
    X(deny, "approvals and grants") \
    X(attend, "approvals and grants") \
    X(grant, "approvals and grants") \
    X(revoke, "approvals and grants") \
    X(report, "the record") \
    X(verify, "the record") \
    X(init, "policies") \
    X(presets, "policies") \
    X(check, "policies") \
    X(explain, "policies") \
    X(suggest, "policies") \
    X(mcp, "integrations") \
    X(serve, "integrations") \
    X(route, "integrations") \
    X(browser, "integrations") \
    X(desktop, "integrations") \
    X(screen, "integrations") \
    X(image, "maintenance") \
    X(gc, "maintenance") \
    X(prepare, "maintenance") \
    X(selftest, "maintenance") \
    X(homes, "maintenance") \
    X(caches, "maintenance") \
    X(logins, "maintenance")
// clang-format on

#define DECLARE_COMMAND(name, group) extern const struct command name##_command;
COMMANDS(DECLARE_COMMAND)
