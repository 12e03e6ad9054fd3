/* Pipes that a box gets in place of this process's standard streams, and the relaying of them. */
#pragma once

#include "lib/os/poller.h"
#include "lib/tty/relay.h"

struct pipes {
    int ends[3]; /* the box's, by the stream that each stands for; or -1 */
    int unread;  /* a copy of the first, to tell how much of stdin the box has left */
    struct relay relays[3];
};

#define PIPES_CLOSED           \
    {                          \
        {-1, -1, -1}, -1,      \
        {                      \
            {-1, -1}, {-1, 1}, \
            {                  \
                -1, 2          \
            }                  \
        }                      \
    }

/* Stdout must come before stderr. Sets errno, and no message. */
int pipes_add(struct pipes *pipes, int stream);

/* Once the box has its ends. */
void pipes_hand_over(struct pipes *pipes);

/* Has the next turn of the poller relay them. */
void pipes_watch(struct pipes *pipes, struct poller *poller);

/* Once the box has gone: writes out the rest, gives back what was not read, and closes. */
void pipes_finish(struct pipes *pipes);

const char *stream_name(int stream);
bool is_unnamed_pipe(int fd);
