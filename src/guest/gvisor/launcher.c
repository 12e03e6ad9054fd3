/* motte-gvisor: the container's command, and with INSIDE_OPTION the first process in gVisor. */
#include "guest/gvisor/execs.h"
#include "guest/gvisor/inside.h"
#include "guest/gvisor/layout.h"
#include "guest/gvisor/runsc.h"
#include "guest/mux/launch.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/filter.h"

#include <signal.h>

static uint64_t number(const char *text)
{
    return strtoull(text, NULL, 10);
}

/* Returns a wait status. */
static int launch(const struct exec_spec *request, struct runsc_options options)
{
    int listener = execs_listen();
    struct runsc runsc;
    struct execs execs;

    /*
     * Only runsc needed to make namespaces. All that follows reads untrusted input from behind the
     * boundary.
     */
    if (listener < 0 || runsc_start(&runsc, options) < 0 || filter_load(FILTER_BOX) < 0 ||
        filter_load(FILTER_NO_EXEC) < 0 || execs_follow(&execs, listener) < 0)
        return -1;

    int status = mux_launch(runsc.from, runsc.to, request, NULL);
    if (status < 0 && runsc_explain(&runsc))
        status = SIGKILL; /* as the kernel does for want of memory */
    execs_finish(&execs);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 5 || (getpid() == 1) != text_is(argv[1], INSIDE_OPTION)) {
        say_problem("motte-gvisor is an internal program; use `motte run --boundary gvisor`");
        return EXIT_ERROR;
    }
    if (getpid() == 1)
        return inside_main((uid_t)number(argv[2]), (gid_t)number(argv[3]), number(argv[4])) < 0
                   ? say_error()
                   : 0;

    struct exec_spec request = exec_spec_inherit(argv + 5);
    request.processes = number(argv[1]);
    request.file_size = number(argv[2]);
    request.reports_execs = true;

    int status =
        launch(&request, (struct runsc_options){number(argv[3]), text_is(argv[4], SYSTRAP)});
    if (status >= 0)
        mux_exit_like(status);
    (void)fail_context("boundary gvisor");
    return say_error();
}
