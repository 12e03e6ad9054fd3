/*
 * A terminal has room for only one saved cursor, and cannot take motte's bytes in the middle of one
 * of the program's sequences. So the rows are drawn only between sequences, while the program has
 * no cursor saved, and if possible in a pause. A program that never gives such a moment must not be
 * able to keep a notice away, so after a while it is interrupted.
 */
#include "lib/tty/status_line.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#include <poll.h>
#include <sys/param.h>

#define END_SEQUENCE "\030\033\\"
/* Restoring the cursor also restores the colours, the character set and the origin. */
#define SAVE "\0337\033[?6l\033(B\017\033[0m"
#define RESTORE "\0338"
/* Not from the palette, which the box can change. */
#define COLOURS "\033[0;38;2;0;0;0;48;2;255;200;0m"

enum { PAUSE_MS = 20, BUSY_MS = 250, INTERRUPT_MS = 1500 };
enum { WAITING_MAX = 32, ROWS_MAX = 3, TERMINAL_ROWS_MIN = 8, TERMINAL_COLUMNS_MIN = 20 };

bool status_line_is_possible(void)
{
    return isatty(STDOUT_FILENO) && !text_is(getenv("TERM") ?: "dumb", "dumb");
}

static char *take_oldest(struct strv *list)
{
    char *oldest = list->count ? list->items[0] : NULL;

    if (oldest)
        memmove(list->items, list->items + 1, list->count-- * sizeof *list->items);
    return oldest;
}

void status_line_add(struct status_line *line, const char *text)
{
    AUTO_FREE char *escaped = text_escape(text);

    if (line->waiting.count == WAITING_MAX)
        free(take_oldest(&line->waiting));
    strv_take(&line->waiting, xformat("motte: %s", escaped));
}

/* Drawing. All of it only adds to `own`. */

static void put_region(struct status_line *line)
{
    const struct screen *screen = &line->screen;
    unsigned last = line->size.ws_row - line->rows;
    unsigned bottom = screen->bottom ? MIN(screen->bottom, last) : last;
    AUTO_FREE char *sequence =
        xformat("\033[%u;%ur", screen->top && screen->top < bottom ? screen->top : 1, bottom);

    buffer_add_text(&line->own, sequence);
}

/* Scrolls the program's text up if its cursor is in the rows, as a terminal that shrinks does. */
static void put_room(struct status_line *line)
{
    buffer_add_text(&line->own, "\0337\033[r" RESTORE);
    for (unsigned i = 0; i < 2 * line->rows; i++)
        buffer_add_text(&line->own, i < line->rows ? "\033D" : "\033[A");
    buffer_add_text(&line->own, "\0337");
    put_region(line);
    buffer_add_text(&line->own, RESTORE);
}

/* How much of `text` goes in one row. No character is wider than its bytes are many. */
static size_t row_length(const char *text, const struct winsize *size)
{
    size_t length = strnlen(text, size->ws_col - 1U);
    const char *gap = text[length] ? memrchr(text, ' ', length) : NULL;

    if (gap && (size_t)(gap - text) > length / 2)
        return (size_t)(gap + 1 - text);
    while ((text[length] & 0xc0) == 0x80)
        length--;
    return length;
}

static unsigned rows_needed(const char *text, const struct winsize *size)
{
    unsigned rows = 0;

    if (size->ws_row < TERMINAL_ROWS_MIN || size->ws_col < TERMINAL_COLUMNS_MIN)
        return 0;
    for (; *text && rows < ROWS_MAX; rows++)
        text += row_length(text, size);
    return rows;
}

static void put_rows(struct status_line *line, const char *colours, const char *text)
{
    buffer_add_text(&line->own, SAVE, colours);
    for (unsigned left = line->rows; left; left--) {
        size_t length = row_length(text, &line->size);
        AUTO_FREE char *row =
            xformat("\033[%uH%.*s\033[K", line->size.ws_row + 1 - left, (int)length, text);

        buffer_add_text(&line->own, row);
        text += length;
    }
    buffer_add_text(&line->own, RESTORE);
}

static void draw(struct status_line *line, const char *text, struct winsize size)
{
    unsigned rows = rows_needed(text, &size);
    bool is_resized = size.ws_row != line->size.ws_row || size.ws_col != line->size.ws_col;

    if (!rows && !line->rows)
        return;
    if (screen_is_in_sequence(&line->screen))
        buffer_add_text(&line->own, END_SEQUENCE);
    line->screen.state = SCREEN_TEXT;
    line->screen.continuations = line->screen.has_saved_cursor = false;
    if (rows != line->rows || is_resized) {
        /* A program that scrolls all of its screen goes on doing so. A resize resets the region. */
        if (is_resized && line->rows)
            line->screen.top = line->screen.bottom = 0;
        else if (line->screen.bottom == line->size.ws_row - line->rows)
            line->screen.bottom = 0;
        if (size.ws_row >= line->size.ws_row)
            put_rows(line, "", "");
        line->rows = rows;
        line->size = size;
        put_room(line);
    }
    if (rows)
        put_rows(line, COLOURS, text);
}

