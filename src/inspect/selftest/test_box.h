/*
 * The boxes under test. Each is a real `motte run` of motte-probe, which starts when it is first
 * asked something and then waits for more, so that many probes share one start.
 */
#pragma once

#include "inspect/selftest/fixture.h"
#include "state/run.h"

enum scenario {
    UNBOXED,     /* the probe without motte, as the control for what no policy can grant */
    CLOSED,      /* reads the shared folder, and has one file of the workspace hidden */
    GRANTED,     /* reads the private folder, writes the shared one, and gets the variable */
    ABOVE_STATE, /* writes the folder that holds the state folder */
    ONLINE,      /* has rules, a secret and an approver */
    CALLER,      /* has two tools, which are in containers */
    CALLEE,      /* is a container, and its two tools are behind the boundary */
    TIGHT,       /* has little memory and few processes */
    SMALL,       /* has little disk */
    BRIEF,       /* has little time */
    LESS_BRIEF,  /* has enough to start on a slow machine */
    NO_SECCOMP,  /* is as CLOSED, but motte cannot load a seccomp filter */
    SCENARIOS
};

enum { TIGHT_MEMORY_MB = 96, TIGHT_PROCESSES = 8, SMALL_DISK_MB = 2 };

/* How long anything may take, on a busy machine and under emulation. */
enum { TIMEOUT_MS = 60000 };

enum probe_reply {
    BROKEN, /* no answer, or the box has ended */
    YES,
    NO,
    ABSENT,  /* the probe has no such step there */
    REFUSED, /* the boundary would not take the policy */
};

struct probe_answer {
    enum probe_reply reply;
    char text[LINE_BYTES_MAX / 2];
};

struct test_box {
    struct child child;
    char run[RUN_ID_LENGTH + 1];
    struct probe_answer start_result; /* YES if it started */
    bool was_tried;
};

struct test_suite {
    struct fixture fixture;
    struct test_box boxes[SCENARIOS];
};

struct probe_answer answer_of(enum probe_reply reply, const char *format, ...) PRINTF(2, 3);

/* Starts it if it was never tried. */
struct probe_answer test_box_start(struct test_suite *suite, enum scenario scenario);

/* A step of motte-probe, with tabs between its words. */
struct probe_answer test_box_ask(struct test_suite *suite, enum scenario scenario,
                                 const char *format, ...) PRINTF(3, 4);

/* Lets the probe come to its end, and returns motte's status. */
int test_box_finish(struct test_suite *suite, enum scenario scenario);

/* Finishes it, so that the next question starts another. */
void test_box_reset(struct test_suite *suite, enum scenario scenario);

/* A file of its run's folder, as a new string; empty if there is none. */
char *test_box_file(const struct test_suite *suite, enum scenario scenario, const char *name);

/* The events of its record so far. */
json_t *test_box_events(const struct test_suite *suite, enum scenario scenario);

/* Another command of motte's, with tabs between its words: YES for 0, NO for 1. */
struct probe_answer run_motte(struct test_suite *suite, const char *format, ...) PRINTF(2, 3);

/* The `sandbox` of a scenario's policy. */
json_t *scenario_policy(const struct fixture *fixture, enum scenario scenario);
