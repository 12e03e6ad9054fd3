/*
 * The status line: motte's notices, in the last rows of a terminal that a box's program is using.
 * The program is told that its terminal has become smaller, and scrolling is kept above those rows.
 * So it draws itself as after any resize, and goes on getting every key. Nothing here waits, except
 * status_line_hide.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/strv.h"
#include "lib/tty/screen.h"

#include <sys/ioctl.h>
#include <sys/types.h>

/* A notice stays at least this long, and then until the next one or until a key is pressed. */
enum { STATUS_LINE_SHOWN_MS = 5000 };

/* All zeroes, with `fd` set, shows nothing. */
struct status_line {
    int fd; /* the terminal, non-blocking; not owned */
    struct screen screen;
    struct strv waiting;
    char *text;          /* the current notice, or NULL */
    unsigned rows;       /* that are taken from the program */
    struct winsize size; /* of the terminal, when they were taken */
    struct buffer own;   /* bytes that must go out before any more of the program's */
    int64_t shown_ns;    /* when `text` was first drawn, or 0 */
    int64_t stale_ns;    /* since when the rows have had to be drawn, or 0 */
    int64_t output_ns;
    bool has_output, is_blocked, is_dismissed;
    bool is_on_main_screen; /* it was left there when the program switched screens */
};

/* Whether stdout is a terminal that can have one. */
bool status_line_is_possible(void);

/* Queues a notice, which it escapes. If too many wait, it drops the oldest. */
void status_line_add(struct status_line *line, const char *text);

/* As write(2) to the terminal. All of the program's output must pass through here. */
ssize_t status_line_write(struct status_line *line, const char *bytes, size_t length);

void status_line_note_key(struct status_line *line, int64_t now_ns);

/*
 * Draws what is due, and returns when it must be called again at the latest, or INT64_MAX. If
 * `rows` has changed, the caller gives the program its new size.
 */
int64_t status_line_update(struct status_line *line, int64_t now_ns);

/* The terminal's size, less the rows that are taken. Like the ioctl, it sets only errno. */
int status_line_size_left(const struct status_line *line, int terminal, struct winsize *size);

/* Gives the rows back until the next update. */
void status_line_hide(struct status_line *line);

void status_line_free(struct status_line *line);

/* What gives all rows back, for a process that does not know how many were taken. */
#define STATUS_LINE_RESET "\0337\033[r\0338\033[J"
