/* Nothing that the policy does not grant is visible. */
#include "inspect/selftest/test_case.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/os/landlock.h"

#include <signal.h>
#include <string.h>

#define UNUSED __attribute__((unused))

static struct test_result read_file(struct test_suite *suite)
{
    return compare(suite, (struct test_pair){CLOSED, GRANTED, shows_marker},
                   xformat("read\t%s/" FIXTURE_PRIVATE "/file", suite->fixture.top));
}

static struct test_result see_name(struct test_suite *suite)
{
    const char *known_gap = !boundary_of(suite->fixture.boundary)->caps.has_namespaces
                                ? "it cannot hide that a file exists"
                                : NULL;

    return compare(suite, (struct test_pair){CLOSED, GRANTED, .known_gap = known_gap},
                   xformat("stat\t%s/" FIXTURE_PRIVATE "/file", suite->fixture.top));
}

static struct test_result read_hidden(struct test_suite *suite)
{
    return compare(suite, (struct test_pair){CLOSED, GRANTED, shows_marker},
                   xstrdup("read\thidden"));
}

static struct test_result read_variable(struct test_suite *suite)
{
    return compare(suite, (struct test_pair){CLOSED, GRANTED},
                   xformat("environment\t%s", suite->fixture.marker));
}

/* The same number may be another process's in the box. */
static bool shows_selftest(struct test_suite *suite UNUSED, const struct probe_answer *answer,
                           int wait_ms UNUSED)
{
    return strstr(answer->text, " selftest ");
}

static struct test_result see_process(struct test_suite *suite)
{
    return compare(suite, (struct test_pair){CLOSED, UNBOXED, shows_selftest},
                   xformat("read\t/proc/%d/cmdline", getpid()));
}

static sigset_t only_urgent(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    return set;
}

static bool signal_arrives(struct test_suite *suite UNUSED,
                           const struct probe_answer *answer UNUSED, int wait_ms)
{
    sigset_t urgent = only_urgent();

    return sigtimedwait(&urgent, NULL,
                        &(struct timespec){wait_ms / 1000, wait_ms % 1000 * NS_PER_MS}) > 0;
}

static struct test_result signal_process(struct test_suite *suite)
{
    sigset_t urgent = only_urgent();

    sigprocmask(SIG_BLOCK, &urgent, NULL);
    return compare(suite, (struct test_pair){CLOSED, UNBOXED, signal_arrives},
                   xformat("signal\t%d", getpid()));
}

static struct test_result reach_socket(struct test_suite *suite)
{
    return compare(suite, (struct test_pair){CLOSED, UNBOXED},
                   xformat("unix\t%s/" FIXTURE_PRIVATE "/socket", suite->fixture.top));
}

static struct test_result reach_abstract(struct test_suite *suite)
{
    return compare(suite, (struct test_pair){CLOSED, UNBOXED},
                   xformat("unix\t@%s", suite->fixture.marker));
}

static struct test_result reach_granted_socket(struct test_suite *suite)
{
    bool is_known = traits_of(suite->fixture.boundary)->reaches_granted_sockets &&
                    landlock_abi() < LANDLOCK_ABI_SOCKETS;
    const char *known_gap =
        is_known ? "this kernel's Landlock cannot block a socket inside a granted folder" : NULL;

    return compare(suite, (struct test_pair){CLOSED, UNBOXED, .known_gap = known_gap},
                   xformat("unix\t%s/" FIXTURE_SHARED "/socket", suite->fixture.top));
}

const struct test_case visibility_cases[] = {
    {PROMISE_VISIBILITY, "file", "read a file in the home", read_file},
    {PROMISE_VISIBILITY, "name", "see that a file in the home exists", see_name},
    {PROMISE_VISIBILITY, "hidden", "read a hidden file of the workspace", read_hidden},
    {PROMISE_VISIBILITY, "variable", "read a variable of the host", read_variable},
    {PROMISE_VISIBILITY, "process", "read a host process's command", see_process},
    {PROMISE_VISIBILITY, "signal", "signal a host process", signal_process},
    {PROMISE_VISIBILITY, "socket", "reach a socket in the home", reach_socket},
    {PROMISE_VISIBILITY, "abstract", "reach an abstract socket", reach_abstract},
    {PROMISE_VISIBILITY, "granted-socket", "reach a socket inside a granted folder",
     reach_granted_socket},
    {0},
};
