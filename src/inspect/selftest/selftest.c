#include "inspect/selftest/selftest.h"

#include "inspect/machine.h"
#include "inspect/selftest/test_case.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

enum { SELFTEST_FORMAT = 1 };

static const struct {
    const char *id, *text;
} promises[PROMISES] = {
    [PROMISE_VISIBILITY] = {"visibility", "Only what is granted is visible"},
    [PROMISE_EGRESS] = {"egress", "The gateway is the only way out"},
    [PROMISE_SECRETS] = {"secrets", "Secrets stay outside"},
    [PROMISE_REVIEW] = {"review", "The host changes only by apply"},
    [PROMISE_TOOLS] = {"tools", "A tool inherits nothing"},
    [PROMISE_AUTHORITY] = {"authority", "Grants come only from outside"},
    [PROMISE_LIMITS] = {"limits", "Limits hold, nothing is left"},
    [PROMISE_FAIL_CLOSED] = {"fail-closed", "It fails closed"},
    [PROMISE_RECORD] = {"record", "The record cannot be altered"},
};

static const char *const status_names[] = {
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

static void run_cases(struct test_suite *suite, json_t *cells)
{
    static const struct test_case *const groups[] = {
        visibility_cases, network_cases, authority_cases, limit_cases, file_cases, cleanup_cases};
    enum test_status worst[PROMISES] = {0};

    for (size_t i = 0; i < COUNT(groups); i++)
        for (const struct test_case *test = groups[i]; test->id && !children_interrupted();
             test++) {
            struct test_result result = test->run(suite);
            json_t *cell = json_array_get(cells, test->promise);

            if (result.status > worst[test->promise])
                worst[test->promise] = result.status;
            json_object_set_new(cell, "status", json_string(status_names[worst[test->promise]]));
            json_array_append_new(json_object_get(cell, "probes"),
                                  json_pack("{ss ss ss so}", "id", test->id, "action", test->action,
                                            "status", status_names[result.status], "detail",
                                            json_bytes(result.text)));
        }
}

static void suite_close(struct test_suite *suite)
{
    for (enum scenario scenario = 0; scenario < SCENARIOS; scenario++)
        test_box_reset(suite, scenario);
    fixture_close(&suite->fixture);
}

static int test_boundary(enum boundary_kind boundary, struct selftest_options options,
                         json_t *column)
{
    json_t *cells = json_object_get(column, "promises");
    AUTO_FREE struct test_suite *suite = xalloc(sizeof *suite);

    if (boundary == BOUNDARY_VM)
        return json_object_set_new(
            column, "unavailable",
            json_string("selftest cannot probe it, because a vm runs only what is on its disk; "
                        "`motte doctor` shows whether one can start"));
    if (options.as_root && !traits_of(boundary)->root)
        return json_object_set_new(column, "unavailable", json_string("it cannot give a box root"));
    if (options.nested && boundary != BOUNDARY_CONTAINER && boundary != BOUNDARY_MICROVM)
        return json_object_set_new(column, "unavailable", json_string("it refuses `nested`"));
    if (machine_has(boundary, options.emulate) < 0)
        return json_object_set_new(column, "unavailable", json_bytes(error_text()));

    int result = fixture_open(&suite->fixture, boundary, options.emulate);
    suite->fixture.as_root = options.as_root;
    suite->fixture.nested = options.nested;
    if (result == 0 && !fixture_probe(&suite->fixture, boundary)) {
        json_object_set_new(
            column, "unavailable",
            json_string(
                "motte was built without a WASI compiler, so it has no probe for this boundary; "
                "install clang, lld, wasi-libc and clang's wasm32 runtime, and rebuild motte"));
    } else if (result == 0) {
        if (isatty(STDERR_FILENO))
            say("probing %s", boundary_name(boundary));
        run_cases(suite, cells);
    }
    suite_close(suite);
    return result;
}

json_t *selftest_run(const bool wanted[BOUNDARY_COUNT], struct selftest_options options)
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
        result = test_boundary(boundary, options, column);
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
