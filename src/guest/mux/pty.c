#include "guest/mux/pty.h"

#include "lib/base/error.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

enum { RECHECK_MS = 100 };

/* By name, since gVisor has no TIOCGPTPEER. */
int pty_open_slave(const struct pty *pty)
{
    char name[64];

    if (ptsname_r(pty->master, name, sizeof name) != 0)
        return -1;

    int slave = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (slave >= 0 || errno != EACCES)
        return slave;
    /* The process boundary's syscall broker opens it, and must see this process's descriptors. */
    prctl(PR_SET_DUMPABLE, 1);
    slave = ioctl(pty->master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    prctl(PR_SET_DUMPABLE, 0);
    return slave;
}

int pty_open(struct pty *pty, const struct exec_request_head *head)
{
    const uint8_t *is = head->stdio_info.is_terminal;

    if (!is[0] && !is[1] && !is[2])
        return 0;
    pty->exclusive = is[0] && is[1];
    pty->master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (pty->master < 0 || unlockpt(pty->master) < 0 || (pty->slave = pty_open_slave(pty)) < 0 ||
        fcntl(pty->slave, F_SETFL, O_NONBLOCK) < 0 || ioctl(pty->slave, TIOCSCTTY, 0) < 0 ||
        (getuid() == 0 && head->uid && fchown(pty->slave, head->uid, head->gid) < 0))
        return fail_errno("cannot create a terminal inside the boundary");
    pty->is_bare = ioctl(pty->master, TIOCGPKT, &(int){0}) < 0;

    /* Modes without line editing are another program's, not the ones that a new program expects. */
    struct termios modes = head->stdio_info.modes;
    modes.c_lflag &= ~(tcflag_t)EXTPROC;
    if (modes.c_lflag & ICANON)
        pty_set_modes(pty, &modes);
    pty_resize(pty, &head->stdio_info.size);
    return tcgetattr(pty->slave, &pty->initial) < 0 ? fail_errno("cannot set up the terminal") : 0;
}

int pty_follow(struct pty *pty, struct transport *transport)
{
    struct termios now;

    if (pty->master < 0)
        return -1;

    bool raw = pty->exclusive ||
               (tcgetattr(pty->slave, &now) == 0 &&
                (now.c_lflag != pty->initial.c_lflag || now.c_iflag != pty->initial.c_iflag));
    if (raw != pty->raw)
        transport_send_value(transport, FRAME_RAW, pty->raw = raw);
    return pty->exclusive ? -1 : RECHECK_MS;
}

bool pty_signal(const struct pty *pty, int number)
{
    pid_t job = tcgetpgrp(pty->slave);

    return job > 1 && job != getpid() && kill(-job, number) == 0;
}

/* tcsetattr would check for modes that gVisor does not keep. */
void pty_set_modes(const struct pty *pty, const struct termios *modes)
{
    ioctl(pty->slave, TCSETS, modes);
}

void pty_resize(const struct pty *pty, const struct winsize *size)
{
    struct winsize old;

    if (ioctl(pty->slave, TIOCGWINSZ, &old) == 0 && memcmp(&old, size, sizeof old) != 0 &&
        ioctl(pty->slave, TIOCSWINSZ, size) == 0 && pty->is_bare)
        pty_signal(pty, SIGWINCH);
}