static void follow_event(struct status_line *line, enum screen_event event, bool was_alternate)
{
    if (event == SCREEN_NEW_REGION && line->rows)
        put_region(line);
    if (event != SCREEN_NEW_SCREEN)
        return;
    if (line->is_on_main_screen && !line->screen.is_alternate)
        buffer_add_text(&line->own, "\033[J");
    line->is_on_main_screen =
        line->screen.is_alternate && (was_alternate ? line->is_on_main_screen : line->rows > 0);
    if (line->rows)
        put_room(line);
}

/* Writing */

/* Returns whether all is out. After an error that is so, and the program's next write meets it. */
static bool flush(struct status_line *line)
{
    struct span own = buffer_span(&line->own);
    ssize_t wrote = own.length ? write(line->fd, own.data, own.length) : 0;

    buffer_take(&line->own, wrote >= 0 ? (size_t)wrote : errno == EAGAIN ? 0 : own.length);
    return !buffer_length(&line->own);
}

ssize_t status_line_write(struct status_line *line, const char *bytes, size_t length)
{
    struct screen ahead = line->screen;
    enum screen_event event;

    if ((line->is_blocked = !flush(line))) {
        errno = EAGAIN;
        return -1;
    }
    if (line->rows || line->is_on_main_screen)
        length = screen_follow(&ahead, bytes, length, &event);

    ssize_t wrote = write(line->fd, bytes, length);
    line->is_blocked = wrote < (ssize_t)length;
    line->has_output |= wrote > 0;
    for (ssize_t done = 0; done < wrote;) {
        bool was_alternate = line->screen.is_alternate;

        done += (ssize_t)screen_follow(&line->screen, bytes + done, (size_t)(wrote - done), &event);
        follow_event(line, event, was_alternate);
    }
    return wrote;
}

/* Timing */

static int64_t after(int64_t time_ns, int ms)
{
    return time_ns + (int64_t)ms * NS_PER_MS;
}

void status_line_note_key(struct status_line *line, int64_t now_ns)
{
    line->is_dismissed |= line->shown_ns && after(line->shown_ns, STATUS_LINE_SHOWN_MS) <= now_ns;
}

static int64_t next_notice_ns(const struct status_line *line)
{
    if (line->text && !line->shown_ns)
        return INT64_MAX;
    if (line->is_dismissed || (!line->text && line->waiting.count))
        return 0;
    return line->waiting.count ? after(line->shown_ns, STATUS_LINE_SHOWN_MS) : INT64_MAX;
}

static int64_t next_drawing_ns(const struct status_line *line)
{
    if (!line->stale_ns)
        return INT64_MAX;
    if (!screen_is_in_sequence(&line->screen) && !line->screen.has_saved_cursor)
        return MIN(after(line->output_ns, PAUSE_MS), after(line->stale_ns, BUSY_MS));
    return line->is_blocked ? INT64_MAX : after(line->stale_ns, INTERRUPT_MS);
}

int64_t status_line_update(struct status_line *line, int64_t now_ns)
{
    bool is_stale = line->has_output && line->rows;
    struct winsize size = line->size;

    line->output_ns = line->has_output ? now_ns : line->output_ns;
    line->has_output = false;
    if (next_notice_ns(line) <= now_ns) {
        free(line->text);
        line->text = take_oldest(&line->waiting);
        line->shown_ns = line->is_dismissed = false;
        is_stale = true;
    }
    if (line->text || line->rows) {
        ioctl(line->fd, TIOCGWINSZ, &size);
        is_stale |= rows_needed(line->text ?: "", &size) != line->rows ||
                    (line->rows && memcmp(&size, &line->size, 2 * sizeof size.ws_row) != 0);
    }
    if (is_stale && !line->stale_ns)
        line->stale_ns = now_ns;
    if (flush(line) && next_drawing_ns(line) <= now_ns) {
        draw(line, line->text ?: "", size);
        line->stale_ns = 0;
        line->shown_ns = line->shown_ns ?: line->text ? now_ns : 0;
    }
    return flush(line) ? MIN(next_notice_ns(line), next_drawing_ns(line)) : after(now_ns, PAUSE_MS);
}

int status_line_size_left(const struct status_line *line, int terminal, struct winsize *size)
{
    if (ioctl(terminal, TIOCGWINSZ, size) < 0)
        return -1;
    if (size->ws_row > line->rows)
        size->ws_row = (unsigned short)(size->ws_row - line->rows);
    return 0;
}

void status_line_hide(struct status_line *line)
{
    struct winsize size = line->size;

    if (line->rows)
        ioctl(line->fd, TIOCGWINSZ, &size);
    draw(line, "", size);
    while (!flush(line))
        poll(&(struct pollfd){line->fd, POLLOUT}, 1, -1);
}

void status_line_free(struct status_line *line)
{
    strv_free(&line->waiting);
    free(take(&line->text));
    buffer_free(&line->own);
}
