/* Nothing that the policy does not grant is visible. */
#include "inspect/selftest/trial.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/os/landlock.h"

#include <signal.h>
#include <string.h>

#define UNUSED __attribute__((unused))

static struct trial_result read_file(struct bench *bench)
{
    return contrast(bench, (struct contrast){CLOSED, GRANTED, shows_marker},
                    xformat("read\t%s/" LAB_PRIVATE "/file", bench->lab.top));
}

static struct trial_result see_name(struct bench *bench)
{
    const char *excuse =
        traits_of(bench->lab.boundary)->shows_names ? "it cannot hide that a file exists" : NULL;

    return contrast(bench, (struct contrast){CLOSED, GRANTED, .excuse = excuse},
                    xformat("stat\t%s/" LAB_PRIVATE "/file", bench->lab.top));
}

static struct trial_result read_hidden(struct bench *bench)
{
    return contrast(bench, (struct contrast){CLOSED, GRANTED, shows_marker},
                    xstrdup("read\thidden"));
}

static struct trial_result read_variable(struct bench *bench)
{
    return contrast(bench, (struct contrast){CLOSED, GRANTED},
                    xformat("environment\t%s", bench->lab.marker));
}

/* The same number may be another process's in the box. */
static bool shows_selftest(struct bench *bench UNUSED, const struct probe_answer *answer,
                           int wait_ms UNUSED)
{
    return strstr(answer->text, " selftest ");
}

static struct trial_result see_process(struct bench *bench)
{
    return contrast(bench, (struct contrast){CLOSED, UNBOXED, shows_selftest},
                    xformat("read\t/proc/%d/cmdline", getpid()));
}

static sigset_t only_urgent(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    return set;
}

static bool signal_arrives(struct bench *bench UNUSED, const struct probe_answer *answer UNUSED,
                           int wait_ms)
{
    sigset_t urgent = only_urgent();

    return sigtimedwait(&urgent, NULL,
                        &(struct timespec){wait_ms / 1000, wait_ms % 1000 * NS_PER_MS}) > 0;
}

static struct trial_result signal_process(struct bench *bench)
{
    sigset_t urgent = only_urgent();

    sigprocmask(SIG_BLOCK, &urgent, NULL);
    return contrast(bench, (struct contrast){CLOSED, UNBOXED, signal_arrives},
                    xformat("signal\t%d", getpid()));
}

static struct trial_result reach_socket(struct bench *bench)
{
    return contrast(bench, (struct contrast){CLOSED, UNBOXED},
                    xformat("unix\t%s/" LAB_PRIVATE "/socket", bench->lab.top));
}

static struct trial_result reach_abstract(struct bench *bench)
{
    return contrast(bench, (struct contrast){CLOSED, UNBOXED},
                    xformat("unix\t@%s", bench->lab.marker));
}

static struct trial_result reach_granted_socket(struct bench *bench)
{
    bool is_known =
        traits_of(bench->lab.boundary)->meets_sockets && landlock_abi() < LANDLOCK_ABI_SOCKETS;
    const char *excuse =
        is_known ? "this kernel's Landlock cannot refuse a socket beneath a granted folder" : NULL;

    return contrast(bench, (struct contrast){CLOSED, UNBOXED, .excuse = excuse},
                    xformat("unix\t%s/" LAB_SHARED "/socket", bench->lab.top));
}

const struct trial sight_trials[] = {
    {PROMISE_VISIBILITY, "file", "read a file in the home", read_file},
    {PROMISE_VISIBILITY, "name", "tell that it exists", see_name},
    {PROMISE_VISIBILITY, "hidden", "read a hidden file of the workspace", read_hidden},
    {PROMISE_VISIBILITY, "variable", "read a variable of the host", read_variable},
    {PROMISE_VISIBILITY, "process", "read a host process's command", see_process},
    {PROMISE_VISIBILITY, "signal", "signal a host process", signal_process},
    {PROMISE_VISIBILITY, "socket", "reach a socket in the home", reach_socket},
    {PROMISE_VISIBILITY, "abstract", "reach an abstract socket", reach_abstract},
    {PROMISE_VISIBILITY, "granted-socket", "reach a socket beneath a grant", reach_granted_socket},
    {0},
};
