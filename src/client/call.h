/*
 * A call is one command or file operation in a box, and the action that records it. The action is
 * recorded first, and only then is the box connected to. This is for a program that handles the
 * command's bytes itself, and may have many calls at once. It must ignore SIGPIPE. Whatever comes
 * back is untrusted.
 */
#pragma once

#include "client/action.h"
#include "lib/mux/transport.h"
#include "lib/os/loop.h"
#include "lib/proto/exec_server.h"

#include <sys/ioctl.h>

struct call_spec {
    char *const *argv;
    char *const *env;      /* NAME=VALUE, over the box's own; or NULL */
    const char *directory; /* may be relative to the box's, or start with ~; or NULL */
    bool is_file_op;       /* argv is for lib/proto/exec_server.h, and no program runs */
    bool has_terminal;     /* all three streams are a pty, whose output counts as stdout */
    bool outputs_are_one;  /* as after 2>&1 */
    struct winsize size;
    const char *label; /* unless NULL, it is a lasting call (lib/proto/exec_server.h) */
    int timeout_ms;    /* for that, or 0 */
};

struct call_event {
    enum {
        CALL_STARTED, /* value: the process id in the box */
        CALL_OUTPUT,  /* value: 1 or 2; bytes */
        /* One of these is the last. */
        CALL_EXITED,     /* value: the wait status */
        CALL_NO_PROGRAM, /* value: errno */
        CALL_FAILED,     /* the pending error says why */
        CALL_CUT_OFF,    /* the same, but client_await_end may know a better reason */
    } kind;
    int value;
    const char *bytes; /* valid until the next call_next */
    size_t length;
};

/* All zeroes is closed. */
struct call {
    enum { CALL_CLOSED, CALL_IDLE, CALL_RECORDING, CALL_RUNNING } phase;
    struct action action;
    struct task *task;
    struct watch watch; /* the connection to the box if running, else any to the supervisor */
    unsigned events_in_turn;
    struct call_streams {
        struct transport transport;
        int input;        /* the stream's number */
        unsigned outputs; /* a bit for each stream */
        size_t credit;
        bool has_terminal, started, is_over, input_ended, input_refused, reattaches;
        struct call_found {
            struct buffer label;
            struct lasting_status status;
        } found; /* by call_reattach, once it has started */
    } streams;
};

#define AUTO_CALL SCOPED(call_close)

/*
 * With a `task` (lib/os/loop.h), nothing blocks, and the task is woken for the call. With NULL,
 * only the writing of the action blocks, and the caller polls what call_flush returns.
 */
void call_open(struct call *call, const struct client *client, const char *verb, struct task *task);

/*
 * Records the action with `fields`, which it takes, and then starts the command. `fields` is NULL
 * if the action is recorded at another time. `spec` is NULL only for call_run_stdio.
 */
int call_begin(struct call *call, json_t *fields, const struct call_spec *spec);

/* Instead of that, takes over the first lasting call in `slot` or later. It records nothing. */
int call_reattach(struct call *call, int slot);

/* Before call_finish: a lasting call then ends as any other does. */
void call_release(struct call *call);

/* False if there is no event for now. A caller that stops asking holds up only the command. */
bool call_next(struct call *call, struct call_event *event);

/* Writes what is queued, and returns what to wait for. */
struct pollfd call_flush(struct call *call);

/*
 * These queue, and are for after CALL_STARTED. The first takes what the command has room for, which
 * may be nothing until more has been read; what it no longer wants is taken and dropped.
 */
size_t call_write(struct call *call, const void *bytes, size_t length);
void call_end_input(struct call *call);
void call_signal(struct call *call, int number); /* SIGKILL is for all of its job */
void call_resize(struct call *call, struct winsize size);

/*
 * Disconnects, which kills a command that is still running, with its job. Then it records `fields`,
 * which it takes, unless they are NULL. With a task, wait for call_is_finished.
 */
int call_finish(struct call *call, json_t *fields);
bool call_is_finished(struct call *call);

void call_close(struct call *call);

/* A wait status as a shell reports it. */
int call_exit_status(int wait_status);
