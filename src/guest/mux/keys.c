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
    if (pty->raw && (modes->c_lflag & ECHO)) /* else the outer terminal has */
        (void)!write(pty->slave, text, length);
}

static void put(const struct pty *pty, struct bytes *keys)
{
    ssize_t wrote = write(pty->master, keys->data + keys->start, bytes_held(keys));

    keys->start += wrote > 0 ? (size_t)wrote : 0;
}

static bool has_unread_line(const struct pty *pty)
{
    return poll(&(struct pollfd){pty->slave, POLLIN}, 1, 0) > 0;
}

/* For keys that have been echoed already. */
static void put_silently(const struct pty *pty, const struct termios *modes, struct bytes *keys)
{
    struct termios silent = *modes;

    if (!bytes_held(keys))
        return;
    silent.c_lflag &= ~(tcflag_t)ECHO;
    pty_set_modes(pty, &silent);
    put(pty, keys);
    has_unread_line(pty); /* Linux takes the keys in only now */
    pty_set_modes(pty, modes);
}

/* As in Linux, a signal discards what was typed before it. */
static void make_signals(struct pty *pty, const struct termios *modes, struct bytes *keys)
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

static char last_of(const struct bytes *line)
{
    return bytes_held(line) ? line->data[line->end - 1] : 0;
}

static void erase(struct pty *pty, const struct termios *modes)
{
    if (!bytes_held(&pty->line))
        return;
    while (bytes_held(&pty->line) > 1 && (last_of(&pty->line) & 0xc0) == 0x80)
        pty->line.end--; /* the rest of a UTF-8 character */
    pty->line.end--;
    echo(pty, modes, "\b \b", 3);
}

static void edit(struct pty *pty, const struct termios *modes, char key)
{
    struct bytes *line = &pty->line;
    bool is_eof = is_key(modes, VEOF, key);

    if (key == '\r' && (modes->c_iflag & ICRNL))
        key = '\n';
    if (is_key(modes, VERASE, key)) {
        erase(pty, modes);
    } else if (is_key(modes, VKILL, key)) {
        while (bytes_held(line))
            erase(pty, modes);
    } else if (is_key(modes, VWERASE, key)) {
        while (last_of(line) == ' ')
            erase(pty, modes);
        while (bytes_held(line) && last_of(line) != ' ')
            erase(pty, modes);
    } else if (key == '\n' || is_eof || bytes_held(line) < LINE_BYTES_MAX) {
        bytes_add(line, &key, 1);
        echo(pty, modes, &key, !is_eof);
    }
    if (key == '\n' || is_eof)
        put_silently(pty, modes, line);
}

bool keys_feed(struct pty *pty, struct bytes *keys)
{
    struct termios modes;

    if ((!bytes_held(keys) && !bytes_held(&pty->line)) || tcgetattr(pty->slave, &modes) < 0)
        return false;
    if (pty->is_bare && (modes.c_lflag & ISIG))
        make_signals(pty, &modes, keys);
    if (pty->is_bare && (modes.c_lflag & ICANON)) {
        /* A line that came behind one unread would be echoed again later. */
        while (bytes_held(keys) && !has_unread_line(pty))
            edit(pty, &modes, keys->data[keys->start++]);
    } else if (!pty->raw) {
        put_silently(pty, &modes, keys);
    } else {
        put_silently(pty, &modes, &pty->line);
        put(pty, keys);
    }
    return bytes_held(keys) || bytes_held(&pty->line);
}
