/* One box of a policy on one machine, and the questions that a profile asks of it. All are pure. */
#pragma once

#include "inspect/machine.h"
#include "inspect/traits.h"

struct box_info {
    const struct machine_facts *machine;
    const struct policy *run, *box;
    const struct tool *tool; /* NULL for the agent's box */
};

/* The agent's is number 0. */
struct box_info box_info_of(const struct machine_facts *machine, const struct policy *run,
                            size_t number);

/* Leaves out the tools that are not installed, as a run does. */
#define BOX_INFO_FOREACH(info, facts, policy)                                   \
    for (size_t at_##info = 0; at_##info <= (policy)->tools.count; at_##info++) \
        for (struct box_info info = box_info_of(facts, policy, at_##info);      \
             (info).box && (!(info).tool || (info).tool->found); (info).box = NULL)

const char *box_info_name(const struct box_info *info);

/* The tools that it may call. */
void box_info_callees(const struct box_info *info, struct strv *names);

/* Fails with the reason if `boundary` would refuse it. */
int box_info_check(const struct box_info *info, enum boundary_kind boundary);

const struct traits *box_info_traits(const struct box_info *info);
bool box_info_has_workspace(const struct box_info *info);

/* Whether it can write to the workspace, and the run has that in this mode. */
bool box_info_writes_workspace(const struct box_info *info, enum inputs mode);

/* A tool that can start only the programs that the policy lists. */
bool box_info_limits_programs(const struct box_info *info);

/*
 * A tool that limits its programs, and also takes only listed arguments, unless a person confirms
 * others.
 */
bool box_info_limits_arguments(const struct box_info *info);

/* A tool with credentials that may start what its caller wrote. */
bool box_info_exposes_credentials(const struct box_info *info);

/* What holds its memory or its processes. */
enum enforcer box_info_enforcer(const struct box_info *info, enum limit limit);

/* With ~ for the home, as a new string. */
char *box_info_path(const struct box_info *info, const char *path);

/* Of an allow rule: */
bool box_info_in_force(const struct box_info *info, const struct rule *rule);
bool box_info_tunnels(const struct box_info *info, const struct rule *rule);
bool box_info_sends_secret(const struct box_info *info, const struct rule *rule); /* or a token */
bool login_issues_at(const struct login *login, const struct rule *rule);

/* Adds the methods that write, and pass without a person's approval. */
void box_info_unconfirmed_writes(const struct box_info *info, const struct rule *rule,
                                 struct strv *methods);

/* Whether the hosts and ports of two rules meet. Either may have a wildcard. */
bool rules_meet(const struct rule *one, const struct rule *other);

/* Such as "pushes to main on git.example.com at /acme/app.git"; and a list of such, cut short. */
char *rule_describe(const struct rule *rule);
char *rules_describe(const struct strv *described);
