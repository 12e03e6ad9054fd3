/* The messages (lib/os/channel.h) between the supervisor and the first process of a box. */
#pragma once

#include "lib/base/error.h"
#include "lib/os/channel.h"
#include "lib/os/filter.h"

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/resource.h>

#define GUEST_PATH "/.motte/guest" /* in the box */

#define GUEST_BIN "/.motte/bin"

/* The first process has FILTER_SUDO_SERVER. It is to start that server, and load FILTER_BOX. */
#define GUEST_SUDO_OPTION "--serve-sudo"

/* Over the second, the first process passes on what is for a boundary's launcher. */
enum { GUEST_CHANNEL = 3, LAUNCHER_CHANNEL };

enum guest_message {
    /* from the supervisor */
    GUEST_MAPPED = 1, /* the user namespace has its ids */
    GUEST_NAMESPACE,  /* descriptor: the network namespace */
    GUEST_START,  /* descriptor: a struct guest_start and its strings; value, extra: its last two */
    GUEST_SIGNAL, /* value: the signal; extra: for the whole foreground job */
    GUEST_COPY_UP, /* text: a folder about to be renamed; value: the copy-up's number; id: the call
                    */
    GUEST_WANT_SOCKETS,
    GUEST_EXEC_SERVER, /* descriptors: its transport, and a file as for GUEST_START */
    GUEST_PUBLISH,     /* value: a port that the launcher is to forward; it replies when it does */
    /* from the box */
    GUEST_FAILED,     /* text: why the box cannot be built; value: errno */
    GUEST_READY,      /* descriptors: enum guest_handle */
    GUEST_ASK_SOCKET, /* descriptor: the socket that motte-ask sends to */
    GUEST_TOOLS,      /* descriptor: the one that the shims of tools connect to */
    GUEST_SSH_AGENT,  /* descriptor: the one at $SSH_AUTH_SOCK */
    GUEST_WATCHING,   /* descriptor: the seccomp listener, of the command or an exec server */
    GUEST_NO_PROGRAM, /* value: errno of the command's exec */
    GUEST_COPIED_UP,  /* value, id: those of the GUEST_COPY_UP */
    GUEST_SOCKETS,    /* descriptors: new ones for TCP, over IPv4 and if there is any IPv6 */
    GUEST_STOPPED,    /* value: the signal that stopped the command */
    GUEST_MACHINE,    /* descriptor: a channel to the launcher, for enum machine_message */
    GUEST_ENDING,     /* only from a process init: it is about to kill all */
    GUEST_EXITED,     /* value: the command's wait status; extra: processes that it left behind */
};

/* Between the supervisor and the launcher of a boundary that boots a guest. */
enum machine_message {
    MACHINE_BEGIN = 1, /* descriptor, if any: the saved memory that the guest is to go on from */
    MACHINE_FREEZE, /* it is to write out its caches too; descriptor, if any: a file for its memory
                     */
    MACHINE_THAW,
    MACHINE_FLUSHED, /* the answer to MACHINE_FREEZE; value: that file is complete; text: why not */
};

enum guest_handle { HANDLE_ROOT, HANDLE_PROC, HANDLE_SCRATCH, HANDLE_PTY /* if any */ };

/* Followed by `words` arguments and then the environment, each NUL-ended. */
struct guest_start {
    size_t words;
    sigset_t blocked;
    mode_t umask;
    rlim_t processes, file_size; /* 0 leaves the limit as it is */
    enum filter watcher;
    bool has_tools, has_ssh_agent, is_launcher, is_nested, is_build_step;
};

/* Sends the pending error to the supervisor, and exits. */
__attribute__((noreturn)) static inline void guest_exit_with_error(int channel)
{
    struct message message = {.type = GUEST_FAILED, .value = errno};

    snprintf(message.text, sizeof message.text, "%s", error_text());
    channel_send(channel, &message, NULL, 0);
    _exit(EXIT_ERROR);
}

/* Obeys GUEST_SIGNAL. `terminal` may be -1. */
static inline void guest_pass_signal(pid_t command, int terminal, int number, bool to_job)
{
    pid_t job = terminal < 0 || number == SIGCONT ? -1 : tcgetpgrp(terminal);

    /* A shell must learn of a hang-up even while another job has the terminal. */
    if (!to_job || kill(job > 1 ? -job : -command, number) < 0 ||
        (number == SIGHUP && job > 1 && job != getpgid(command)))
        kill(command, number);
}
