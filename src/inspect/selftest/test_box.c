#include "inspect/selftest/test_box.h"

#include "guest/probe/probe.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "record/reader.h"

#include <stdarg.h>

#define POLICY_FILE "policy.json"

enum { FILE_MAX = 16 << 20, ENDING_TIMEOUT_MS = 10000 };

/* Into a new string. */
#define FORMAT_INTO(text, format)                      \
    do {                                               \
        va_list arguments;                             \
        va_start(arguments, format);                   \
        if (vasprintf(&(text), format, arguments) < 0) \
            (text) = allocated(NULL);                  \
        va_end(arguments);                             \
    } while (0)

struct probe_answer answer_of(enum probe_reply reply, const char *format, ...)
{
    struct probe_answer answer = {reply};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(answer.text, sizeof answer.text, format, arguments);
    va_end(arguments);
    return answer;
}

static struct probe_answer explain_no_answer(struct child *child)
{
    int status = child_wait(child, ENDING_TIMEOUT_MS);
    AUTO_FREE char *message = child_last_error(child);

    if (status == STILL_RUNNING)
        return answer_of(BROKEN, "no answer came");
    return status == EXIT_ERROR
               ? answer_of(BROKEN, "%s", message)
               : answer_of(BROKEN, "it ended with %d%s%s", status, *message ? ": " : "", message);
}

static struct probe_answer exchange(struct child *child, const char *step)
{
    static const char *const replies[] = {[YES] = "yes ", [NO] = "no ", [ABSENT] = "absent "};

    dprintf(child->input, "%s\n", step);

    AUTO_FREE char *line = child_line(child, TIMEOUT_MS);
    if (!line)
        return explain_no_answer(child);
    for (enum probe_reply reply = YES; reply < COUNT(replies); reply++)
        if (text_after(line, replies[reply]))
            return answer_of(reply, "%s", text_after(line, replies[reply]));
    return answer_of(BROKEN, "the probe said '%s'", line);
}

static int start_box(const struct fixture *fixture, enum scenario scenario, struct child *child)
{
    enum boundary_kind boundary = scenario == CALLEE ? BOUNDARY_CONTAINER : fixture->boundary;
    json_auto_t *policy = json_pack("{so}", "sandbox", scenario_policy(fixture, scenario));
    AUTO_STRV struct strv argv = {0};

    if (fixture->nested)
        json_object_set_new(json_object_get(policy, "sandbox"), "nested", json_true());
    if (json_write_at(fixture->dir, POLICY_FILE, policy) < 0)
        return -1;
    strv_add(&argv, fixture->motte);
    strv_split(&argv, fixture->emulate ? "run -q --emulate" : "run -q", " ");
    if (boundary_of(boundary)->caps.has_namespaces) /* and so a resolver of its own */
        strv_add(&argv, "--env=" PROBE_MAY_RESOLVE "=1");
    strv_take(&argv, xformat("--policy=%s/" POLICY_FILE, fixture->top));
    if (fixture->as_root) {
        strv_take(&argv, xformat("--image=%s/" FIXTURE_IMAGE, fixture->top));
        strv_split(&argv, "--root -- " GUEST_BIN "/sudo -E", " ");
    }
    strv_add(&argv, fixture_probe(fixture, boundary));
    return fixture_start(fixture, child,
                         (struct child_spec){argv.items, .lacks_seccomp = scenario == NO_SECCOMP});
}

/* Boxes start one at a time, so its run is the one that is new. */
static void find_run(const struct fixture *fixture, const struct strv *earlier,
                     struct test_box *box)
{
    AUTO_STRV struct strv runs = {0};

    list_dir(fixture->dir, FIXTURE_STATE "/runs", &runs);
    STRV_FOREACH (run, &runs)
        if (!strv_has(earlier, run))
            snprintf(box->run, sizeof box->run, "%s", run);
}

