/* The user's terminal, and the private pty that stands for it in the box. */
#pragma once

#include "lib/os/poller.h"
#include "lib/tty/relay.h"
#include "lib/tty/status_line.h"

#include <stdint.h>
#include <sys/ioctl.h>
#include <termios.h>

/* In memory that is shared with the watchdog, which must be able to undo it. */
struct terminal_changes {
    bool held; /* the terminal has the modes `set`, and must get `saved` back */
    struct termios saved, set;
    bool alternate_screen, status_line;
};

struct terminal {
    int control; /* the user's terminal; -1 if no standard stream is one, and then all is a no-op */
    int master;
    bool is_stream[3];
    bool exclusive;
    struct termios initial; /* of the pty, when it is not exclusive */
    bool listening, eof_pending, hung_up;
    /* Ctrl-C or Ctrl-Z went to the box, and so not to the rest of motte's job, such as a script. */
    bool interrupt_typed, suspend_typed;
    bool borrowed;     /* by motte, for a prompt */
    int64_t redraw_ns; /* when to give the pty its true size again, or 0 */
    struct relay in, out;
    bool has_status_line; /* or else it only follows the screen */
    struct status_line status_line;
    struct terminal_changes *changes;
};

#define TERMINAL_CLOSED                           \
    {                                             \
        .control = -1, .master = -1, .out.to = -1 \
    }

int terminal_open(struct terminal *terminal);

static inline bool terminal_is_used(const struct terminal *terminal)
{
    return terminal->is_stream[0] || terminal->is_stream[1] || terminal->is_stream[2];
}

/*
 * In the box's root: makes the pty, puts it on the streams that were terminals; gives the master.
 */
int terminal_make_pty(const struct terminal *terminal);

/* Takes the master, and starts to relay. */
int terminal_attach(struct terminal *terminal, int master);

/* Has the next turn of the poller relay it. */
void terminal_watch(struct terminal *terminal, struct poller *poller);

void terminal_resize(const struct terminal *terminal);

/*
 * Takes the terminal from the box, raw and with nothing typed; false if it is not motte's alone.
 * The caller reads `control`. Handing it back has a full-screen program draw itself again.
 */
bool terminal_borrow(struct terminal *terminal);
void terminal_show(const struct terminal *terminal, const char *text);
struct winsize terminal_size(const struct terminal *terminal);
void terminal_hand_back(struct terminal *terminal);

/* Shows all that the box has written, and gives the terminal back until the next terminal_watch. */
void terminal_release(struct terminal *terminal);

/* Undoes what a program that was killed could not: modes, and the full-screen state. */
void terminal_restore(const struct terminal *terminal);

void terminal_close(struct terminal *terminal);
