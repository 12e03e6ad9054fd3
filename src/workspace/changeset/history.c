/* What the new commits of a repository hold. They are read from the store, so they were checked. */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/repository.h"
#include "workspace/git/objects.h"
#include "workspace/git/refs.h"

#include <ctype.h>

struct reading {
    struct repository *repository;
    json_t *history;
    json_t *reasons;      /* by the id of a tip: why it is sensitive */
    struct strv patterns; /* of the sensitive paths, as lines of gitattributes */
};

static void add_row(const struct reading *job, const char *list, json_t *row)
{
    json_array_append_new(json_object_get(job->history, list), row);
}

/* A commit may be checked out anywhere, so its paths are judged in each work tree that is known. */
static const char *reason_for(const struct repository *repository, const char *path, bool is_link)
{
    const struct capture *capture = repository->capture;
    const char *reason = sensitive_reason(path, is_link);

    for (size_t i = 0; !reason && i < repository->count; i++) {
        const struct checkout *checkout =
            changes_checkout(capture->changes, repository->members[i].number);
        AUTO_FREE char *whole = checkout->work ? path_join(checkout->work, path) : NULL;

        if (whole)
            reason = plan_reason_to_track(capture->plan, checkout->work_tree, whole, is_link);
    }
    return reason;
}

/* One NUL must not be enough to keep a hook from being read. */
static char *as_text_pattern(const char *path)
{
    char *pattern = xformat("/%s diff\n", path);

    for (size_t i = 1; i <= strlen(path); i++)
        if (pattern[i] != '/' && !isalnum((unsigned char)pattern[i]))
            pattern[i] = '?';
    return pattern;
}

static void judge_path(struct reading *job, const char *commit, const char *tip, const char *modes,
                       const char *path)
{
    bool is_link = text_after(modes, ":120000") || strstr(modes, " 120000 ");
    const char *reason = reason_for(job->repository, path, is_link);
    AUTO_FREE char *why = reason ? xformat("a commit touches %s", path) : NULL;

    if (!reason)
        return;
    add_row(job, "sensitive", json_pack("[sos]", commit, json_bytes(path), reason));
    strv_take(&job->patterns, as_text_pattern(path));
    if (!json_object_get(job->reasons, tip))
        json_object_set_new(job->reasons, tip, json_bytes(why));
}

/* Each commit is a record "ID TIP PARENTS\tSUBJECT", and then two for each path that it changes. */
static int read_commits(struct reading *job)
{
    struct repository *repository = job->repository;
    AUTO_STRV struct strv range = {0}, records = {0};
    struct git_call call = {WORDS("log", "--topo-order", "--reverse", "--source", "--root", "--raw",
                                  "-z", "--no-renames", "--diff-merges=first-parent",
                                  "--format=%H %S %P%x09%s", "--ignore-missing", "--stdin"),
                            .output = &records, .ends_in_nul = true};
    const char *commit = "", *tip = "";

    git_range(&repository->wanted, &repository->known, &range);

    AUTO_FREE char *lines = strv_join(&range, "\n");
    AUTO_FD int input = call.input_fd = memory_file(lines, strlen(lines));
    if (repository->wanted.count && git_run(&repository->store.git, &call) < 0)
        return -1;
    for (size_t i = 0; i < records.count; i++) {
        char *record = records.items[i] + (*records.items[i] == '\n');

        if (*record == ':' && ++i < records.count) {
            judge_path(job, commit, tip, record, records.items[i]);
            continue;
        }

        char *ids = strsep(&record, "\t");
        commit = strsep(&ids, " ");
        tip = strsep(&ids, " ") ?: "";
        json_object_set_new(repository->first_parents, commit,
                            json_string(strsep(&ids, " ") ?: ""));
        add_row(job, "commits", json_pack("[so]", commit, json_bytes(record ?: "")));
    }
    return 0;
}

static int write_attributes(const struct reading *job)
{
    AUTO_FREE char *text = strv_join(&job->patterns, "");
    AUTO_FD int store = open_folder(-1, job->repository->store.folder);
    AUTO_FD int info = make_beneath(store, "info", S_IRWXU);

    if (info < 0 || replace_file(info, "attributes", text, strlen(text)) < 0)
        return fail_errno("cannot write in %s", job->repository->store.folder);
    return 0;
}

static void set_reason(struct change *change, const json_t *reason)
{
    change->sensitive = change->sensitive ?: json_to_bytes(reason);
}

