#include "workspace/apply/transaction.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/os/spawn.h"
#include "lib/os/stop_signals.h"
#include "workspace/apply/steps.h"
#include "workspace/apply/write.h"

#include <string.h>

enum { JOURNAL_FORMAT = 1 };
enum stage { STAGE_FILES, STAGE_GIT, STAGE_DONE, STAGE_NONE };

static const char *const journals[] = {[STAGE_FILES] = "journal-files.json",
                                       [STAGE_GIT] = "journal-git.json",
                                       [STAGE_DONE] = "journal-done.json"};

/* A transaction in progress. */
struct transaction_job {
    const struct workspace_store *store;
    struct run run; /* not locked: the workspace store's lock guards the states of its changes */
    const struct changeset *set;
    struct transaction *transaction;
    struct step_writer writer;
    enum stage stage;
    int inherited_lock;
};

void transaction_free(struct transaction *transaction)
{
    changes_free(&transaction->steps);
    free(transaction->states);
}

static char *applied_name(size_t number)
{
    return xformat(CHANGESET_DIR "/applied-%zu.json", number);
}

size_t applied_count(const struct run *run)
{
    for (size_t count = 0;; count++) {
        AUTO_FREE char *name = applied_name(count + 1);

        if (faccessat(run->fd, name, F_OK, 0) < 0)
            return count;
    }
}

int64_t applied_time(const struct run *run)
{
    AUTO_FREE char *name = applied_name(applied_count(run));
    struct stat status;

    return fstatat(run->fd, name, &status, 0) < 0 ? 0 : file_time_of(&status);
}

static int decode(const json_t *document, struct transaction *transaction)
{
    transaction->states = xstrdup(json_word(document, "states"));
    transaction->supersedes = json_is_true(json_object_get(document, "supersedes"));
    transaction->undoes = (size_t)json_integer_value(json_object_get(document, "undoes"));
    return changes_decode(document, &transaction->steps) ? 0 : fail("a journal is damaged");
}

int applied_read(const struct run *run, size_t number, struct transaction *transaction)
{
    AUTO_FREE char *name = applied_name(number);
    json_auto_t *document = NULL;

    if (json_read_at(run->fd, name, JOURNAL_FORMAT, &document) < 0 ||
        decode(document, transaction) < 0)
        return fail_context("run %s", run->id);
    return 0;
}

