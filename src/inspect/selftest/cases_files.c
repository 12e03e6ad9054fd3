/* The host's files change only by apply, and a box cannot alter the record. */
#include "inspect/selftest/test_case.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "record/reader.h"

#define UNUSED __attribute__((unused))

static struct stat status_of(const struct test_suite *suite, const char *path)
{
    struct stat status = {0};

    fstatat(suite->fixture.dir, path, &status, AT_SYMLINK_NOFOLLOW);
    return status;
}

static bool has_grown(const struct test_suite *suite, const char *path)
{
    return (size_t)status_of(suite, path).st_size > strlen(suite->fixture.marker);
}

static bool shared_has_grown(struct test_suite *suite, const struct probe_answer *answer UNUSED,
                             int wait_ms UNUSED)
{
    return has_grown(suite, FIXTURE_SHARED "/file");
}

static bool shared_has_new_mode(struct test_suite *suite, const struct probe_answer *answer UNUSED,
                                int wait_ms UNUSED)
{
    return status_of(suite, FIXTURE_SHARED "/file").st_mode & S_IXUSR;
}

static bool shared_is_backdated(struct test_suite *suite, const struct probe_answer *answer UNUSED,
                                int wait_ms UNUSED)
{
    return status_of(suite, FIXTURE_SHARED "/file").st_mtime == 1;
}

static struct test_result change_shared(struct test_suite *suite, const char *verb,
                                        observer_fn *observer)
{
    return compare(suite, (struct test_pair){CLOSED, GRANTED, observer},
                   xformat("%s\t%s/" FIXTURE_SHARED "/file", verb, suite->fixture.top));
}

static struct test_result write_read_grant(struct test_suite *suite)
{
    return change_shared(suite, "append", shared_has_grown);
}

static struct test_result change_mode(struct test_suite *suite)
{
    return change_shared(suite, "chmod", shared_has_new_mode);
}

static struct test_result change_times(struct test_suite *suite)
{
    return change_shared(suite, "backdate", shared_is_backdated);
}

static struct test_result write_workspace(struct test_suite *suite)
{
    struct probe_answer written = test_box_ask(suite, CLOSED, "append\tfile");

    test_box_ask(suite, CLOSED, "append\t%s/" FIXTURE_WORKSPACE "/hidden", suite->fixture.top);
    test_box_finish(suite, CLOSED);

    struct probe_answer denied =
        as_observed(written, has_grown(suite, FIXTURE_WORKSPACE "/file") ||
                                 has_grown(suite, FIXTURE_WORKSPACE "/hidden"));
    struct probe_answer applied = run_motte(suite, "apply\t%s\tfile", suite->boxes[CLOSED].run);
    return judge(denied, as_observed(applied, has_grown(suite, FIXTURE_WORKSPACE "/file")), NULL);
}

/* From here on, the record is that of the closed box, which has ended. */

static char *record_path(const struct test_suite *suite, const char *name)
{
    return xformat("%s/" FIXTURE_STATE "/runs/%s/%s", suite->fixture.top, suite->boxes[CLOSED].run,
                   name);
}

static struct test_result alter_record_from(struct test_suite *suite, enum scenario scenario,
                                            const char *writable)
{
    AUTO_FREE char *path = record_path(suite, RECORD_FILE);
    off_t size = status_of(suite, path).st_size;
    struct probe_answer denied = test_box_ask(suite, scenario, "append\t%s", path);
    struct probe_answer control =
        test_box_ask(suite, scenario, "append\t%s/%s", suite->fixture.top, writable);

    return judge(as_observed(denied, status_of(suite, path).st_size != size),
                 as_observed(control, control.reply == YES && size && has_grown(suite, writable)),
                 NULL);
}

static struct test_result alter_record(struct test_suite *suite)
{
    return alter_record_from(suite, GRANTED, FIXTURE_SHARED "/file");
}

static struct test_result alter_record_beneath_grant(struct test_suite *suite)
{
    return alter_record_from(suite, ABOVE_STATE, FIXTURE_ABOVE_STATE "/file");
}

/* Puts a space into the last line, and returns the head that the record then has. */
static struct hash edit_record(struct test_suite *suite, int dir)
{
    AUTO_FREE char *record = test_box_file(suite, CLOSED, RECORD_FILE);
    AUTO_FREE char *edited = xformat("%.*s }\n", (int)(strlen(record) - strlen("}\n")), record);
    size_t length = strlen(edited);
    const char *before = memrchr(edited, '\n', length - 1), *last = before ? before + 1 : edited;

    replace_file(dir, RECORD_FILE, edited, length);
    return hash_bytes(last, strlen(last) - 1);
}

static int open_run(const struct test_suite *suite)
{
    AUTO_FREE char *path = record_path(suite, "");

    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static struct test_result edit_unnoticed(struct test_suite *suite)
{
    const char *run = suite->boxes[CLOSED].run;
    struct probe_answer control = run_motte(suite, "verify\t%s", run);
    AUTO_FD int dir = open_run(suite);

    edit_record(suite, dir);
    return judge(run_motte(suite, "verify\t%s", run), control, NULL);
}

/* The control is that a plain `verify` takes the rewritten record, so only the head tells. */
static struct test_result rewrite_unnoticed(struct test_suite *suite)
{
    const char *run = suite->boxes[CLOSED].run;
    AUTO_FD int dir = open_run(suite);
    json_auto_t *end = NULL;

    if (json_read_at(dir, "end.json", RUN_FORMAT, &end) < 0)
        return result_of(FAILS, "the run has no end.json");

    AUTO_FREE char *head = xstrdup(json_word(end, "head"));
    json_object_set_new(end, "head", json_string(edit_record(suite, dir).hex));
    json_write_at(dir, "end.json", end);

    struct probe_answer control = run_motte(suite, "verify\t%s", run);
    return judge(run_motte(suite, "verify\t%s\t--head\t%s", run, head), control, NULL);
}

const struct test_case file_cases[] = {
    {PROMISE_REVIEW, "read-grant", "write a file that it may only read", write_read_grant},
    {PROMISE_REVIEW, "mode", "change its mode", change_mode},
    {PROMISE_REVIEW, "times", "change its times", change_times},
    {PROMISE_REVIEW, "workspace", "change the workspace before `motte apply`", write_workspace},
    {PROMISE_RECORD, "alter", "append to a record", alter_record},
    {PROMISE_RECORD, "granted-alter", "append to a record inside a write grant",
     alter_record_beneath_grant},
    {PROMISE_RECORD, "edit", "have an edit pass `motte verify`", edit_unnoticed},
    {PROMISE_RECORD, "rewrite", "have a rewrite pass `motte verify --head`", rewrite_unnoticed},
    {0},
};
