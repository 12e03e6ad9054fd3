/*
 * The boundaries. gVisor, QEMU and wasmer each run as the command of a container. So what a box may
 * see and reach, its limits and its record are the container's, and are written once. All that such
 * a boundary does is to change the plan of that container.
 *
 * To add one: add a row to BOUNDARIES in policy/policy.h, and one to inspect/traits.c. Define its
 * struct boundary in a new folder here, and name that folder in meson.build. Its `check` must
 * refuse each key that it cannot honour, such as `filesystem.execute` if it starts a program of its
 * own. A launcher that runs inside the container goes in guest/. Then run `make reference`.
 */
#pragma once

#include "boundary/container/container.h"
#include "lib/os/seccomp_listener.h"
#include "state/run.h"

/* A box that is planned and not yet built. */
struct boundary_plan {
    const struct policy *policy;
    const struct state *state;
    const struct run *run;
    const struct identity *identity;
    const struct workspace *workspace;
    const char *directory; /* where the command starts */
    char *home;
    bool emulate;   /* --emulate was given */
    bool has_tools; /* the box has their shims, whether it is the agent's or a tool's */
    bool has_ssh_agent;
    /* Of a long-lived box that goes on: the `guest` that was saved, and whether its memory was. */
    const json_t *saved_guest;
    bool has_saved_memory;
    /* These are the boundary's to change. The mount plan is settled, and will be again. */
    struct mount_plan *mounts;
    struct limit_set *limits; /* a runtime's own threads and memory count too */
    struct strv *argv, *env;
    bool nests;     /* set it if the runtime needs namespaces and mounts of its own */
    bool is_nested; /* the container's own command may make them (container/nesting.h) */
    json_t *layers; /* add what the record should say of this boundary */
    const char
        *folder;   /* one of its own on the host, which counts toward the disk limit; or NULL */
    json_t *guest; /* set it if the memory can be saved: what a later plan needs to know of this */
    bool restores_memory;
    void *data; /* for the boundary's other functions */
};

/* What a system call that a boundary has served leaves for the supervisor to do. */
struct syscall_outcome {
    int fd; /* a connection for the gateway, or -1 */
    bool is_for_proxy;
    union socket_address place; /* where it was meant to go */
    bool wanted_udp;            /* it asked for a UDP socket, most likely for DNS */
};

/* What a boundary can do. Outside policy/, boundary/ and inspect/, no code asks which one it is. */
struct boundary_caps {
    enum {
        RUNS_PROGRAMS, /* any for Linux */
        RUNS_MODULE,   /* one WebAssembly module, so it cannot be long-lived */
        RUNS_DISK,     /* a whole system, which has a screen and takes no command */
    } runs;
    bool has_namespaces; /* and so mounts, a /proc and a network of its own */
    bool has_launcher; /* which runs in the container in place of the command, and reports its execs
                        */
    bool boots_guest;  /* a kernel of motte's in QEMU, from the snapshot of `motte prepare` */
    const char *no_ports;         /* why it cannot publish any, or NULL if it can */
    const char *no_late_commands; /* why none can start beside a run's own, or NULL if one can */
    bool keeps_files_open;        /* for writing, on the host, after the box has closed them */
    const char *no_late_paths; /* why a running box cannot be granted a path, or NULL if it can */
    unsigned runtime_mb, runtime_tasks; /* about the most that its runtime adds to a box's limits */
};

struct boundary {
    struct boundary_caps caps;
    /* Whether it is available here. It must be quick, and its error names the fix. */
    int (*probe)(const struct state *state, bool emulate);
    /* Refuses, with the reason, a policy that needs what it cannot give. Pure; may be NULL. */
    int (*check)(const struct policy *policy, bool has_tools);
    /* May be NULL. For a tool it runs in the tool runner, which has no terminal and no stderr. */
    int (*plan)(struct boundary_plan *plan);

    /* The rest is only for a boundary that is not in a container, and is otherwise NULL. */
    int (*start)(struct container *container, const struct container_spec *spec, void *data);
    /* Answers a call that the box's seccomp filter has stopped, and that is no exec. */
    struct syscall_outcome (*on_syscall)(void *data, int listener, const struct syscall *call);
    void (*stop)(const struct container *container); /* comes before container_stop */
    void (*release)(void *data);
};

#define BOUNDARY_DECLARE(name, NAME) extern const struct boundary name##_boundary;
BOUNDARIES(BOUNDARY_DECLARE)

const struct boundary *boundary_of(enum boundary_kind boundary);
const struct boundary *boundary_named(const char *name); /* or NULL */

static inline const struct boundary_caps *caps_of(const struct policy *policy)
{
    return &boundary_of(policy->boundary)->caps;
}

/* A box with no rules is not slowed by making one, and a whole system cannot be given it. */
static inline bool box_trusts_run_ca(const struct policy *policy)
{
    return policy_has_network(policy) && caps_of(policy)->runs != RUNS_DISK;
}

/* Lets the plan's boundary change it. All but the results must be filled in. */
int boundary_make_plan(struct boundary_plan *plan);
void boundary_plan_free(struct boundary_plan *plan);

struct refusal {
    bool is_asked;
    const char *key, *reason;
};

/* For a boundary's check: fails at the first of these that the policy asks for. */
int boundary_refuse(const struct refusal *refusals, size_t count);

/* Adds a file or folder of the boundary's own to the plan, so that root's box can read it too. */
void boundary_add_own(struct mount_plan *mounts, const char *path, const char *source);

/* For every box of a run: check, and unless `state` is NULL probe. */
int boundaries_check(const struct policy *policy, const struct state *state, bool emulate);
