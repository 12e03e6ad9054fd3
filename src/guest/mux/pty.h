/*
 * The mux server's pty. As in lib/tty/terminal.c, the client's terminal goes raw if it is both
 * stdin and stdout, or once a program changes the pty's modes. Until then it edits and echoes lines
 * itself, and a pager that shares it is left in peace.
 */
#pragma once

#include "lib/mux/request.h"
#include "lib/mux/transport.h"

struct pty {
    int master, slave; /* -1 if there is none, and then all is a no-op */
    struct termios initial;
    bool exclusive, raw;
    bool is_bare;       /* it may neither edit lines nor make signals: see keys.c */
    struct buffer line; /* the line being edited, if it is bare */
};

/* Makes it the terminal of this process's session. */
int pty_open(struct pty *pty, const struct exec_request_head *head);

/* Tells the client if it should change its modes. Returns the longest time to wait for more. */
int pty_follow(struct pty *pty, struct transport *transport);

/* Returns a descriptor for the command: this side's own never blocks. */
int pty_open_slave(const struct pty *pty);

/* Signals the job in the foreground. Returns false if there is none. */
bool pty_signal(const struct pty *pty, int number);

void pty_set_modes(const struct pty *pty, const struct termios *modes);
void pty_resize(const struct pty *pty, const struct winsize *size);
