#include "ferry/pty.h"

#include "base/error.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

enum { RECHECK_MS = 100 };

int pty_open(struct pty *pty, const struct order_head *head)
{
    const uint8_t *is = head->fittings.is_terminal;
    char name[64];

    if (!is[0] && !is[1] && !is[2])
        return 0;
    pty->exclusive = is[0] && is[1];
    pty->master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    /* By name, since gVisor has no TIOCGPTPEER. */
    if (pty->master < 0 || unlockpt(pty->master) < 0 ||
        ptsname_r(pty->master, name, sizeof name) != 0 ||
        (pty->slave = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        ioctl(pty->slave, TIOCSCTTY, 0) < 0 ||
        (getuid() == 0 && head->uid && fchown(pty->slave, head->uid, head->gid) < 0))
        return fail_errno("cannot make a terminal behind the wall");

    /* Modes without line editing are another program's, not the ones that a new program expects. */
    struct termios modes = head->fittings.modes;
    modes.c_lflag &= ~(tcflag_t)EXTPROC;
    if (modes.c_lflag & ICANON)
        ioctl(pty->slave, TCSETS, &modes); /* tcsetattr would check what gVisor does not keep */
    pty_resize(pty, &head->fittings.size);
    return tcgetattr(pty->slave, &pty->initial) < 0 ? fail_errno("cannot set up the terminal") : 0;
}

int pty_follow(struct pty *pty, struct link *link)
{
    struct termios now;

    if (pty->master < 0)
        return -1;

    bool raw = pty->exclusive ||
               (tcgetattr(pty->slave, &now) == 0 &&
                (now.c_lflag != pty->initial.c_lflag || now.c_iflag != pty->initial.c_iflag));
    if (raw != pty->raw)
        link_tell(link, FRAME_RAW, pty->raw = raw);
    return pty->exclusive ? -1 : RECHECK_MS;
}

void pty_type_lines(const struct pty *pty, struct lanes *lanes)
{
    struct bytes *keys = &lanes->of[LANE_KEYS].held;
    struct termios modes, silent;

    if (pty->raw || !bytes_held(keys) || tcgetattr(pty->slave, &modes) < 0)
        return;
    silent = modes;
    silent.c_lflag &= ~(tcflag_t)ECHO;
    tcsetattr(pty->slave, TCSANOW, &silent);

    ssize_t wrote = write(pty->master, keys->data + keys->start, bytes_held(keys));
    keys->start += wrote > 0 ? (size_t)wrote : 0;
    poll(&(struct pollfd){pty->slave, POLLIN}, 1, 0); /* Linux takes the keys in only now */
    tcsetattr(pty->slave, TCSANOW, &modes);
}

void pty_resize(const struct pty *pty, const struct winsize *size)
{
    struct winsize old;

    if (ioctl(pty->slave, TIOCGWINSZ, &old) < 0 || memcmp(&old, size, sizeof old) == 0 ||
        ioctl(pty->slave, TIOCSWINSZ, size) < 0)
        return;

    pid_t job = tcgetpgrp(pty->slave);
    if (job > 1) /* Linux has done this, and gVisor has not */
        kill(-job, SIGWINCH);
}
