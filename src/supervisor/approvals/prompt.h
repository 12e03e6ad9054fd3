/*
 * Asking for approval on the terminal. Meanwhile the box's output waits and it gets no keys. It can
 * still have made the terminal send a reply, or drawn a prompt of its own to time a key press. So
 * an approval is a number that is chosen at random, and that the box never sees.
 */
#pragma once

#include "lib/tty/terminal.h"
#include "supervisor/approvals/approvals.h"

struct prompt {
    struct approvals *approvals;
    struct terminal *terminal;
    unsigned number;    /* of the request that is shown, or 0 */
    unsigned announced; /* the last that was only pointed out */
    unsigned code, misses;
    char line[256];
};

/* Shows the oldest request if the terminal is motte's, and else says how to answer it. */
void prompt_show(struct prompt *prompt);
void prompt_watch(struct prompt *prompt, struct poller *poller);
void prompt_end(struct prompt *prompt);

/* The last line of a prompt, as a new string, with the random code that an approval must repeat. */
char *prompt_question(const json_t *request, unsigned *code);
bool prompt_is_approval(const char *line, unsigned code, double *for_s);

/* For "n" or "no", the reason that follows, which may be "". For any other line, NULL. */
const char *prompt_denial(const char *line);
