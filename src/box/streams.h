/*
 * The standard streams that are not terminals. As a rule the box gets the descriptors themselves,
 * so pipes and redirections cost nothing and behave as they would without motte.
 */
#pragma once

#include "lib/os/landlock.h"
#include "lib/tty/pipes.h"

#include <unistd.h>

struct streams {
    struct pipes pipes;     /* in place of files */
    bool protects_input;    /* stdin is a file that the box's user could change */
    int input, boxed_input; /* then: the caller's description of it, and the box's */
};

#define STREAMS_CLOSED              \
    {                               \
        PIPES_CLOSED, false, -1, -1 \
    }

/*
 * With `relay_files`, output to a file goes through a pipe: root's box could not open the file as
 * /dev/stdout, and a limit on the size of files must not apply to the user's log.
 */
int streams_open(struct streams *streams, bool from_root, bool relay_files);

/* In the box's mount namespace, while the host's files are still in it. */
int streams_protect_input(const struct streams *streams);

/* In the box: installs the pipes, and lets /dev/stdin and so on be reopened in the same mode. */
int streams_enter(const struct streams *streams, const struct landlock *rules);

/* In the supervisor: lets go of its own copies, so that the far end of a pipe sees it close. */
void streams_hand_over(struct streams *streams, int box_pidfd);

/* Once the box has gone: writes out the rest, and closes. */
void streams_finish(struct streams *streams);
