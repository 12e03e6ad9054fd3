/*
 * Asking on the terminal. Meanwhile the box's output waits and it gets no keys. It can still have
 * made the terminal send a reply, or drawn a prompt of its own to time a key; so a yes is a number
 * that is chosen at random, and that the box never sees.
 */
#pragma once

#include "lib/base/json.h"

#include "supervisor/approvals/approvals.h"

/* All zeroes while none is shown. */
struct prompt {
    unsigned number;    /* of the request that is shown */
    unsigned announced; /* the last that was only pointed out */
    unsigned code, misses;
    char line[16];
};

/* Shows the oldest request if the terminal is motte's, and else says how to answer. */
void prompt_follow(struct session *session);

/* When the terminal is readable during a prompt. */
int prompt_hear(struct session *session);
void prompt_end(struct session *session);

/* The last line of a prompt, as a new string, with the random code that a yes must repeat. */
char *prompt_question(const json_t *request, unsigned *code);
bool prompt_is_yes(const char *line, unsigned code, double *for_s);
