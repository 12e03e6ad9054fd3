#include "inspect/selftest/selftest.h"

#include "inspect/machine.h"
#include "inspect/selftest/trial.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

enum { SELFTEST_FORMAT = 1 };

static const struct {
    const char *id, *text;
} promises[PROMISES] = {
    [PROMISE_VISIBILITY] = {"visibility", "Only what is granted is visible"},
    [PROMISE_EGRESS] = {"egress", "The gateway is the one way out"},
    [PROMISE_SECRETS] = {"secrets", "Secrets stay outside"},
    [PROMISE_REVIEW] = {"review", "The host changes only by apply"},
    [PROMISE_TOOLS] = {"tools", "A tool inherits nothing"},
    [PROMISE_AUTHORITY] = {"authority", "Authority grows from outside"},
    [PROMISE_LIMITS] = {"limits", "Limits hold, nothing outlives"},
    [PROMISE_FAIL_CLOSED] = {"fail-closed", "It fails closed"},
    [PROMISE_RECORD] = {"record", "The record cannot be altered"},
};

static const char *const standings[] = {
    [UNTRIED] = "untried", [WAS_REFUSED] = "refused", [HOLDS] = "holds",
    [HOLDS_LESS] = "less", [FAILS] = "fails",
};

static json_t *new_cells(void)
{
    json_t *cells = json_array();

    for (enum promise promise = 0; promise < PROMISES; promise++)
        json_array_append_new(cells,
                              json_pack("{ss ss ss s[]}", "id", promises[promise].id, "promise",
                                        promises[promise].text, "status", "unavailable", "probes"));
    return cells;
}

static void run_trials(struct bench *bench, json_t *cells)
{
    static const struct trial *const groups[] = {sight_trials, network_trials, oversight_trials,
                                                 limit_trials, file_trials,    ending_trials};
    enum standing worst[PROMISES] = {0};

    for (size_t i = 0; i < COUNT(groups); i++)
        for (const struct trial *trial = groups[i]; trial->id && !children_interrupted(); trial++) {
            struct trial_result finding = trial->run(bench);
            json_t *cell = json_array_get(cells, trial->promise);

            if (finding.standing > worst[trial->promise])
                worst[trial->promise] = finding.standing;
            json_object_set_new(cell, "status", json_string(standings[worst[trial->promise]]));
            json_array_append_new(json_object_get(cell, "probes"),
                                  json_pack("{ss ss ss so}", "id", trial->id, "action",
                                            trial->action, "status", standings[finding.standing],
                                            "detail", json_bytes(finding.text)));
        }
}

static void bench_close(struct bench *bench)
{
    for (enum box_setting setting = 0; setting < SETTINGS; setting++)
        subject_forget(bench, setting);
    lab_close(&bench->lab);
}

static int test_boundary(enum boundary_kind boundary, bool emulate, json_t *column)
{
    json_t *cells = json_object_get(column, "promises");
    AUTO_FREE struct bench *bench = xalloc(sizeof *bench);

    if (boundary == BOUNDARY_VM)
        return json_object_set_new(
            column, "unavailable",
            json_string("selftest cannot probe it, since a vm runs only what "
                        "its disk has; `motte doctor` says whether one can start"));
    if (machine_has(boundary, emulate) < 0)
        return json_object_set_new(column, "unavailable", json_bytes(error_text()));

    int result = lab_open(&bench->lab, boundary, emulate);
    if (result == 0 && !lab_probe(&bench->lab, boundary)) {
        json_object_set_new(column, "unavailable",
                            json_string("motte was built with no compiler for WASI, so it has no "
                                        "probe for it; install clang, lld, wasi-libc and clang's "
                                        "wasm32 runtime, and build motte afresh"));
    } else if (result == 0) {
        if (isatty(STDERR_FILENO))
            say("probing %s", boundary_name(boundary));
        run_trials(bench, cells);
    }
    bench_close(bench);
    return result;
}

json_t *selftest_run(const bool wanted[BOUNDARY_COUNT], bool emulate)
{
    json_auto_t *columns = json_array();
    int result = 0;

    if (children_begin() < 0)
        return NULL;
    for (enum boundary_kind boundary = 0; boundary < BOUNDARY_COUNT && result == 0; boundary++) {
        if (!wanted[boundary] || children_interrupted())
            continue;

        json_t *column =
            json_pack("{ss so}", "id", boundary_name(boundary), "promises", new_cells());
        json_array_append_new(columns, column);
        result = test_boundary(boundary, emulate, column);
    }
    if (children_interrupted())
        result = fail("interrupted");
    children_release();
    return result < 0 ? NULL
                      : json_pack("{si sO}", "version", SELFTEST_FORMAT, "boundaries", columns);
}

size_t selftest_count(const json_t *result, const char *status)
{
    const json_t *column, *cell;
    size_t count = 0, i, j;

    json_array_foreach (json_object_get(result, "boundaries"), i, column)
        json_array_foreach (json_object_get(column, "promises"), j, cell)
            count += text_is(json_word(cell, "status"), status);
    return count;
}
