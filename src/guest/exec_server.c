#include "guest/exec_server.h"

#include "guest/file_op.h"
#include "guest/mux/connections.h"
#include "guest/mux/inner.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

static mode_t own_umask;

static int enter(const char *directory)
{
    AUTO_FREE char *path = errand_path(directory);

    if (chdir(path) < 0)
        return fail_errno(RESIDENT_CANNOT_ENTER "%s in the box", directory);
    return setenv("PWD", path, true);
}

/* The order's user and limits are not asked for: the resident's own pass on. */
static int become_called(const struct order *order)
{
    umask(own_umask);
    if (*order->directory && enter(order->directory) < 0)
        return -1;
    STRV_FOREACH (setting, &order->env)
        putenv(setting);
    if (order->head.is_errand) {
        inner_begin();
        exit(errand_main(order->argv.items));
    }
    prctl(PR_SET_DUMPABLE, 1); /* or the record could not have its arguments */
    execvp(*order->argv.items, order->argv.items);
    inner_decline(errno);
}

static int answer(struct lanes *lanes, int number)
{
    AUTO_FD int line = line_take(lanes, number, LINES_MAX);
    pid_t pid = line < 0 ? -1 : fork();

    if (pid == 0)
        inner_serve_line(line, &(struct inner_role){become_called, .leaves_running = true});
    if (pid < 0)
        line_refuse(line, "the box cannot start another process; it may be at max_processes");
    return line < 0 ? -1 : 0;
}

static int serve(struct lanes *lanes, int children)
{
    enum { CHILDREN = LANES_WAITS, ALL };
    struct signalfd_siginfo info;
    struct frame frame;

    link_tell(&lanes->link, FRAME_STARTED, 0);
    while (!lanes->link.ended) {
        struct pollfd waits[ALL] = {[CHILDREN] = {children, POLLIN}};

        lanes_waits(lanes, waits);
        poll(waits, ALL, -1);
        lanes_move(lanes, waits);
        if (waits[CHILDREN].revents && read(children, &info, sizeof info) > 0)
            while (waitpid(-1, NULL, WNOHANG) > 0)
                continue;
        for (const char *body; (body = link_next(&lanes->link, &frame));)
            if ((frame.type == FRAME_CALL ? answer(lanes, frame.value)
                                          : lanes_hear(lanes, &frame, body)) < 0)
                return -1;
    }
    return 0;
}

int resident_main(void)
{
    static struct lanes lanes;
    sigset_t all, children;

    umask(own_umask = umask(0));
    sigfillset(&all);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);

    /* Not dumpable: the box's programs share this user, and must not reach the link. */
    int signals = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 || sigprocmask(SIG_SETMASK, &all, NULL) < 0)
        (void)fail_errno("cannot set up the box's resident");
    else if (link_open(&lanes.link, STDIN_FILENO, STDOUT_FILENO) == 0 &&
             serve(&lanes, signals) == 0)
        return 0;
    return say_error();
}
