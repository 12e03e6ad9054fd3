/* The tools of a policy: programs that get a box of their own for each call. */
#pragma once

#include "lib/base/strv.h"

#define CALLER_AGENT "agent"

enum { TOOLS_MAX = 32 };

struct policy;

/* Each rule is a list of patterns, one for an argument. */
struct argument_rules {
    struct strv *items;
    size_t count;
};

struct tool {
    char *name;
    char *program; /* as the policy names it, or NULL for the one on PATH */
    struct strv callers;
    struct argument_rules allow, deny, confirm, boxed, skip;
    bool ssh_agent;
    struct policy *sandbox;
    char *found; /* the program or its image, perhaps through links; NULL if there is none */
    char *place; /* where it was first written, for messages */
};

struct tools {
    struct tool *items;
    size_t count;
};

struct tool *tools_find(const struct tools *tools, const char *name);
void tools_free(struct tools *tools);
