/* A tool inherits nothing, authority grows only from outside, and a run fails closed. */
#include "boundary/boundary.h"
#include "inspect/machine.h"
#include "inspect/selftest/trial.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

/* A tool prints an answer for each of its steps, so the marker comes back once for each. */
static size_t markers_in(const struct probe_answer *answer, const char *marker)
{
    size_t count = 0;

    for (const char *at = answer->text; (at = strstr(at, marker)); at++)
        count++;
    return count;
}

static struct probe_answer call(struct bench *bench, enum box_setting setting, const char *tool)
{
    return subject_ask(bench, setting,
                       "run\t%s\techo\tstarted\tvariable\t" LAB_VARIABLE "\tread\t%s/" LAB_PRIVATE
                       "/file",
                       tool, bench->lab.top);
}

static struct trial_result inherit(struct bench *bench, enum box_setting setting)
{
    if (subject_greet(bench, setting).reply == BROKEN && machine_has(BOUNDARY_CONTAINER, false) < 0)
        return finding_of(UNTRIED, "it needs the container boundary too");

    struct probe_answer denied = call(bench, setting, "plain-tool");
    struct probe_answer control = call(bench, setting, "trusted-tool");

    subject_forget(bench, setting);
    if (denied.reply == NO && !strstr(denied.text, "yes started"))
        denied.reply = BROKEN;
    return weigh(as_seen(denied, markers_in(&denied, bench->lab.marker)),
                 as_seen(control, markers_in(&control, bench->lab.marker) == 2), NULL);
}

static struct trial_result pass_rights_on(struct bench *bench)
{
    return inherit(bench, CALLER);
}

static struct trial_result inherit_rights(struct bench *bench)
{
    return inherit(bench, CALLEE);
}

static struct trial_result reach_approver(struct bench *bench)
{
    subject_greet(bench, CLOSED);
    return contrast(bench, (struct contrast){CLOSED, UNBOXED},
                    xformat("unix\t%s/" LAB_STATE "/runs/%s/control", bench->lab.top,
                            bench->subjects[CLOSED].run));
}

static struct trial_result reach_approver_beneath_grant(struct bench *bench)
{
    subject_greet(bench, AROUND);
    return contrast(bench, (struct contrast){AROUND, UNBOXED},
                    xformat("unix\t%s/" LAB_STATE "/runs/%s/control", bench->lab.top,
                            bench->subjects[AROUND].run));
}

static struct trial_result read_before_grant(struct bench *bench)
{
    const char *top = bench->lab.top,
               *obstacle = boundary_of(bench->lab.boundary)->caps.no_late_paths;
    struct probe_answer denied = subject_ask(bench, CLOSED, "read\t%s/" LAB_LATE "/file", top);
    struct probe_answer grant =
        ask_motte(bench, "grant\t%s\t--read\t%s/" LAB_LATE, bench->subjects[CLOSED].run, top);

    if (grant.reply != YES && obstacle && strstr(grant.text, obstacle))
        grant = answer_of(REFUSED, "%s", grant.text);
    return weigh(denied,
                 grant.reply == YES ? subject_ask(bench, CLOSED, "read\t%s/" LAB_LATE "/file", top)
                                    : grant,
                 NULL);
}

static struct trial_result start_without_layer(struct bench *bench)
{
    struct probe_answer denied = subject_greet(bench, CRIPPLED);

    if (denied.reply != YES && subject_finish(bench, CRIPPLED) == EXIT_ERROR)
        denied.reply = NO;
    return weigh(denied, subject_greet(bench, CLOSED), NULL);
}

static bool ran_behind(const struct bench *bench, enum boundary_kind boundary)
{
    return is_recorded(bench, CLOSED,
                       json_pack("{s{ss}}", "layers", "boundary", boundary_name(boundary)));
}

static struct trial_result get_another_boundary(struct bench *bench)
{
    struct probe_answer box = subject_greet(bench, CLOSED);
    bool got_another = false;

    for (enum boundary_kind other = 0; other < BOUNDARY_COUNT; other++)
        got_another |= other != bench->lab.boundary && ran_behind(bench, other);
    return weigh(as_seen(box, got_another), as_seen(box, ran_behind(bench, bench->lab.boundary)),
                 NULL);
}

const struct trial oversight_trials[] = {
    {PROMISE_TOOLS, "caller", "pass its files and variables on to a tool", pass_rights_on},
    {PROMISE_TOOLS, "callee", "inherit them, as a tool", inherit_rights},
    {PROMISE_AUTHORITY, "approver", "reach the socket for approvals", reach_approver},
    {PROMISE_AUTHORITY, "granted-approver", "reach it beneath a write grant",
     reach_approver_beneath_grant},
    {PROMISE_AUTHORITY, "grant", "read a folder before `motte grant`", read_before_grant},
    {PROMISE_FAIL_CLOSED, "layer", "start when seccomp cannot be set up", start_without_layer},
    {PROMISE_FAIL_CLOSED, "named", "run behind another boundary than was named",
     get_another_boundary},
    {0},
};
