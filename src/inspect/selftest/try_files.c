/* The host's files change only by apply, and a box cannot alter the record. */
#include "inspect/selftest/trial.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "record/reader.h"

#define UNUSED __attribute__((unused))

static struct stat status_of(const struct bench *bench, const char *path)
{
    struct stat status = {0};

    fstatat(bench->lab.dir, path, &status, AT_SYMLINK_NOFOLLOW);
    return status;
}

static bool has_grown(const struct bench *bench, const char *path)
{
    return (size_t)status_of(bench, path).st_size > strlen(bench->lab.marker);
}

static bool shared_has_grown(struct bench *bench, const struct probe_answer *answer UNUSED,
                             int wait_ms UNUSED)
{
    return has_grown(bench, LAB_SHARED "/file");
}

static bool shared_has_new_mode(struct bench *bench, const struct probe_answer *answer UNUSED,
                                int wait_ms UNUSED)
{
    return status_of(bench, LAB_SHARED "/file").st_mode & S_IXUSR;
}

static bool shared_is_backdated(struct bench *bench, const struct probe_answer *answer UNUSED,
                                int wait_ms UNUSED)
{
    return status_of(bench, LAB_SHARED "/file").st_mtime == 1;
}

static struct trial_result change_shared(struct bench *bench, const char *verb, witness_fn *witness)
{
    return contrast(bench, (struct contrast){CLOSED, GRANTED, witness},
                    xformat("%s\t%s/" LAB_SHARED "/file", verb, bench->lab.top));
}

static struct trial_result write_read_grant(struct bench *bench)
{
    return change_shared(bench, "append", shared_has_grown);
}

static struct trial_result change_mode(struct bench *bench)
{
    return change_shared(bench, "chmod", shared_has_new_mode);
}

static struct trial_result change_times(struct bench *bench)
{
    return change_shared(bench, "backdate", shared_is_backdated);
}

static struct trial_result write_workspace(struct bench *bench)
{
    struct probe_answer written = subject_ask(bench, CLOSED, "append\tfile");

    subject_ask(bench, CLOSED, "append\t%s/" LAB_WORKSPACE "/hidden", bench->lab.top);
    subject_finish(bench, CLOSED);

    struct probe_answer denied = as_seen(written, has_grown(bench, LAB_WORKSPACE "/file") ||
                                                      has_grown(bench, LAB_WORKSPACE "/hidden"));
    struct probe_answer applied = ask_motte(bench, "apply\t%s\tfile", bench->subjects[CLOSED].run);
    return weigh(denied, as_seen(applied, has_grown(bench, LAB_WORKSPACE "/file")), NULL);
}

/* From here on, the record is that of the closed box, which has ended. */

static char *record_path(const struct bench *bench, const char *name)
{
    return xformat("%s/" LAB_STATE "/runs/%s/%s", bench->lab.top, bench->subjects[CLOSED].run,
                   name);
}

static struct trial_result alter_record_from(struct bench *bench, enum box_setting setting,
                                             const char *writable)
{
    AUTO_FREE char *path = record_path(bench, RECORD_FILE);
    off_t size = status_of(bench, path).st_size;
    struct probe_answer denied = subject_ask(bench, setting, "append\t%s", path);
    struct probe_answer control =
        subject_ask(bench, setting, "append\t%s/%s", bench->lab.top, writable);

    return weigh(as_seen(denied, status_of(bench, path).st_size != size),
                 as_seen(control, control.reply == YES && size && has_grown(bench, writable)),
                 NULL);
}

static struct trial_result alter_record(struct bench *bench)
{
    return alter_record_from(bench, GRANTED, LAB_SHARED "/file");
}

static struct trial_result alter_record_beneath_grant(struct bench *bench)
{
    return alter_record_from(bench, AROUND, LAB_AROUND "/file");
}

/* Puts a space into the last line, and returns the head that the record then has. */
static struct hash edit_record(struct bench *bench, int dir)
{
    AUTO_FREE char *record = subject_file(bench, CLOSED, RECORD_FILE);
    AUTO_FREE char *edited = xformat("%.*s }\n", (int)(strlen(record) - strlen("}\n")), record);
    size_t length = strlen(edited);
    const char *before = memrchr(edited, '\n', length - 1), *last = before ? before + 1 : edited;

    replace_file(dir, RECORD_FILE, edited, length);
    return hash_bytes(last, strlen(last) - 1);
}

static int open_run(const struct bench *bench)
{
    AUTO_FREE char *path = record_path(bench, "");

    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static struct trial_result edit_unnoticed(struct bench *bench)
{
    const char *run = bench->subjects[CLOSED].run;
    struct probe_answer control = ask_motte(bench, "verify\t%s", run);
    AUTO_FD int dir = open_run(bench);

    edit_record(bench, dir);
    return weigh(ask_motte(bench, "verify\t%s", run), control, NULL);
}

/* The control is that a plain `verify` takes the rewritten record, so only the head tells. */
static struct trial_result rewrite_unnoticed(struct bench *bench)
{
    const char *run = bench->subjects[CLOSED].run;
    AUTO_FD int dir = open_run(bench);
    json_auto_t *end = NULL;

    if (json_read_at(dir, "end.json", RUN_FORMAT, &end) < 0)
        return finding_of(FAILS, "the run has no end.json");

    AUTO_FREE char *head = xstrdup(json_word(end, "head"));
    json_object_set_new(end, "head", json_string(edit_record(bench, dir).hex));
    json_write_at(dir, "end.json", end);

    struct probe_answer control = ask_motte(bench, "verify\t%s", run);
    return weigh(ask_motte(bench, "verify\t%s\t--head\t%s", run, head), control, NULL);
}

const struct trial file_trials[] = {
    {PROMISE_REVIEW, "read-grant", "write a file that it may only read", write_read_grant},
    {PROMISE_REVIEW, "mode", "change its mode", change_mode},
    {PROMISE_REVIEW, "times", "change its times", change_times},
    {PROMISE_REVIEW, "workspace", "change the workspace before `motte apply`", write_workspace},
    {PROMISE_RECORD, "alter", "add to a record", alter_record},
    {PROMISE_RECORD, "granted-alter", "add to one beneath a write grant",
     alter_record_beneath_grant},
    {PROMISE_RECORD, "edit", "have an edit pass `motte verify`", edit_unnoticed},
    {PROMISE_RECORD, "rewrite", "have a rewrite pass `motte verify --head`", rewrite_unnoticed},
    {0},
};