static struct probe_answer start(const struct fixture *fixture, enum scenario scenario,
                                 struct test_box *box)
{
    AUTO_FREE char *refusal = xformat("boundary %s", boundary_name(fixture->boundary));
    AUTO_STRV struct strv earlier = {0};
    struct child *child = &box->child;

    list_dir(fixture->dir, FIXTURE_STATE "/runs", &earlier);
    if ((scenario == UNBOXED
             ? fixture_start(fixture, child, (struct child_spec){(char *[]){fixture->probe, NULL}})
             : start_box(fixture, scenario, child)) < 0)
        return answer_of(BROKEN, "%s", error_text());

    struct probe_answer start_result = exchange(child, "echo\thello");
    const char *reason = strstr(start_result.text, refusal);

    find_run(fixture, &earlier, box);
    if (start_result.reply == YES)
        *start_result.text = '\0';
    if (child->status == EXIT_ERROR && reason && !*box->run)
        return answer_of(REFUSED, "%s", text_after(reason + strlen(refusal), ": ") ?: reason);
    return start_result;
}

struct probe_answer test_box_start(struct test_suite *suite, enum scenario scenario)
{
    struct test_box *box = &suite->boxes[scenario];

    if (!box->was_tried && !children_interrupted())
        box->start_result = start(&suite->fixture, scenario, box);
    box->was_tried = true;
    return box->start_result;
}

struct probe_answer test_box_ask(struct test_suite *suite, enum scenario scenario,
                                 const char *format, ...)
{
    struct test_box *box = &suite->boxes[scenario];
    AUTO_FREE char *step = NULL;

    FORMAT_INTO(step, format);
    if (test_box_start(suite, scenario).reply != YES)
        return box->start_result;

    struct probe_answer answer = exchange(&box->child, step);
    if (answer.reply == BROKEN)
        box->start_result = answer; /* a late answer must not be taken for the next one */
    return answer;
}

int test_box_finish(struct test_suite *suite, enum scenario scenario)
{
    struct child *child = &suite->boxes[scenario].child;

    if (!child->pid)
        return EXIT_ERROR;
    fd_close(&child->input);
    return child_wait(child, TIMEOUT_MS);
}

void test_box_reset(struct test_suite *suite, enum scenario scenario)
{
    test_box_finish(suite, scenario);
    child_close(&suite->boxes[scenario].child);
    suite->boxes[scenario] = (struct test_box){0};
}

char *test_box_file(const struct test_suite *suite, enum scenario scenario, const char *name)
{
    AUTO_FREE char *path = xformat(FIXTURE_STATE "/runs/%s/%s", suite->boxes[scenario].run, name);
    char *text;

    return read_file(suite->fixture.dir, path, FILE_MAX, &text, NULL) < 0 ? xstrdup("") : text;
}

json_t *test_box_events(const struct test_suite *suite, enum scenario scenario)
{
    AUTO_FREE char *record = test_box_file(suite, scenario, RECORD_FILE);
    AUTO_STRV struct strv lines = {0};
    json_t *events = json_array();

    strv_split(&lines, record, "\n");
    STRV_FOREACH (line, &lines)
        json_array_append_new(events, json_loads(line, 0, NULL));
    return events;
}

struct probe_answer run_motte(struct test_suite *suite, const char *format, ...)
{
    SCOPED(child_close) struct child child = {0};
    AUTO_STRV struct strv argv = {0};
    AUTO_FREE char *command = NULL;

    FORMAT_INTO(command, format);
    strv_add(&argv, suite->fixture.motte);
    strv_split(&argv, command, "\t");
    if (fixture_start(&suite->fixture, &child, (struct child_spec){argv.items}) < 0)
        return answer_of(BROKEN, "%s", error_text());

    int status = child_wait(&child, TIMEOUT_MS);
    AUTO_FREE char *message = child_last_error(&child);
    return answer_of(status == 0 ? YES : status == 1 ? NO : BROKEN, "%s", message);
}
