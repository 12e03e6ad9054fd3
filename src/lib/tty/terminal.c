/*
 * The box never holds the user's terminal, where it could type or change modes for good. It gets a
 * pty, and bytes are relayed. There are two ways to do that.
 *
 * Exclusive, when stdin and stdout are both the terminal: it goes raw, and the pty does the line
 * editing and makes the signals, as over ssh.
 *
 * Shared, otherwise. In `motte run ... | less` the keyboard is not motte's to seize. So the pty is
 * set to EXTPROC, "lines are edited elsewhere", and the terminal stays as it is. If a program in
 * the box changes the pty's modes, for a password or a menu, packet mode tells of it and the
 * terminal follows. Keys are taken only while the terminal has the modes that motte expects.
 */
#include "lib/tty/terminal.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

enum { RECHECK_MS = 100, DRAIN_READS_MAX = 64 };
enum { KEYS, SCREEN, DIRECTIONS };

/* A description of its own, so that O_NONBLOCK does not reach the shell. */
static int reopen(int fd)
{
    int own = open(fd_path(fd).text, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);

    return own >= 0 ? own : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int terminal_open(struct terminal *terminal)
{
    const bool *is = terminal->is_stream;

    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        terminal->is_stream[fd] = isatty(fd);
    if (!terminal_is_used(terminal))
        return 0;

    terminal->exclusive = is[0] && is[1];
    terminal->changes = mmap(NULL, sizeof *terminal->changes, PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (terminal->changes == MAP_FAILED ||
        (terminal->control = reopen(is[0]   ? 0
                                    : is[1] ? 1
                                            : 2)) < 0 ||
        (terminal->out.to = reopen(is[1]   ? 1
                                   : is[2] ? 2
                                           : 0)) < 0)
        return fail_errno("cannot open the terminal");
    terminal->has_status_line = status_line_is_possible();
    terminal->status_line.fd = terminal->out.to;
    return 0;
}

int terminal_make_pty(const struct terminal *terminal)
{
    AUTO_FD int master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    AUTO_FD int slave = master < 0 || unlockpt(master) < 0
                            ? -1
                            : ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);

    if (slave < 0 || ioctl(slave, TIOCSCTTY, 0) < 0)
        return fail_errno("cannot make the box's terminal");
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (terminal->is_stream[fd] && dup2(slave, fd) < 0)
            return fail_errno("cannot make the box's terminal");
    return take_fd(&master);
}

static bool in_foreground(const struct terminal *terminal)
{
    pid_t job = tcgetpgrp(terminal->control);

    return job < 0 || job == getpgrp(); /* one that does not control motte has no background */
}

static bool same_modes(const struct termios *a, const struct termios *b)
{
    return a->c_lflag == b->c_lflag && a->c_iflag == b->c_iflag && a->c_oflag == b->c_oflag;
}

void terminal_resize(const struct terminal *terminal)
{
    struct winsize size;

    if (terminal->master >= 0 &&
        status_line_size_left(&terminal->status_line, terminal->control, &size) == 0)
        ioctl(terminal->master, TIOCSWINSZ, &size);
}

int terminal_attach(struct terminal *terminal, int master)
{
    struct termios modes;

    terminal->master = terminal->in.to = terminal->out.from = master;
    terminal->out.through = &terminal->status_line;
    /* Modes without line editing are another program's, not the ones that a new program expects. */
    if ((tcgetattr(terminal->control, &modes) < 0 || !(modes.c_lflag & ICANON)) &&
        tcgetattr(master, &modes) < 0)
        return fail_errno("cannot set up the box's terminal");
    if (!terminal->exclusive)
        modes.c_lflag |= EXTPROC;
    if (tcsetattr(master, TCSANOW, &modes) < 0 || ioctl(master, TIOCPKT, &(int){1}) < 0)
        return fail_errno("cannot set up the box's terminal");
    terminal->initial = modes;
    terminal_resize(terminal);
    return 0;
}

static void restore_modes(const struct terminal *terminal)
{
    struct terminal_changes *changes = terminal->changes;
    struct termios now;

    /* If they are no longer motte's, a shell has taken over and knows better. */
    if (changes->held && tcgetattr(terminal->control, &now) == 0 && same_modes(&now, &changes->set))
        tcsetattr(terminal->control, TCSANOW, &changes->saved);
    changes->held = false;
}

/* The modes that the terminal should have, starting from those it came with. */
static void choose_modes(const struct termios *pty, struct termios *modes)
{
    if (!(pty->c_lflag & EXTPROC)) {
        cfmakeraw(modes);
        return;
    }
    modes->c_iflag = pty->c_iflag;
    modes->c_lflag = pty->c_lflag & ~(tcflag_t)EXTPROC;
    memcpy(modes->c_cc, pty->c_cc, sizeof modes->c_cc);
}

/* Brings the terminal's modes in line with the pty's, and decides whether to read keys. */
static void follow_box(struct terminal *terminal)
{
    struct terminal_changes *changes = terminal->changes;
    struct termios pty, now;

    terminal->listening = false;
    if (!in_foreground(terminal) || tcgetattr(terminal->master, &pty) < 0)
        return;
    if (!terminal->exclusive && same_modes(&pty, &terminal->initial)) {
        restore_modes(terminal);
        terminal->listening = terminal->is_stream[0] && tcgetattr(terminal->control, &now) == 0 &&
                              (now.c_lflag | EXTPROC) == terminal->initial.c_lflag;
        return;
    }
    if (tcgetattr(terminal->control, &now) < 0)
        return;

    struct termios wanted = changes->held ? changes->saved : now;
    choose_modes(&pty, &wanted);
    terminal->listening = true;
    if (same_modes(&wanted, &now))
        return;
    if (!changes->held)
        changes->saved = now;
    changes->set = wanted;
    changes->held = true;
    tcsetattr(terminal->control, TCSANOW, &wanted);
}

/* Under EXTPROC, Ctrl-D is end of file only if it is all that a read finds. */
static void send_eof(struct terminal *terminal)
{
    AUTO_FD int slave = ioctl(terminal->master, TIOCGPTPEER, O_RDONLY | O_NOCTTY | O_CLOEXEC);

    if (relay_is_empty(&terminal->in) && poll(&(struct pollfd){slave, POLLIN}, 1, 0) == 0)
        terminal->eof_pending = write(terminal->master, &terminal->initial.c_cc[VEOF], 1) != 1;
}

/* Returns the longest time to wait. */
static int fill_waits(struct terminal *terminal, struct pollfd *waits)
{
    if (terminal->master < 0 || terminal->borrowed)
        return -1;
    if (terminal->redraw_ns && terminal->redraw_ns <= clock_ns()) {
        terminal->redraw_ns = 0;
        terminal_resize(terminal);
    }
    follow_box(terminal);
    if (terminal->eof_pending)
        send_eof(terminal);
    terminal->in.from = terminal->listening && !terminal->eof_pending && !terminal->hung_up
                            ? terminal->control
                            : -1;
    waits[KEYS] = relay_wait(&terminal->in);
    waits[SCREEN] = relay_wait(&terminal->out);
    /*
     * Nothing signals that a running job was brought to the foreground, or that a pager has left.
     */
    return terminal->in.from < 0 || terminal->redraw_ns ? RECHECK_MS : -1;
}

static void read_keys(struct terminal *terminal, short events)
{
    struct relay *in = &terminal->in;

    follow_box(terminal); /* a pager may have started during the wait */
    if (events & (POLLHUP | POLLERR))
        terminal->hung_up = true;
    else if (terminal->listening && relay_fill(in) == 0)
        terminal->eof_pending = true;
    status_line_note_key(&terminal->status_line, clock_ns());
    for (size_t i = in->start; i < in->end; i++) {
        terminal->interrupt_typed |= (cc_t)in->buffer[i] == terminal->initial.c_cc[VINTR];
        terminal->suspend_typed = (cc_t)in->buffer[i] == terminal->initial.c_cc[VSUSP];
    }
}

/* A terminal that is not raw adds a carriage return of its own. */
static void drop_returns(struct relay *out)
{
    size_t kept = out->start;

    for (size_t i = out->start; i < out->end; i++)
        if (out->buffer[i] != '\r' || i + 1 == out->end || out->buffer[i + 1] != '\n')
            out->buffer[kept++] = out->buffer[i];
    out->end = kept;
}

static bool read_screen(struct terminal *terminal)
{
    struct relay *out = &terminal->out;
    struct termios modes;
    ssize_t got = relay_fill(out);

    if (got < 0 && errno != EAGAIN)
        out->from = -1;
    if (got <= 0)
        return false;
    out->start = 1; /* packet mode: a byte of status, then any data */
    if (tcgetattr(out->to, &modes) == 0 && (modes.c_oflag & OPOST) && (modes.c_oflag & ONLCR))
        drop_returns(out);
    return true;
}

/* Tells the watchdog and the box what they must know of the screen. `rows` were taken before. */
static void note_screen(struct terminal *terminal, unsigned rows)
{
    terminal->changes->alternate_screen = terminal->status_line.screen.is_alternate;
    terminal->changes->status_line = terminal->status_line.rows;
    if (terminal->status_line.rows != rows)
        terminal_resize(terminal);
}

static int on_ready(void *context, const struct pollfd *waits)
{
    struct terminal *terminal = context;

    if (waits[KEYS].revents && relay_is_empty(&terminal->in))
        read_keys(terminal, waits[KEYS].revents);
    if (waits[SCREEN].revents && relay_is_empty(&terminal->out) && read_screen(terminal))
        follow_box(terminal); /* echo must be off before the password prompt shows */
    relay_flush(&terminal->in, false);
    relay_flush(&terminal->out, false);
    return 0;
}

void terminal_watch(struct terminal *terminal, struct poller *poller)
{
    struct pollfd *waits = poller_add_group(poller, DIRECTIONS, on_ready, terminal);
    unsigned rows = terminal->status_line.rows;

    poller_timeout(poller, fill_waits(terminal, waits));
    if (terminal->master < 0 || terminal->borrowed)
        return;
    if (in_foreground(terminal))
        poller_deadline(poller, status_line_update(&terminal->status_line, clock_ns()));
    note_screen(terminal, rows);
}

void terminal_release(struct terminal *terminal)
{
    unsigned rows = terminal->status_line.rows;

    if (terminal->master < 0)
        return;
    relay_flush(&terminal->out, true);
    /* Bounded, since a background job may still be writing; that is more than a pty holds. */
    for (int i = 0; i < DRAIN_READS_MAX && read_screen(terminal); i++)
        relay_flush(&terminal->out, true);
    status_line_hide(&terminal->status_line);
    note_screen(terminal, rows);
    restore_modes(terminal);
}

bool terminal_borrow(struct terminal *terminal)
{
    struct terminal_changes *changes = terminal->changes;

    if (terminal->master < 0 || !terminal->exclusive || terminal->hung_up ||
        !in_foreground(terminal))
        return false;
    terminal_release(terminal);
    if (tcgetattr(terminal->control, &changes->saved) < 0)
        return false;
    changes->set = changes->saved;
    cfmakeraw(&changes->set);
    changes->held = true;
    return terminal->borrowed = tcsetattr(terminal->control, TCSAFLUSH, &changes->set) == 0;
}

void terminal_show(const struct terminal *terminal, const char *text)
{
    while (*text) {
        struct relay own = {.to = terminal->out.to, .end = strnlen(text, sizeof own.buffer)};

        memcpy(own.buffer, text, own.end);
        text += own.end;
        relay_flush(&own, true);
    }
}

struct winsize terminal_size(const struct terminal *terminal)
{
    struct winsize size = {0};

    ioctl(terminal->control, TIOCGWINSZ, &size);
    return size.ws_col ? size : (struct winsize){24, 80};
}

/* A program draws itself again only for a size that is new. */
void terminal_hand_back(struct terminal *terminal)
{
    struct winsize size = terminal_size(terminal);

    terminal->borrowed = false;
    terminal->redraw_ns = clock_ns() + (int64_t)RECHECK_MS * NS_PER_MS;
    size.ws_col--;
    ioctl(terminal->master, TIOCSWINSZ, &size);
}

void terminal_restore(const struct terminal *terminal)
{
    /* The main screen, a cursor, plain text, and no reports of the mouse. */
    static const char reset[] = "\033[?1049l\033[?25h\033[0m\033[?1000;1002;1003;1006l";

    if (terminal->control < 0)
        return;
    restore_modes(terminal);
    if (terminal->changes->alternate_screen)
        write_all(terminal->control, reset, strlen(reset));
    if (terminal->changes->status_line)
        write_all(terminal->control, STATUS_LINE_RESET, strlen(STATUS_LINE_RESET));
    terminal->changes->alternate_screen = terminal->changes->status_line = false;
}

void terminal_close(struct terminal *terminal)
{
    status_line_free(&terminal->status_line);
    fd_close(&terminal->master);
    fd_close(&terminal->control);
    fd_close(&terminal->out.to);
}
