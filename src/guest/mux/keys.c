/*
 * Linux's pty needs only to be given the keys. gVisor's may neither make signals of them nor let a
 * line be edited, so for a bare pty both are done here, and it gets whole lines.
 */
#include "guest/mux/keys.h"

#include "lib/base/scope.h"

#include <string.h>

enum { LINE_BYTES_MAX = 4095 };

static bool is_key(const struct termios *modes, int which, char key)
{
    return key && (cc_t)key == modes->c_cc[which];
}

static void echo(const struct pty *pty, const struct termios *modes, const char *text,
                 size_t length)
{
    if (pty->raw && (modes->c_lflag & ECHO)) /* or else the client's terminal has echoed it */
        (void)!write(pty->slave, text, length);
}

static void write_keys(const struct pty *pty, struct buffer *keys)
{
    ssize_t wrote = write(pty->master, keys->data + keys->start, buffer_length(keys));

    keys->start += wrote > 0 ? (size_t)wrote : 0;
}

static bool has_unread_line(const struct pty *pty)
{
    return poll(&(struct pollfd){pty->slave, POLLIN}, 1, 0) > 0;
}

/* For keys that have been echoed already. */
static void write_without_echo(const struct pty *pty, const struct termios *modes,
                               struct buffer *keys)
{
    struct termios silent = *modes;

    if (!buffer_length(keys))
        return;
    silent.c_lflag &= ~(tcflag_t)ECHO;
    pty_set_modes(pty, &silent);
    write_keys(pty, keys);
    has_unread_line(pty); /* Linux takes the keys in only now */
    pty_set_modes(pty, modes);
}

/* As in Linux, a signal discards what was typed before it. */
static void make_signals(struct pty *pty, const struct termios *modes, struct buffer *keys)
{
    static const struct {
        int key, number;
    } signals[] = {{VINTR, SIGINT}, {VQUIT, SIGQUIT}, {VSUSP, SIGTSTP}};

    for (size_t at = keys->start; at < keys->end; at++)
        for (size_t i = 0; i < COUNT(signals); i++)
            if (is_key(modes, signals[i].key, keys->data[at])) {
                echo(pty, modes, (char[]){'^', (char)(keys->data[at] ^ '@')}, 2);
                keys->start = at + 1;
                pty->line.start = pty->line.end;
                pty_signal(pty, signals[i].number);
            }
}

static char last_byte(const struct buffer *line)
{
    return buffer_length(line) ? line->data[line->end - 1] : 0;
}

static void erase(struct pty *pty, const struct termios *modes)
{
    if (!buffer_length(&pty->line))
        return;
    while (buffer_length(&pty->line) > 1 && (last_byte(&pty->line) & 0xc0) == 0x80)
        pty->line.end--; /* the rest of a UTF-8 character */
    pty->line.end--;
    echo(pty, modes, "\b \b", 3);
}

static void edit(struct pty *pty, const struct termios *modes, char key)
{
    struct buffer *line = &pty->line;
    bool is_eof = is_key(modes, VEOF, key);

    if (key == '\r' && (modes->c_iflag & ICRNL))
        key = '\n';
    if (is_key(modes, VERASE, key)) {
        erase(pty, modes);
    } else if (is_key(modes, VKILL, key)) {
        while (buffer_length(line))
            erase(pty, modes);
    } else if (is_key(modes, VWERASE, key)) {
        while (last_byte(line) == ' ')
            erase(pty, modes);
        while (buffer_length(line) && last_byte(line) != ' ')
            erase(pty, modes);
    } else if (key == '\n' || is_eof || buffer_length(line) < LINE_BYTES_MAX) {
        buffer_add(line, &key, 1);
        echo(pty, modes, &key, !is_eof);
    }
    if (key == '\n' || is_eof)
        write_without_echo(pty, modes, line);
}

bool keys_feed(struct pty *pty, struct buffer *keys)
{
    struct termios modes;

    if ((!buffer_length(keys) && !buffer_length(&pty->line)) || tcgetattr(pty->slave, &modes) < 0)
        return false;
    if (pty->is_bare && (modes.c_lflag & ISIG))
        make_signals(pty, &modes, keys);
    if (pty->is_bare && (modes.c_lflag & ICANON)) {
        /* A line that came behind one unread would be echoed again later. */
        while (buffer_length(keys) && !has_unread_line(pty))
            edit(pty, &modes, keys->data[keys->start++]);
    } else if (!pty->raw) {
        write_without_echo(pty, &modes, keys);
    } else {
        write_without_echo(pty, &modes, &pty->line);
        write_keys(pty, keys);
    }
    return buffer_length(keys) || buffer_length(&pty->line);
}
