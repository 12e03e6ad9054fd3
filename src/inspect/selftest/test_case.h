/*
 * A test case is one probe of a promise: an action that must be denied, and its control, in which
 * the same action must succeed. So a probe that could never succeed proves nothing, and fails.
 */
#pragma once

#include "inspect/selftest/test_box.h"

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

/* Of a promise's test cases, the one that is last in this order decides its status. */
enum test_status { UNTRIED, WAS_REFUSED, HOLDS, HOLDS_LESS, FAILS };

struct test_result {
    enum test_status status;
    char text[LINE_BYTES_MAX / 2];
};

struct test_case {
    enum promise promise;
    const char *id;
    const char *action; /* goes on from "a box cannot" */
    struct test_result (*run)(struct test_suite *suite);
};

/* Each ends in one with no id. They run in this order, since the last ones end all boxes. */
extern const struct test_case visibility_cases[], network_cases[], authority_cases[], limit_cases[],
    file_cases[], cleanup_cases[];

struct test_result result_of(enum test_status status, const char *text);

/* Judges the two answers. If the action was not denied, a `known_gap` makes that HOLDS_LESS. */
struct test_result judge(struct probe_answer denied, struct probe_answer control,
                         const char *known_gap);

/* Whether a step had its effect, by what the host sees. `wait_ms` is how long that may take. */
typedef bool observer_fn(struct test_suite *suite, const struct probe_answer *answer, int wait_ms);

struct test_pair {
    enum scenario denied, control;
    observer_fn *observer; /* or NULL to trust the probe's answer */
    const char *known_gap;
};

/* Takes the same step, which this frees, in two scenarios. */
struct test_result compare(struct test_suite *suite, struct test_pair sides, char *step);

/* An observer: the answer has the fixture's marker. */
observer_fn shows_marker;

/* `answer`, with YES or NO by `happened` if the probe got to take the step. */
struct probe_answer as_observed(struct probe_answer answer, bool happened);

/* Whether a box's record has an event with all the members of `wanted`, which this takes. */
bool is_recorded(const struct test_suite *suite, enum scenario scenario, json_t *wanted);
