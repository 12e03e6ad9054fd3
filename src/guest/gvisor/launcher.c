/* motte-gvisor: the container's command, and with INSIDE_OPTION the first process in gVisor. */
#include "guest/gvisor/execs.h"
#include "guest/gvisor/inside.h"
#include "guest/gvisor/layout.h"
#include "guest/gvisor/runtime.h"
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
static int launch(const struct exec_spec *order)
{
    int listener = execs_listen();
    struct runtime runtime;
    struct execs execs;

    /* The right to nest was runsc's. All that follows reads what comes from behind the boundary. */
    if (listener < 0 || runtime_start(&runtime) < 0 || filter_load(FILTER_BOX) < 0 ||
        filter_load(FILTER_NO_EXEC) < 0 || execs_follow(&execs, listener) < 0)
        return -1;

    int status = mux_launch(runtime.from, runtime.to, order);
    if (status < 0 && runtime_explain(&runtime))
        status = SIGKILL; /* as the kernel does for want of memory */
    execs_finish(&execs);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 4 || (getpid() == 1) != text_is(argv[1], INSIDE_OPTION)) {
        say_problem("motte-gvisor is for `motte run --boundary gvisor` to start");
        return EXIT_ERROR;
    }
    if (getpid() == 1)
        return inside_main((uid_t)number(argv[2]), (gid_t)number(argv[3])) < 0 ? say_error() : 0;

    struct exec_spec order = exec_spec_inherit(argv + 3);
    order.processes = number(argv[1]);
    order.file_size = number(argv[2]);
    order.reports_execs = true;

    int status = launch(&order);
    if (status >= 0)
        mux_exit_like(status);
    (void)fail_context("boundary gvisor");
    return say_error();
}
