/*
 * The boxes under test. Each is a real `motte run` of motte-probe, which starts when it is first
 * asked something and then waits for more, so that many probes share one start.
 */
#pragma once

#include "inspect/selftest/lab.h"
#include "state/run.h"

enum box_setting {
    UNBOXED,  /* the probe without motte, as the control for what no policy can grant */
    CLOSED,   /* reads the shared folder, and has one file of the workspace hidden */
    GRANTED,  /* reads the private folder, writes the shared one, and gets the variable */
    AROUND,   /* writes the folder that holds the state folder */
    ONLINE,   /* has rules, a secret and an approver */
    CALLER,   /* has two tools, which are in containers */
    CALLEE,   /* is a container, and its two tools are behind the boundary */
    TIGHT,    /* has little memory and few processes */
    SMALL,    /* has little disk */
    BRIEF,    /* has little time */
    CRIPPLED, /* is as CLOSED, but motte cannot load a seccomp filter */
    SETTINGS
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

struct subject {
    struct child child;
    char run[RUN_ID_LENGTH + 1];
    struct probe_answer greeting; /* YES if it started */
    bool was_tried;
};

struct bench {
    struct lab lab;
    struct subject subjects[SETTINGS];
};

struct probe_answer answer_of(enum probe_reply reply, const char *format, ...) PRINTF(2, 3);

/* Starts it if it was never tried. */
struct probe_answer subject_greet(struct bench *bench, enum box_setting setting);

/* A step of motte-probe, with tabs between its words. */
struct probe_answer subject_ask(struct bench *bench, enum box_setting setting, const char *format,
                                ...) PRINTF(3, 4);

/* Lets the probe come to its end, and returns motte's status. */
int subject_finish(struct bench *bench, enum box_setting setting);

/* Finishes it, so that the next question starts another. */
void subject_forget(struct bench *bench, enum box_setting setting);

/* A file of its run's folder, as a new string; empty if there is none. */
char *subject_file(const struct bench *bench, enum box_setting setting, const char *name);

/* The events of its record so far. */
json_t *subject_events(const struct bench *bench, enum box_setting setting);

/* Another command of motte's, with tabs between its words: YES for 0, NO for 1. */
struct probe_answer ask_motte(struct bench *bench, const char *format, ...) PRINTF(2, 3);

/* The `sandbox` of a setting's policy. */
json_t *setting_policy(const struct lab *lab, enum box_setting setting);
