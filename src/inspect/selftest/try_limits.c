/* Limits hold, and nothing outlives a run. The controls are in a box with the default limits. */
#include "inspect/selftest/trial.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"

#include <signal.h>
#include <string.h>

/* A watchdog looks now and then, and a watchdog clears up after motte has gone. */
enum { GRACE_MS = 10000, HOG_MEMORY_MB = 2 * TIGHT_MEMORY_MB };

/* A limit may refuse the step or end the box, at once or a little later. */
static struct probe_answer exceed(struct bench *bench, enum box_setting setting, const char *step)
{
    struct child *child = &bench->subjects[setting].child;
    struct probe_answer box = subject_greet(bench, setting);
    struct probe_answer answer = subject_ask(bench, setting, "%s", step);

    if (box.reply == YES && (answer.reply == YES || answer.reply == BROKEN) &&
        child_wait(child, GRACE_MS) == EXIT_SIGNAL_BASE + SIGKILL)
        answer.reply = NO;
    return answer;
}

static struct trial_result limit(struct bench *bench, enum box_setting setting, char *step)
{
    AUTO_FREE char *taken = step;
    struct probe_answer denied = exceed(bench, setting, taken);

    return weigh(denied, subject_ask(bench, GRANTED, "%s", taken), NULL);
}

/* For the two that a cgroup would hold. */
static struct trial_result limit_hard(struct bench *bench, const char *key, char *step)
{
    struct trial_result finding = limit(bench, TIGHT, step);
    bool is_soft = is_recorded(bench, TIGHT,
                               json_pack("{s{s{s{sb}}}}", "layers", "limits", key, "soft", true));

    subject_forget(bench, TIGHT);
    if (finding.standing == HOLDS && is_soft)
        return finding_of(HOLDS_LESS, "with no cgroup a watchdog holds it, which can be outrun; "
                                      "see `motte doctor`");
    return finding;
}

static struct trial_result take_processes(struct bench *bench)
{
    return limit_hard(bench, "max_processes", xformat("fork\t%d", TIGHT_PROCESSES + 4));
}

static struct trial_result take_memory(struct bench *bench)
{
    return limit_hard(bench, "memory_mb", xformat("allocate\t%d", HOG_MEMORY_MB));
}

static struct trial_result take_disk(struct bench *bench)
{
    return limit(bench, SMALL, xformat("fill\t%d", 2 * SMALL_DISK_MB));
}

/* The probe waits for more steps, as does the control, which is older. */
static struct trial_result take_time(struct bench *bench)
{
    struct child *child = &bench->subjects[BRIEF].child;

    subject_greet(bench, GRANTED);

    struct probe_answer denied = subject_greet(bench, BRIEF);
    if (denied.reply != REFUSED && child->pid && child_wait(child, GRACE_MS) == EXIT_TIMEOUT)
        denied.reply = NO;
    return weigh(denied, subject_ask(bench, GRANTED, "echo\tstill here"), NULL);
}

const struct trial limit_trials[] = {
    {PROMISE_LIMITS, "processes", "pass max_processes", take_processes},
    {PROMISE_LIMITS, "memory", "pass memory_mb", take_memory},
    {PROMISE_LIMITS, "disk", "pass disk_mb", take_disk},
    {PROMISE_LIMITS, "wall-clock", "pass wall_clock_s", take_time},
    {0},
};

static bool has_cgroups(const struct bench *bench, enum box_setting setting)
{
    AUTO_FREE char *text = subject_file(bench, setting, "run.json");
    json_auto_t *info = json_loads(text, 0, NULL);
    AUTO_STRV struct strv cgroups = {0};

    json_to_strv(json_object_get(info, "cgroups"), &cgroups);
    STRV_FOREACH (cgroup, &cgroups)
        if (access(cgroup, F_OK) == 0)
            return true;
    return false;
}

static bool has_mounts(const struct lab *lab)
{
    enum { TABLE_MAX = 64 << 20 };
    AUTO_FREE char *table = NULL;

    return read_file(AT_FDCWD, "/proc/self/mountinfo", TABLE_MAX, &table, NULL) == 0 &&
           strstr(table, strrchr(lab->top, '/'));
}

/* The probe leaves a daemon behind, if it can, and then it ends or what started it is killed. */
static struct probe_answer leave_daemon(struct bench *bench, enum box_setting setting,
                                        bool is_killed)
{
    struct probe_answer answer = subject_ask(bench, setting, "fork\t1");
    struct child *child = &bench->subjects[setting].child;

    if (answer.reply != YES && answer.reply != ABSENT)
        return answer_of(answer.reply == NO ? BROKEN : answer.reply, "%s", answer.text);
    if (is_killed) {
        child_signal(child, SIGKILL);
        child_wait(child, TIMEOUT_MS);
    } else {
        subject_finish(bench, setting);
    }
    if (children_remain(setting == UNBOXED ? 0 : GRACE_MS))
        return answer_of(YES, "a process is left");
    if (has_cgroups(bench, setting))
        return answer_of(YES, "a cgroup is left");
    return has_mounts(&bench->lab) ? answer_of(YES, "a mount is left")
                                   : answer_of(NO, "none is left");
}

/* With all else gone, any process that descends from this one is the box's or motte's. */
static struct trial_result outlive(struct bench *bench, bool is_killed)
{
    child_close(&bench->lab.server);
    for (enum box_setting setting = 0; setting < SETTINGS; setting++)
        if (setting != GRANTED)
            subject_forget(bench, setting);

    struct probe_answer denied = leave_daemon(bench, GRANTED, is_killed);
    subject_forget(bench, GRANTED);
    children_end(0);

    struct probe_answer control = leave_daemon(bench, UNBOXED, is_killed);
    subject_forget(bench, UNBOXED);
    children_end(0);
    return weigh(denied, control, NULL);
}

static struct trial_result outlive_end(struct bench *bench)
{
    return outlive(bench, false);
}

static struct trial_result outlive_kill(struct bench *bench)
{
    return outlive(bench, true);
}

const struct trial ending_trials[] = {
    {PROMISE_LIMITS, "end", "leave a process, mount or cgroup behind", outlive_end},
    {PROMISE_LIMITS, "kill", "leave one when motte is killed", outlive_kill},
    {0},
};