/* `answers` are what its new value is, and the commit that this leads to. */
static int judge_ref(struct reading *job, struct change *change, const char *id, char **answers)
{
    const char *name = change_git_name(change);
    json_auto_t *unseen = json_string("it names no commit");

    if (!strstr(answers[0], " commit") &&
        (change->git == GIT_HEAD || text_after(name, "refs/heads/")))
        return fail("%s names no commit", name);
    if (strstr(answers[0], " tag"))
        add_row(job, "tags", json_string(id));
    set_reason(change, *answers[1] ? json_object_get(job->reasons, id) : unseen);
    json_object_del(job->reasons, id);
    return 0;
}

static char *new_id(const struct content *content, const struct change *change)
{
    AUTO_FREE char *value = change->git == GIT_REF || change->git == GIT_HEAD
                                ? content_value(content, &change->after)
                                : NULL;

    return value && git_is_id(value) && !change_is_void(change) ? take(&value) : NULL;
}

static int judge_refs(struct reading *job)
{
    const struct repository *repository = job->repository;
    const struct content *content = &repository->capture->set->content;
    AUTO_STRV struct strv names = {0}, answers = {0};
    size_t next = 0;

    CHANGES_FOREACH (change, &repository->values) {
        char *id = new_id(content, change);

        if (id) {
            strv_take(&names, id);
            strv_take(&names, xformat("%s^{commit}", id));
        }
    }
    if (git_resolve(&repository->store.git, &names, &answers) < 0)
        return -1;
    CHANGES_FOREACH (change, &repository->values) {
        AUTO_FREE char *id = new_id(content, change);

        if (id && judge_ref(job, change, id, answers.items + 2 * next++) < 0)
            return -1;
    }
    return 0;
}

/* What no ref brings comes with the stash, or with a merge that is under way. */
static void judge_rest(const struct reading *job)
{
    const struct changes *raw = job->repository->capture->changes;
    const json_t *reason = json_object_iter_value(json_object_iter(job->reasons));

    CHANGES_FOREACH (change, &job->repository->values)
        if (change->git == GIT_STASH && !change_is_void(change))
            set_reason(change, reason);
    CHANGES_FOREACH (change, raw)
        if (change->git == GIT_PROGRESS &&
            change_repository(raw, change) == job->repository->members->number)
            set_reason(change, reason);
}

static int read_orphans(const struct reading *job)
{
    const struct repository *repository = job->repository;
    AUTO_STRV struct strv left = {0}, tips = {0}, range = {0}, lines = {0};
    struct git_call call = {WORDS("log", "--format=%H %s", "--ignore-missing", "--stdin"), &range,
                            &lines};

    CHANGES_FOREACH (change, &repository->values) {
        const char *name = change_git_name(change);
        AUTO_FREE char *id = content_value(&repository->capture->set->content, &change->before);

        if (id && git_is_id(id) && !change_is_void(change) &&
            (change->git == GIT_HEAD || text_after(name, "refs/heads/") ||
             text_after(name, "refs/tags/")))
            strv_add(&left, id);
    }
    for (size_t i = 0; i < repository->count; i++)
        git_ref_ids(repository->members[i].refs[AFTER], "refs/", &tips);
    for (size_t i = 0; i < repository->count; i++)
        git_ref_ids(repository->members[i].refs[AFTER], "HEAD", &tips);
    git_range(&left, &tips, &range);
    if (left.count && git_run(&repository->store.git, &call) < 0)
        return -1;
    STRV_FOREACH (line, &lines) {
        char *subject = line, *id = strsep(&subject, " ");

        add_row(job, "orphans", json_pack("[so]", id, json_bytes(subject ?: "")));
    }
    return 0;
}

int history_read(struct repository *repository)
{
    json_auto_t *history = json_pack("{s[] s[] s[] so s[]}", "commits", "sensitive", "tags",
                                     "named", json_bytes_list(repository->named.items), "orphans");
    json_auto_t *reasons = json_object();
    struct reading job = {repository, history, reasons};

    repository->first_parents = allocated(json_object());

    bool failed = read_commits(&job) < 0 || write_attributes(&job) < 0 || judge_refs(&job) < 0 ||
                  read_orphans(&job) < 0;
    strv_free(&job.patterns);
    if (failed)
        return -1;
    judge_rest(&job);
    changes_checkout(repository->capture->changes, repository->members->number)->history =
        json_incref(history);
    return 0;
}
