/* One run, from its policy to its result. supervisor/session.c is the story; the others are its
 * parts. */
#pragma once

#include "boundary/container/container.h"
#include "box/limits/watchdog.h"
#include "record/writer.h"
#include "state/run.h"
#include "supervisor/actions.h"
#include "supervisor/approvals/approver.h"
#include "supervisor/approvals/ask_socket.h"
#include "supervisor/approvals/prompt.h"
#include "supervisor/gateway.h"
#include "supervisor/grants/grants.h"
#include "supervisor/secrets/credentials.h"
#include "supervisor/tools/calls.h"
#include "supervisor/tools/plan.h"
#include "supervisor/tools/ssh_agent.h"
#include "supervisor/trust.h"

struct session_request {
    const struct state *state;
    const struct policy *policy;
    const char *workspace; /* a real path */
    const char *directory; /* the user's working directory */
    char *const *argv;
    const struct run *from; /* locked, or NULL */
    bool emulate;
    /* Only of a long-lived box. The run's id is sent on `lifetime_fd`, and it ends when that
     * closes. */
    const char *name;
    int lifetime_fd;
};

struct outcome {
    bool started; /* false: nothing ran, and no run is left */
    int status;
    int signal;           /* that ended the command, or 0 */
    const char *limit;    /* the name of the one that was hit, or NULL */
    bool interrupt_typed; /* as in struct terminal */
    json_t *changes;      /* the fields of the `file` events */
    json_t *denials;      /* as denials_list has them */
};

/* The fields with which the record ends a run or a call. `error` may be NULL. */
json_t *outcome_describe(const struct outcome *outcome, const char *error);

/* Leaves `run` open and locked if the command started, also when it returns an error. */
int session_run(const struct session_request *request, struct run *run, struct outcome *outcome);

/* All that the parts share of one box: the agent's, or in a tool runner that of a tool. */
struct session {
    const struct session_request *request;
    const struct policy *policy;
    struct run *run;
    struct outcome *outcome;
    struct record *record;

    /* in a tool runner, and else NULL */
    const struct session *outer; /* the agent's, as it was at the call */
    const struct tool_plan *tool_plan;
    struct tool_runner *runner;

    /* the plan */
    struct identity identity;
    struct quota quota;
    struct workspace *workspace;
    struct mount_plan mount_plan;
    char *home;
    struct beside *beside; /* or NULL */
    const char *directory;
    struct credentials_held credentials;
    struct trust trust;
    struct strv argv, env; /* of what the guest starts: the command, or a boundary's runtime */
    bool nests;            /* as in struct boundary_plan */
    json_t *layers;
    struct syscall_broker *broker; /* behind the process boundary, and else NULL */
    struct strv sockets;           /* of the host's, which the box can reach though none is named */

    /* the box */
    struct terminal terminal;
    struct streams streams;
    struct watchdog watchdog;
    struct container container;
    struct gateway gateway;
    int signals, listener;
    int hold; /* as in struct watchdog_spec */
    sigset_t caller_blocked;

    /* tools */
    struct tool_plans tool_plans;
    struct calls calls;
    int tools; /* the socket that this box's shims connect to */
    pid_t ssh_agent;

    /* oversight */
    struct actions actions;
    struct approvals approvals;
    struct approver approver;
    struct prompt prompt;
    struct grants grants;
    int control, client, ask_socket;

    /* how it goes */
    int64_t started_ns, ended_ns;
    struct rusage used;
    uint64_t memory_peak;
    uint64_t disk_floor; /* in bytes, if the box drove the state folder's disk under it; else 0 */
    uint64_t execs, exec_bytes, execs_omitted;
    int exec_errno; /* of the command itself, or 0 */
    bool exited, wanted_udp, stop_asked, timed_out, hit[LIMIT_COUNT];
};

static inline bool lends_ssh_agent(const struct session *session)
{
    return session->tool_plan && session->tool_plan->tool->ssh_agent && ssh_agent_path();
}

static inline bool has_tools(const struct session *session)
{
    return (session->outer ?: session)->tool_plans.count;
}
