/* One box of a policy on one machine, and the questions that a profile asks of it. All are pure. */
#pragma once

#include "inspect/machine.h"
#include "inspect/traits.h"

struct scene {
    const struct machine_facts *machine;
    const struct policy *run, *box;
    const struct tool *tool; /* NULL for the agent's box */
};

/* The agent's is number 0. */
struct scene scene_of(const struct machine_facts *machine, const struct policy *run, size_t number);

/* Leaves out the tools that are not installed, as a run does. */
#define SCENES_FOREACH(scene, facts, policy)                                       \
    for (size_t at_##scene = 0; at_##scene <= (policy)->tools.count; at_##scene++) \
        for (struct scene scene = scene_of(facts, policy, at_##scene);             \
             (scene).box && (!(scene).tool || (scene).tool->found); (scene).box = NULL)

const char *scene_name(const struct scene *scene);

/* The tools that it may call. */
void scene_callees(const struct scene *scene, struct strv *names);

/* Fails with the reason if `boundary` would refuse it. */
int scene_check(const struct scene *scene, enum boundary_kind boundary);

const struct traits *scene_traits(const struct scene *scene);
bool scene_has_workspace(const struct scene *scene);
bool scene_is_live(const struct scene *scene);

/* A tool that can start only the programs that the policy lists. */
bool scene_is_sealed(const struct scene *scene);

/* A sealed tool that takes only listed arguments, unless a person confirms others. */
bool scene_is_gated(const struct scene *scene);

/* A tool with credentials that may start what its caller wrote. */
bool scene_lends_credentials(const struct scene *scene);

/* What holds its memory or its processes. */
enum enforcer scene_enforcer(const struct scene *scene, enum limit limit);

/* With ~ for the home, as a new string. */
char *scene_path(const struct scene *scene, const char *path);

/* Of an allow rule: */
bool scene_in_force(const struct scene *scene, const struct rule *rule);
bool scene_tunnels(const struct scene *scene, const struct rule *rule);
bool scene_sends_secret(const struct scene *scene, const struct rule *rule); /* or a token */
bool scene_issues_tokens(const struct login *login, const struct rule *rule);

/* Adds the methods that write, and pass with no person's yes. */
void scene_free_writes(const struct scene *scene, const struct rule *rule, struct strv *methods);

/* Whether the hosts and ports of two rules meet. Either may have a wildcard. */
bool rules_meet(const struct rule *one, const struct rule *other);
