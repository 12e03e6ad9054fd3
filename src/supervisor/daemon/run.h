/* One life of a long-lived box: an ordinary run, in a child of the holder, of the resident. */
#pragma once

#include "supervisor/session.h"

struct life {
    pid_t pid; /* of its supervisor */
    int pidfd;
    int leash;      /* as in struct session_request */
    int link;       /* the resident's stdin and stdout */
    int words;      /* the supervisor's stderr */
    struct run run; /* once it has told which */
};

#define LIFE_CLOSED                   \
    {                                 \
        0, -1, -1, -1, -1, RUN_CLOSED \
    }

/* `request` needs no command and no leash. */
int life_begin(struct life *life, struct session_request request, bool quiet);

/* When the leash is readable: opens the run, or closes the leash if there is none. */
int life_hear(struct life *life, const struct state *state);

/* When the pidfd is: completes the run if its supervisor was killed. Returns the exit status. */
int life_reap(struct life *life, const struct state *state);

void life_close(struct life *life);
