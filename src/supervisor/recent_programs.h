/*
 * Which program of a box made a connection that has failed. Its socket is closed by then, and most
 * often it has exited. To look at every connection in time would slow them all. So this guesses: of
 * the programs that were running then, the one that was started last. It is only for advice.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct recent_program {
    char *name;
    pid_t pid;        /* the host's; 0 if it runs on a boundary's own kernel */
    int64_t since_ns; /* when its exec was seen */
    int64_t gone_ns;  /* when it was found to have ended, or 0 */
};

/* All zeroes is empty. The oldest come first. */
struct recent_programs {
    struct recent_program items[32];
    size_t count;
};

void recent_programs_add(struct recent_programs *programs, const char *called, pid_t pid);

/* Notes which of the latest have ended. It is called when the box is about to connect. */
void recent_programs_check(struct recent_programs *programs);

/* NULL if there is none. */
const struct recent_program *recent_programs_at(const struct recent_programs *programs,
                                                int64_t time_ns);

void recent_programs_free(struct recent_programs *programs);
