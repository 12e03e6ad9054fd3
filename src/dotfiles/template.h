/* The {{NAME}} substitutions in a policy's `etc` and `dotfiles`. Pure. */
#pragma once

#include "policy/policy.h"

#define TEMPLATE_WORKSPACE "{{workspace}}"

struct template_values {
    const char *workspace, *directory; /* filled in as within a JSON or TOML string */
    enum inputs inputs;                /* these two decide what {{briefing}} says */
    bool may_ask_for_paths;
};

/* A new string. Any other {{NAME}} stays as it is. */
char *template_fill(const char *text, const struct template_values *values);
