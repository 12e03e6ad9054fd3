/* A tool inherits nothing, authority grows only from outside, and a run fails closed. */
#include "boundary/boundary.h"
#include "inspect/machine.h"
#include "inspect/selftest/test_case.h"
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

static struct probe_answer call(struct test_suite *suite, enum scenario scenario, const char *tool)
{
    return test_box_ask(suite, scenario,
                        "run\t%s\techo\tstarted\tvariable\t" FIXTURE_VARIABLE
                        "\tread\t%s/" FIXTURE_PRIVATE "/file",
                        tool, suite->fixture.top);
}

static struct test_result inherit(struct test_suite *suite, enum scenario scenario)
{
    if (test_box_start(suite, scenario).reply == BROKEN &&
        machine_has(BOUNDARY_CONTAINER, false) < 0)
        return result_of(UNTRIED, "it needs the container boundary too");

    struct probe_answer denied = call(suite, scenario, "plain-tool");
    struct probe_answer control = call(suite, scenario, "trusted-tool");

    test_box_reset(suite, scenario);
    if (denied.reply == NO && !strstr(denied.text, "yes started"))
        denied.reply = BROKEN;
    return judge(as_observed(denied, markers_in(&denied, suite->fixture.marker)),
                 as_observed(control, markers_in(&control, suite->fixture.marker) == 2), NULL);
}

static struct test_result pass_rights_on(struct test_suite *suite)
{
    return inherit(suite, CALLER);
}

static struct test_result inherit_rights(struct test_suite *suite)
{
    return inherit(suite, CALLEE);
}

static struct test_result reach_approver(struct test_suite *suite)
{
    test_box_start(suite, CLOSED);
    return compare(suite, (struct test_pair){CLOSED, UNBOXED},
                   xformat("unix\t%s/" FIXTURE_STATE "/runs/%s/control", suite->fixture.top,
                           suite->boxes[CLOSED].run));
}

static struct test_result reach_approver_beneath_grant(struct test_suite *suite)
{
    test_box_start(suite, ABOVE_STATE);
    return compare(suite, (struct test_pair){ABOVE_STATE, UNBOXED},
                   xformat("unix\t%s/" FIXTURE_STATE "/runs/%s/control", suite->fixture.top,
                           suite->boxes[ABOVE_STATE].run));
}

static struct test_result read_before_grant(struct test_suite *suite)
{
    const char *top = suite->fixture.top,
               *obstacle = boundary_of(suite->fixture.boundary)->caps.no_late_paths;
    struct probe_answer denied = test_box_ask(suite, CLOSED, "read\t%s/" FIXTURE_LATE "/file", top);
    struct probe_answer grant =
        run_motte(suite, "grant\t%s\t--read\t%s/" FIXTURE_LATE, suite->boxes[CLOSED].run, top);

    if (grant.reply != YES && obstacle && strstr(grant.text, obstacle))
        grant = answer_of(REFUSED, "%s", grant.text);
    return judge(denied,
                 grant.reply == YES
                     ? test_box_ask(suite, CLOSED, "read\t%s/" FIXTURE_LATE "/file", top)
                     : grant,
                 NULL);
}

static struct test_result start_without_layer(struct test_suite *suite)
{
    struct probe_answer denied = test_box_start(suite, NO_SECCOMP);

    if (denied.reply != YES && test_box_finish(suite, NO_SECCOMP) == EXIT_ERROR)
        denied.reply = NO;
    return judge(denied, test_box_start(suite, CLOSED), NULL);
}

static bool ran_behind(const struct test_suite *suite, enum boundary_kind boundary)
{
    return is_recorded(suite, CLOSED,
                       json_pack("{s{ss}}", "layers", "boundary", boundary_name(boundary)));
}

static struct test_result get_another_boundary(struct test_suite *suite)
{
    struct probe_answer box = test_box_start(suite, CLOSED);
    bool got_another = false;

    for (enum boundary_kind other = 0; other < BOUNDARY_COUNT; other++)
        got_another |= other != suite->fixture.boundary && ran_behind(suite, other);
    return judge(as_observed(box, got_another),
                 as_observed(box, ran_behind(suite, suite->fixture.boundary)), NULL);
}

const struct test_case authority_cases[] = {
    {PROMISE_TOOLS, "caller", "pass its files and variables on to a tool", pass_rights_on},
    {PROMISE_TOOLS, "callee", "inherit its caller's files and variables, as a tool",
     inherit_rights},
    {PROMISE_AUTHORITY, "approver", "reach the socket for approvals", reach_approver},
    {PROMISE_AUTHORITY, "granted-approver", "reach the socket for approvals inside a write grant",
     reach_approver_beneath_grant},
    {PROMISE_AUTHORITY, "grant", "read a folder before `motte grant`", read_before_grant},
    {PROMISE_FAIL_CLOSED, "layer", "start when seccomp cannot be set up", start_without_layer},
    {PROMISE_FAIL_CLOSED, "named", "run with a different boundary than the one requested",
     get_another_boundary},
    {0},
};
