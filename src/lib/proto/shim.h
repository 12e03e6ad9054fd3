/*
 * The messages (lib/os/channel.h) between a tool's shim and the tool runner that runs its call. The
 * shim is in the caller's box, so nothing that it sends is trusted.
 */
#pragma once

#include "lib/os/channel.h"
#include "lib/tty/pipes.h"

#include <sys/socket.h>

#define TOOLS_PATH "/.motte/tools"  /* in a box: the shims */
#define UNBOXED_PATH "/.motte/real" /* and the programs themselves, for `args.boxed` */

enum { CALL_BYTES_MAX = 4 << 20 };

enum shim_message {
    /* from the shim */
    SHIM_CALL = 1, /* text: the tool; descriptor: the directory and the arguments, each NUL-ended */
    SHIM_STREAMS,  /* value: a bit for each that is a terminal; descriptors: the others */
    SHIM_ATTACHED, /* to the pty */
    SHIM_SIGNAL,   /* value: its number */
    /* to it */
    SHIM_UNBOXED,  /* the caller may run the program itself */
    SHIM_ACCEPTED, /* text: perhaps a line to show */
    SHIM_TERMINAL, /* descriptor: the master of the tool's pty */
    SHIM_STOPPED,
    SHIM_ENDED, /* value: the exit status; extra: the signal, or 0; text: lines to show */
};

/* Only a flow of bytes may pass into a tool's box. A file there could be opened, or executed. */
static inline bool shim_may_pass(int fd)
{
    struct sockaddr_storage peer;

    return is_unnamed_pipe(fd) ||
           getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0;
}
