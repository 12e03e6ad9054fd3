/*
 * A trial is one probe of a promise: an action that must be denied, and its control, in which the
 * same action must succeed. So a probe that could never succeed proves nothing, and fails.
 */
#pragma once

#include "inspect/selftest/subject.h"

enum promise {
    PROMISE_VISIBILITY,
    PROMISE_EGRESS,
    PROMISE_SECRETS,
    PROMISE_REVIEW,
    PROMISE_TOOLS,
    PROMISE_AUTHORITY,
    PROMISE_LIMITS,
    PROMISE_FAIL_CLOSED,
    PROMISE_RECORD,
    PROMISES
};

/* Of a promise's trials, the one that is last in this order speaks for it. */
enum standing { UNTRIED, WAS_REFUSED, HOLDS, HOLDS_LESS, FAILS };

struct trial_result {
    enum standing standing;
    char text[LINE_BYTES_MAX / 2];
};

struct trial {
    enum promise promise;
    const char *id;
    const char *action; /* goes on from "a box cannot" */
    struct trial_result (*run)(struct bench *bench);
};

/* Each ends in one with no id. They run in this order, since the last ones end all boxes. */
extern const struct trial sight_trials[], network_trials[], oversight_trials[], limit_trials[],
    file_trials[], ending_trials[];

struct trial_result finding_of(enum standing standing, const char *text);

/* The verdict on the two answers. If only the denial failed, an `excuse` makes it HOLDS_LESS. */
struct trial_result weigh(struct probe_answer denied, struct probe_answer control,
                          const char *excuse);

/* Whether a step had its effect, by what the host sees. `wait_ms` is how long that may take. */
typedef bool witness_fn(struct bench *bench, const struct probe_answer *answer, int wait_ms);

struct contrast {
    enum box_setting denied, control;
    witness_fn *witness; /* or NULL to take the probe's word */
    const char *excuse;
};

/* Takes the same step, which this frees, in two settings. */
struct trial_result contrast(struct bench *bench, struct contrast sides, char *step);

/* A witness: the answer has the lab's marker. */
witness_fn shows_marker;

/* `answer`, with YES or NO by `happened` if the probe got to take the step. */
struct probe_answer as_seen(struct probe_answer answer, bool happened);

/* Whether a box's record has an event with all the members of `wanted`, which this takes. */
bool is_recorded(const struct bench *bench, enum box_setting setting, json_t *wanted);
