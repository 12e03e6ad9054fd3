/*
 * The outer side of a mux, for a program that handles a command's bytes itself and may have many
 * commands at once. Nothing here blocks; ignore SIGPIPE. All that comes back is the word of the
 * box.
 */
#pragma once

#include "lib/mux/transport.h"

#include <sys/ioctl.h>

struct client_order {
    char *const *argv;
    char *const *env;      /* NAME=VALUE, over the box's own; or NULL */
    const char *directory; /* may be relative to the box's, or start with ~; or NULL */
    bool is_file_op;       /* argv is for guest/file_op.h, and no program runs */
    bool has_terminal;     /* all three streams are a pty, whose output counts as stdout */
    bool outputs_are_one;  /* as after 2>&1 */
    struct winsize size;
};

struct news {
    enum {
        NEWS_STARTED, /* value: the process id in the box */
        NEWS_OUTPUT,  /* value: 1 or 2; bytes */
        /* one of these is the last */
        NEWS_EXITED,     /* value: the wait status */
        NEWS_NO_PROGRAM, /* value: errno */
        NEWS_FAILED,     /* the pending error says why; so too when the box ends */
    } kind;
    int value;
    const char *bytes; /* valid until the next client_next */
    size_t length;
};

struct client {
    struct transport transport; /* owns `from` */
    int input;                  /* the stream */
    unsigned outputs;           /* a bit for each stream */
    size_t credit;
    bool started, is_over;
    bool input_ended, input_refused;
};

/* Takes `line`, from long_lived_box_connect. */
void client_open(struct client *client, int line, const struct client_order *order);

/* Writes what is queued. Returns true if the rest waits for POLLOUT on link.from. */
bool client_flush(struct client *client);

/*
 * False once it has read all that there is for now; then call client_flush, and wait for POLLIN.
 * A caller that stops asking holds the command up, and nothing else.
 */
bool client_next(struct client *client, struct news *news);

/*
 * These queue, and are for after NEWS_STARTED. The first takes what the command has room for, which
 * may be nothing until more has been read; what it no longer wants is taken and dropped.
 */
size_t client_write(struct client *client, const void *bytes, size_t length);
void client_end_input(struct client *client);
void client_signal(struct client *client, int number); /* SIGKILL is for all of its job */
void client_resize(struct client *client, struct winsize size);

/* A command that is still running is killed, with its job. */
void client_close(struct client *client);