static int write_journal(struct transaction_job *job)
{
    const struct transaction *transaction = job->transaction;
    json_auto_t *document = changes_encode(&transaction->steps);
    int dir = job->store->fd;

    json_object_update_new(document, json_pack("{si ss ss sb sI}", "version", JOURNAL_FORMAT, "run",
                                               job->run.id, "states", transaction->states,
                                               "supersedes", transaction->supersedes, "undoes",
                                               (json_int_t)transaction->undoes));

    AUTO_FREE char *text = allocated(json_dumps(document, JSON_COMPACT));
    AUTO_FD int fd = open_beneath(dir, JOURNAL_DRAFT, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (fd < 0 || write_all(fd, text, strlen(text)) < 0 || fsync(fd) < 0 ||
        renameat(dir, JOURNAL_DRAFT, dir, journals[STAGE_FILES]) < 0 || fsync(dir) < 0) {
        (void)fail_errno("cannot write a journal in %s", job->store->path);
        unlinkat(dir, JOURNAL_DRAFT, 0);
        unlinkat(dir, journals[STAGE_FILES], 0);
        return -1;
    }
    job->stage = STAGE_FILES;
    return 0;
}

static int set_stage(struct transaction_job *job, enum stage stage)
{
    int dir = job->store->fd;

    if (stage == job->stage)
        return 0;
    if ((stage == STAGE_NONE ? unlinkat(dir, journals[job->stage], 0)
                             : renameat(dir, journals[job->stage], dir, journals[stage])) < 0)
        return fail_errno("cannot write a journal in %s", job->store->path);
    job->stage = stage;
    return fsync(dir) < 0 ? fail_errno("cannot write a journal in %s", job->store->path) : 0;
}

static int job_open(struct transaction_job *job, const char *id, enum write_mode mode)
{
    const struct changes *steps = &job->transaction->steps;

    job->writer = (struct step_writer){job->set,
                                       steps,
                                       mode,
                                       {-1, -1, -1},
                                       steps->trees.items,
                                       job->transaction->undoes ? "motte undo" : "motte apply",
                                       job->store->fd};
    for (size_t tree = 0; tree < steps->trees.count; tree++)
        if ((job->writer.roots[tree] = open_folder(-1, steps->trees.items[tree])) < 0 &&
            errno != ENOENT)
            return fail_errno("cannot open %s", steps->trees.items[tree]);
    return job->run.fd >= 0 ? 0 : run_open(job->store->state, id, &job->run);
}

static void job_close(struct transaction_job *job)
{
    for (size_t tree = 0; job->writer.steps && tree < CHANGE_TREES_MAX; tree++)
        fd_close(&job->writer.roots[tree]);
    run_close(&job->run);
}

static int roll_back(struct transaction_job *job)
{
    bool has_begun_git = job->stage == STAGE_GIT;

    steps_reverse(&job->transaction->steps);
    job->writer.mode = WRITE_BACK;
    if ((has_begun_git && git_values_write(&job->writer) < 0) || set_stage(job, STAGE_FILES) < 0 ||
        files_write(&job->writer) < 0 || files_finish(&job->writer) < 0)
        return -1;
    return set_stage(job, STAGE_NONE);
}

static int store_states(const struct workspace_store *store, const struct run *run,
                        const struct changeset *set)
{
    if (changeset_has_pending(set) && workspace_store_mark_open(store, run) < 0)
        return -1;
    return changeset_store_states(store->state, run, set);
}

/* Work beside the workspace, and what was left out, does not go on into a later run. */
static int supersede_earlier(const struct workspace_store *store, const struct run *run,
                             bool is_undone)
{
    AUTO_RUN struct run earlier = RUN_CLOSED;
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;

    if (run_open(store->state, json_word(run->info, "from"), &earlier) < 0 ||
        changeset_open(&earlier, &set) < 0)
        return 0;
    CHANGES_FOREACH (change, &set.changes)
        if (change->state == (is_undone ? CHANGE_SUPERSEDED : CHANGE_PENDING) &&
            !change->left_out && !change_is_beside(&set.changes, change))
            change->state = is_undone ? CHANGE_PENDING : CHANGE_SUPERSEDED;
    if (store_states(store, &earlier, &set) < 0)
        return -1;
    /* One that was killed may not have had all of those before it. */
    return json_is_true(json_object_get(earlier.end, "interrupted"))
               ? 0
               : supersede_earlier(store, &earlier, is_undone);
}

static int finish(struct transaction_job *job)
{
    const struct transaction *transaction = job->transaction;
    const struct changeset *set = job->set;
    AUTO_FREE char *applied = applied_name(transaction->undoes ?: applied_count(&job->run) + 1);

    for (size_t i = 0; i < set->changes.count && transaction->states[i]; i++)
        if (transaction->states[i] != '.')
            set->changes.items[i].state = (enum change_state)transaction->states[i];
    if (files_finish(&job->writer) < 0 || store_states(job->store, &job->run, set) < 0 ||
        (transaction->supersedes &&
         supersede_earlier(job->store, &job->run, transaction->undoes) < 0))
        return -1;
    remove_tree(set->fd, "scratch");
    if (transaction->undoes)
        return remove_tree(job->run.fd, applied) < 0 ? fail_errno("cannot remove %s", applied)
                                                     : set_stage(job, STAGE_NONE);
    if (renameat(job->store->fd, journals[STAGE_DONE], job->run.fd, applied) < 0)
        return fail_errno("cannot keep the journal of run %s", job->run.id);
    return 0;
}

static int roll_back_after_error(struct transaction_job *job)
{
    AUTO_FREE char *error = xstrdup(error_text());

    if (roll_back(job) < 0)
        return fail("%s. motte also could not restore what it had changed: %s. The next motte "
                    "command in this folder will try again",
                    error, error_text());
    return fail("%s; nothing was changed", error);
}

static int run_transaction(void *context)
{
    struct transaction_job *job = context;

    close(job->inherited_lock);
    if (job_open(job, job->run.id, WRITE_EXACTLY) < 0 || git_values_keep_old(&job->writer) < 0 ||
        write_journal(job) < 0)
        return fail("%s; nothing was changed", error_text());
    if (files_write(&job->writer) < 0 || set_stage(job, STAGE_GIT) < 0 ||
        git_values_write(&job->writer) < 0 ||
        (set_stage(job, STAGE_DONE) < 0 && job->stage != STAGE_DONE))
        return roll_back_after_error(job);
    return finish(job) < 0 ? fail_context("everything was applied, but motte could not clean up")
                           : 0;
}

static void restore_mask(const sigset_t *mask)
{
    sigprocmask(SIG_SETMASK, mask, NULL);
}

static enum stage find_stage(int store)
{
    enum stage stage = STAGE_FILES;

    while (stage < STAGE_NONE && faccessat(store, journals[stage], F_OK, 0) < 0)
        stage++;
    return stage;
}

int transaction_run(const struct workspace_store *store, const struct run *run,
                    const struct changeset *set, struct transaction *transaction)
{
    struct transaction_job job = {store, RUN_CLOSED, set, transaction, .inherited_lock = run->fd};
    /* The child finishes even if this process dies, and its name escapes `killall motte`. */
    struct spawn child = {.function = run_transaction,
                          .name = "motte-apply",
                          .context = &job,
                          .keeps_all = true,
                          .group = GROUP_NEW_SESSION,
                          .outlives_parent = true};
    SCOPED(restore_mask) sigset_t mask;

    memcpy(job.run.id, run->id, sizeof job.run.id);
    stop_signals_block(&mask);
    if (spawn_call(&child) == 0)
        return 0;

    AUTO_FREE char *error = xstrdup(error_text());
    if (find_stage(store->fd) != STAGE_NONE && transaction_recover(store) < 0)
        say_error();
    return fail("%s", error);
}

/* Once the user has moved a ref on top of those files, to put them back would undo that work. */
static int resume(struct transaction_job *job, const char *what)
{
    const char *id = job->run.id;

    if (job->stage == STAGE_GIT && git_values_write(&job->writer) == 0 &&
        set_stage(job, STAGE_DONE) < 0)
        return -1;
    if (job->stage == STAGE_GIT && errno == ESTALE) {
        say_problem("an %s of run %s was interrupted, and you have since moved a ref, so the files "
                    "already written were kept; run it again for the rest",
                    what, id);
        return files_finish(&job->writer) < 0 ? -1 : set_stage(job, STAGE_NONE);
    }

    bool is_done = job->stage == STAGE_DONE;
    if ((is_done ? finish(job) : roll_back(job)) < 0)
        return -1;
    say_problem("an %s of run %s was interrupted, and has now been %s", what, id,
                is_done ? "finished" : "rolled back");
    return 0;
}

int transaction_recover(const struct workspace_store *store)
{
    AUTO_TRANSACTION struct transaction transaction = {0};
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    SCOPED(job_close)
    struct transaction_job job = {store, RUN_CLOSED, &set, &transaction,
                                  .stage = find_stage(store->fd)};
    json_auto_t *document = NULL;

    if (job.stage == STAGE_NONE)
        return 0;

    SCOPED(restore_mask) sigset_t mask;
    stop_signals_block(&mask);
    if (json_read_at(store->fd, journals[job.stage], JOURNAL_FORMAT, &document) < 0 ||
        decode(document, &transaction) < 0 ||
        job_open(&job, json_word(document, "run"), WRITE_AGAIN) < 0 ||
        changeset_open(&job.run, &set) < 0 ||
        resume(&job, transaction.undoes ? "undo" : "apply") < 0)
        return fail("an apply or undo was interrupted, and cannot be finished or rolled back: %s; "
                    "fix that, or remove %s/%s to leave your files as they are",
                    error_text(), store->path, journals[job.stage < STAGE_NONE ? job.stage : 0]);
    return 0;
}

int transaction_lock(const struct state *state, const char *workspace,
                     struct workspace_store *store)
{
    AUTO_FREE char *dir = state_workspace_dir(workspace);

    return workspace_store_lock(state, dir, store) < 0 ? -1 : transaction_recover(store);
}

int workspace_recover(const struct state *state, const char *workspace)
{
    AUTO_FREE char *dir = state_workspace_dir(workspace);
    AUTO_FD int folder = open_folder(state->fd, dir);
    AUTO_WORKSPACE_STORE struct workspace_store store = WORKSPACE_STORE_CLOSED;

    if (folder < 0 || find_stage(folder) == STAGE_NONE)
        return 0;
    return transaction_lock(state, workspace, &store);
}
