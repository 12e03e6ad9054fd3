/* What `motte run` and `motte start` do before there is a box, and after one. */
#pragma once

#include "cli/policy_flags.h"
#include "supervisor/supervisor.h"

struct job {
    const struct arguments *arguments;
    char *directory, *workspace;
    struct policy policy;
    struct state state;
    struct run from;
    /* Only of a long-lived box. */
    json_t *saved; /* what it goes on from (state/saved.h), or NULL */
    json_t *policy_hashes;
    const json_t *earlier_hashes; /* what those must be, or NULL */
};

#define AUTO_JOB SCOPED(job_close)
#define JOB_FOR(given)                                   \
    {                                                    \
        given, .state = STATE_CLOSED, .from = RUN_CLOSED \
    }

/* Loads the policy, and checks the workspace and --from. */
int job_prepare(struct job *job, enum lifetime lifetime);

/* Once `from` is open, if `saved` has any changes to the workspace. */
int job_check_saved_changes(const struct job *job);

/* With no command. */
struct run_request job_request(const struct job *job);

/* Sums up the changes of an ended run, which is locked; and applies them, or offers to. */
int job_settle_changes(const struct state *state, const struct run *run, bool applies, int status);

void job_close(struct job *job);
