/* What this machine offers a policy. Finding that out starts no box and reads no secret. */
#pragma once

#include "box/limits/limit_set.h"

/* Fails, naming the fix, if a boundary cannot be had here. */
int machine_has(enum boundary_kind boundary, bool emulate);

/* All the facts about the machine that `motte explain` may use. */
struct machine_facts {
    time_t now;
    const char *home, *workspace;
    int landlock;                      /* its version, or -1 */
    bool emulate;                      /* a microvm would run in software */
    char *unavailable[BOUNDARY_COUNT]; /* why a boundary cannot be had, or NULL */
    char *kvm_unavailable;             /* the same for a microvm that is not emulated */
    bool has_git, git_is_pointer;      /* the workspace */
    bool workspace_is_named;           /* by --workspace, which is for the caller to say */
    enum enforcer enforcers[LIMIT_COUNT];
    json_t *real_paths;      /* of each grant that exists, by its path in the policy */
    struct strv sockets;     /* the grants that are sockets */
    struct strv credentials; /* the real paths of the usual files of credentials that exist */
    struct strv masked; /* those of them that a box gets with placeholders, unless they are shown */
    struct strv suffixes; /* the Public Suffix List, if there is any rule */
};

#define AUTO_FACTS SCOPED(machine_facts_free)

int machine_survey(struct machine_facts *facts, const struct policy *policy, const char *workspace,
                   bool emulate);
void machine_facts_free(struct machine_facts *facts);
