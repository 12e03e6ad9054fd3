/*
 * The boundaries. gVisor, QEMU and wasmer each run as the command of a container, so what a box may
 * see and reach, its limits and its record are the container's, and are written once. All that such
 * a wall does is to change the plan of that container.
 */
#pragma once

#include "boundary/container/container.h"
#include "state/run.h"

/* A box that is planned and not yet built. */
struct wall_plan {
    const struct policy *policy;
    const struct state *state;
    const struct run *run;
    const struct identity *identity;
    const struct workspace *workspace;
    const char *directory; /* where the command starts */
    const char *home;
    bool emulate;   /* --emulate was given */
    bool has_tools; /* the box has their stand-ins, whether it is the agent's or a tool's */
    bool has_ssh_agent;
    /* These are the wall's to change. The view is settled, and will be again. */
    struct view *view;
    struct quota *quota; /* a runtime's own threads and memory count too */
    struct strv *argv, *env;
    bool nests;              /* set it if the runtime needs namespaces and mounts of its own */
    json_t *layers;          /* add what the record should say of this wall */
    struct steward *steward; /* only of the process boundary, which has no container */
};

struct wall {
    /* Whether it can be had here. Quick; the error names the mend. */
    int (*probe)(const struct state *state, bool emulate);
    /* Refuses, with the reason, a policy that needs what it cannot give. Pure; may be NULL. */
    int (*check)(const struct policy *policy, bool has_tools);
    /* May be NULL. For a tool it is called in the deputy, which has no terminal and no stderr. */
    int (*plan)(struct wall_plan *plan);
    /* Why a running box cannot be granted a path, or NULL if it can. */
    const char *no_late_paths;
};

extern const struct wall container_wall, process_wall, gvisor_wall, microvm_wall, wasm_wall,
    vm_wall;

const struct wall *wall_of(enum boundary boundary);

struct refusal {
    bool is_asked;
    const char *key, *reason;
};

/* For a wall's check: fails at the first of these that the policy asks for. */
int wall_refuse(const struct refusal *refusals, size_t count);

/* Puts a file or folder of the wall's own in the view, where root's box can read it too. */
void wall_add_own(struct view *view, const char *path, const char *source);

/* For every box of a run: check, and unless `state` is NULL probe. */
int walls_admit(const struct policy *policy, const struct state *state, bool emulate);
