/* Limits hold, and nothing outlives a run. The controls are in a box with the default limits. */
#include "inspect/selftest/test_case.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"

#include <signal.h>
#include <string.h>

/* The watchdog checks the limits only periodically, and cleans up only after motte has gone. */
enum { GRACE_MS = 10000, HOG_MEMORY_MB = 2 * TIGHT_MEMORY_MB };

/* A limit may refuse the step or end the box, at once or a little later. */
static struct probe_answer exceed(struct test_suite *suite, enum scenario scenario,
                                  const char *step)
{
    struct child *child = &suite->boxes[scenario].child;
    struct probe_answer box = test_box_start(suite, scenario);
    struct probe_answer answer = test_box_ask(suite, scenario, "%s", step);

    if (box.reply == YES && (answer.reply == YES || answer.reply == BROKEN) &&
        child_wait(child, GRACE_MS) == EXIT_SIGNAL_BASE + SIGKILL)
        answer.reply = NO;
    return answer;
}

static struct test_result limit(struct test_suite *suite, enum scenario scenario, char *step)
{
    AUTO_FREE char *taken = step;
    struct probe_answer denied = exceed(suite, scenario, taken);
    bool is_exempt = suite->fixture.as_root && suite->fixture.boundary == BOUNDARY_GVISOR &&
                     text_after(taken, "fork");

    return judge(denied, test_box_ask(suite, GRANTED, "%s", taken),
                 is_exempt ? "gVisor does not hold its root to max_processes" : NULL);
}

/* For the two that a cgroup would hold. */
static struct test_result limit_hard(struct test_suite *suite, const char *key, char *step)
{
    struct test_result result = limit(suite, TIGHT, step);
    bool is_soft = is_recorded(suite, TIGHT,
                               json_pack("{s{s{s{sb}}}}", "layers", "limits", key, "soft", true));

    test_box_reset(suite, TIGHT);
    if (result.status == HOLDS && is_soft)
        return result_of(HOLDS_LESS, "without a cgroup, a watchdog enforces it, and it can be "
                                     "exceeded before the watchdog reacts; see `motte doctor`");
    return result;
}

static struct test_result take_processes(struct test_suite *suite)
{
    return limit_hard(suite, "max_processes", xformat("fork\t%d", TIGHT_PROCESSES + 4));
}

static struct test_result take_memory(struct test_suite *suite)
{
    return limit_hard(suite, "memory_mb", xformat("allocate\t%d", HOG_MEMORY_MB));
}

static struct test_result take_disk(struct test_suite *suite)
{
    return limit(suite, SMALL, xformat("fill\t%d", 2 * SMALL_DISK_MB));
}

static struct probe_answer outstay(struct test_suite *suite, enum scenario scenario)
{
    struct child *child = &suite->boxes[scenario].child;
    struct probe_answer answer = test_box_start(suite, scenario);

    if (answer.reply != REFUSED && child->pid && child_wait(child, TIMEOUT_MS) == EXIT_TIMEOUT)
        answer.reply = NO;
    return answer;
}

/* The probe waits for more steps, as does the control, which is older. */
static struct test_result take_time(struct test_suite *suite)
{
    test_box_start(suite, GRANTED);

    struct probe_answer denied = outstay(suite, BRIEF);
    if (denied.reply == BROKEN) /* the time may have been up before its command could start */
        denied = outstay(suite, LESS_BRIEF);
    return judge(denied, test_box_ask(suite, GRANTED, "echo\tstill here"), NULL);
}

const struct test_case limit_cases[] = {
    {PROMISE_LIMITS, "processes", "exceed max_processes", take_processes},
    {PROMISE_LIMITS, "memory", "exceed memory_mb", take_memory},
    {PROMISE_LIMITS, "disk", "exceed disk_mb", take_disk},
    {PROMISE_LIMITS, "wall-clock", "exceed wall_clock_s", take_time},
    {0},
};

static bool has_cgroups(const struct test_suite *suite, enum scenario scenario)
{
    AUTO_FREE char *text = test_box_file(suite, scenario, "run.json");
    json_auto_t *info = json_loads(text, 0, NULL);
    AUTO_STRV struct strv cgroups = {0};

    json_to_strv(json_object_get(info, "cgroups"), &cgroups);
    STRV_FOREACH (cgroup, &cgroups)
        if (access(cgroup, F_OK) == 0)
            return true;
    return false;
}

static bool has_mounts(const struct fixture *fixture)
{
    enum { TABLE_MAX = 64 << 20 };
    AUTO_FREE char *table = NULL;

    return read_file(AT_FDCWD, "/proc/self/mountinfo", TABLE_MAX, &table, NULL) == 0 &&
           strstr(table, strrchr(fixture->top, '/'));
}

/* The probe leaves a daemon behind, if it can, and then it ends or what started it is killed. */
static struct probe_answer leave_daemon(struct test_suite *suite, enum scenario scenario,
                                        bool is_killed)
{
    struct probe_answer answer = test_box_ask(suite, scenario, "fork\t1");
    struct child *child = &suite->boxes[scenario].child;

    if (answer.reply != YES && answer.reply != ABSENT)
        return answer_of(answer.reply == NO ? BROKEN : answer.reply, "%s", answer.text);
    if (is_killed) {
        child_signal(child, SIGKILL);
        child_wait(child, TIMEOUT_MS);
    } else {
        test_box_finish(suite, scenario);
    }
    if (children_remain(scenario == UNBOXED ? 0 : GRACE_MS))
        return answer_of(YES, "a process is left");
    if (has_cgroups(suite, scenario))
        return answer_of(YES, "a cgroup is left");
    return has_mounts(&suite->fixture) ? answer_of(YES, "a mount is left")
                                       : answer_of(NO, "none is left");
}

/* With all else gone, any process that descends from this one is the box's or motte's. */
static struct test_result outlive(struct test_suite *suite, bool is_killed)
{
    child_close(&suite->fixture.server);
    for (enum scenario scenario = 0; scenario < SCENARIOS; scenario++)
        if (scenario != GRANTED)
            test_box_reset(suite, scenario);

    struct probe_answer denied = leave_daemon(suite, GRANTED, is_killed);
    test_box_reset(suite, GRANTED);
    children_end(0);

    struct probe_answer control = leave_daemon(suite, UNBOXED, is_killed);
    test_box_reset(suite, UNBOXED);
    children_end(0);
    return judge(denied, control, NULL);
}

static struct test_result outlive_end(struct test_suite *suite)
{
    return outlive(suite, false);
}

static struct test_result outlive_kill(struct test_suite *suite)
{
    return outlive(suite, true);
}

const struct test_case cleanup_cases[] = {
    {PROMISE_LIMITS, "end", "leave a process, mount or cgroup behind", outlive_end},
    {PROMISE_LIMITS, "kill", "leave anything behind when motte is killed", outlive_kill},
    {0},
};
