/* The side of a mux that runs the command. */
#pragma once

#include "guest/mux/request.h"

struct inner_role {
    /*
     * In the child, which has its streams. Returns -1, with an error, if it cannot go on; and else
     * calls inner_decline, or gets under way by an exec or inner_begin.
     */
    int (*become)(const struct exec_request *request);
    void (*settle)(void); /* may be NULL */
    bool is_first;        /* of a box: it takes calls, and ends all other processes */
    bool leaves_running;  /* what the command has started in the background goes on */
};

/* Takes this process's signals for good, and makes it the leader of a session. */
int inner_serve(int from, int to, const struct inner_role *role);

/* Starts a child that does the same, and keeps nothing else open. */
int inner_start(int line, const struct inner_role *role);

/* For `become`. Until it is under way, the outer side has not touched its own stdin. */
void inner_begin(void);
__attribute__((noreturn)) void inner_decline(int reason); /* an errno */
