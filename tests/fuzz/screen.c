/* What a box writes to its terminal, in pieces, while notices that quote it come and go. */
#include "fuzz.h"
#include "lib/base/clock.h"
#include "lib/tty/status_line.h"

#include <fcntl.h>

static void follow_all(struct screen *screen, struct span bytes)
{
    enum screen_event event;

    while (bytes.length)
        cut(&bytes, screen_follow(screen, bytes.data, bytes.length, &event));
}

static void drain(int master)
{
    char bytes[4096];

    while (read(master, bytes, sizeof bytes) > 0)
        continue;
}

static void set_size(int master, struct span *input)
{
    struct winsize size = {(unsigned short)choice(input), 0};

    size.ws_col = (unsigned short)choice(input);
    assert(ioctl(master, TIOCSWINSZ, &size) == 0);
}

static void write_piece(struct status_line *line, int master, struct span piece)
{
    while (piece.length) {
        ssize_t wrote = status_line_write(line, piece.data, piece.length);

        assert(wrote > 0 || errno == EAGAIN);
        cut(&piece, wrote > 0 ? (size_t)wrote : 0);
        drain(master);
    }
}

FUZZ(input)
{
    AUTO_FD int master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    AUTO_FD int slave =
        unlockpt(master) ?: ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_NONBLOCK);
    SCOPED(status_line_free) struct status_line line = {slave};
    struct screen whole = {0}, pieces = {0};
    int64_t now = 1;

    /* How the bytes are split makes no difference. */
    follow_all(&whole, input);
    for (struct span rest = input; rest.length;)
        follow_all(&pieces, cut(&rest, 1));
    assert(whole.state == pieces.state && whole.top == pieces.top &&
           whole.bottom == pieces.bottom && whole.was_wiped == pieces.was_wiped);

    assert(slave >= 0);
    set_size(master, &input);
    while (input.length) {
        size_t step = choice(&input);
        AUTO_FREE char *text = step == 0 ? cut_line(&input) : NULL;

        if (text)
            status_line_add(&line, text);
        else if (step == 1)
            set_size(master, &input);
        else if (step == 2)
            status_line_note_key(&line, now += STATUS_LINE_SHOWN_MS * (int64_t)NS_PER_MS);
        else
            write_piece(&line, master, cut(&input, step));
        status_line_update(&line, now += 100 * (int64_t)NS_PER_MS);
        drain(master);
        assert(!line.text || is_printable(line.text, strlen(line.text), ""));
        assert(!line.rows || line.rows < line.size.ws_row / 2U);
    }
    /* No output keeps a notice away for good. Those that wait must first have had their turn. */
    for (size_t left = 2 * line.waiting.count; left; left--)
        status_line_update(&line, now += 2 * STATUS_LINE_SHOWN_MS * (int64_t)NS_PER_MS);
    for (int i = 0; i < 2; i++)
        status_line_update(&line, now += 2 * (int64_t)NS_PER_S);
    assert(!line.text || line.shown_ns || buffer_length(&line.own));
    drain(master);
    status_line_hide(&line);
    assert(!line.rows);
}
