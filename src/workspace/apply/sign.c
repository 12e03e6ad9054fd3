/* Signing the box's commits during an apply, if the user signs theirs. No box has the key. */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/apply/merge.h"
#include "workspace/apply/rewritten.h"
#include "workspace/git/commit.h"
#include "workspace/git/objects.h"
#include "workspace/git/refs.h"

struct sign_job {
    struct merge *merge;
    const struct git *store;
    struct git signer; /* the user's repository, for its settings, with the store's objects */
    char *address;     /* the user's, as "<ADDRESS>" */
    size_t signed_count, unsigned_count;
};

/* What `id` became, if that object is still to be had; or NULL. */
static const char *signed_as(const struct sign_job *job, const char *id)
{
    const char *known = rewritten_as(job->merge->rewritten, BY_SIGNING, id);
    struct git_call call = {WORDS("cat-file", "-e", known)};

    return known && git_run(job->store, &call) == 0 ? known : NULL;
}

/* Someone else's commit keeps its id, unless a parent did not. */
static int sign_commit(struct sign_job *job, const char *id)
{
    AUTO_COMMIT struct commit commit = {0};
    AUTO_FREE char *made = NULL;
    bool has_new_parent = false;

    if (signed_as(job, id))
        return 0;
    if (commit_read(job->store, id, &commit) < 0)
        return -1;
    for (char **parent = commit.parents.items; parent && *parent; parent++) {
        const char *moved = signed_as(job, *parent);

        if (moved) {
            free(*parent);
            *parent = xstrdup(moved);
            has_new_parent = true;
        }
    }
    if (!has_new_parent && (commit.is_signed || !strcasestr(commit.committer, job->address))) {
        job->unsigned_count += !commit.is_signed;
        return 0;
    }
    if (commit_write_signed(&job->signer, &commit, &made) < 0)
        return fail_context("cannot sign the commit %s, as your commit.gpgSign setting requires",
                            id);
    rewritten_add(job->merge->rewritten, BY_SIGNING, id, made);
    job->signed_count++;
    return 0;
}

/* An annotated tag is made again around the signed commit. */
static int move_tag(const struct sign_job *job, const char *id)
{
    AUTO_FREE char *peeled = xformat("%s^{commit}", id), *commit = NULL, *made = NULL;

    if (git_line(job->store, WORDS("rev-parse", "--verify", peeled), &commit) < 0 ||
        text_is(commit, id))
        return 0;

    const char *moved = signed_as(job, commit);
    if (moved && tag_write_moved(job->store, id, moved, &made) < 0)
        return -1;
    if (made)
        rewritten_add(job->merge->rewritten, BY_SIGNING, id, made);
    return 0;
}

/* The new id of a branch, a tag or a HEAD of this repository; or NULL. */
static char *tip_of(const struct sign_job *job, const struct change *step, size_t repository)
{
    const char *name = change_git_name(step);
    AUTO_FREE char *value = NULL;

    if (change_repository(job->merge->changes, step) == repository && !change_is_noop(step) &&
        (step->git == GIT_HEAD || (step->git == GIT_REF && (text_after(name, "refs/heads/") ||
                                                            text_after(name, "refs/tags/")))))
        value = content_value(&job->merge->set->content, &step->after);
    return value && git_is_id(value) ? take(&value) : NULL;
}

static int move_tips(const struct sign_job *job, struct changes *steps, size_t repository)
{
    const struct content *content = &job->merge->set->content;

    CHANGES_FOREACH (step, steps) {
        AUTO_FREE char *id = tip_of(job, step, repository);

        if (id && text_after(change_git_name(step), "refs/tags/") && move_tag(job, id) < 0)
            return -1;

        const char *moved = signed_as(job, id);
        if (moved && content_keep_value(content, moved, &step->after) < 0)
            return fail_errno("cannot write in %s", content->path);
    }
    return 0;
}

static bool wants_signatures(const struct git *settings)
{
    AUTO_FREE char *answer = NULL;

    return git_line(settings, WORDS("config", "--type=bool", "commit.gpgSign"), &answer) == 0 &&
           text_is(answer, "true");
}

/* The signer is not confined, so it must not obey the settings of someone else's repository. */
static const char *find_obstacle(const struct merge *merge, size_t repository)
{
    struct stat status;

    if (stat(state_of(merge, repository)->folder, &status) == 0 && status.st_uid != geteuid())
        return "the repository is someone else's";
    return merge_why_ids_are_fixed(merge, repository);
}

/* Those that the box pushed are known to others by their ids. */
static int list_commits(const struct sign_job *job, const struct strv *tips, size_t repository,
                        struct strv *commits, size_t *pushed)
{
    AUTO_STRV struct strv public = {0}, users = {0}, range = {0}, wider = {0}, all = {0};
    const char *const *words =
        WORDS("rev-list", "--topo-order", "--reverse", "--ignore-missing", "--stdin");
    AUTO_FREE char *own = xformat("--committer=%s", job->address);

    merge_public_tips(job->merge, repository, &public);
    git_ref_ids(state_of(job->merge, repository)->refs, "", &users);
    git_range(tips, &public, &range);
    git_range(tips, &users, &wider);
    if (git_run(job->store, &(struct git_call){words, &range, commits}) < 0 ||
        git_run(job->store, &(struct git_call){
                                WORDS("rev-list", "-F", "-i", own, "--ignore-missing", "--stdin"),
                                &wider, &all}) < 0)
        return -1;
    STRV_FOREACH (id, &all)
        *pushed += !strv_has(commits, id);
    return 0;
}

static int sign_commits(struct sign_job *job, struct changes *steps, const struct strv *tips,
                        size_t repository)
{
    struct merge *merge = job->merge;
    const char *obstacle = find_obstacle(merge, repository);
    AUTO_STRV struct strv commits = {0};

    if (list_commits(job, tips, repository, &commits, &job->unsigned_count) < 0)
        return -1;
    if (obstacle && commits.count)
        strv_take(&merge->warnings,
                  xformat("the box's commits are not signed, since %s", obstacle));
    if (obstacle)
        return 0;
    STRV_FOREACH (id, &commits)
        if (sign_commit(job, id) < 0)
            return -1;
    if (job->signed_count)
        strv_take(&merge->notes,
                  xformat("signed %zu commit%s", job->signed_count, plural(job->signed_count)));
    if (job->unsigned_count)
        strv_take(&merge->warnings,
                  xformat("%zu commit%s not signed: pushed already, or committed by someone else",
                          job->unsigned_count, job->unsigned_count == 1 ? " is" : "s are"));
    return move_tips(job, steps, repository);
}

static int sign_repository(struct merge *merge, struct changes *steps, size_t repository)
{
    const struct checkout_state *state = state_of(merge, repository);
    AUTO_FREE char *objects = path_join(state->store.folder, "objects"), *address = NULL;
    const char *folder = git_ref(state->refs, "HEAD") ? state->folder : state->store.folder;
    struct sign_job job = {
        merge,
        &state->store.git,
        {folder, .objects = objects,
         .borrowed = {state->store.git.borrowed[0], state->store.git.borrowed[1]}}};
    AUTO_STRV struct strv tips = {0};

    CHANGES_FOREACH (step, steps) {
        char *id = tip_of(&job, step, repository);

        if (id)
            strv_take(&tips, id);
    }
    if (!tips.count || !wants_signatures(&job.signer))
        return 0;
    git_line(&job.signer, WORDS("config", "user.email"), &address);

    AUTO_FREE char *bracketed = job.address = address ? xformat("<%s>", address) : xstrdup("<");
    return sign_commits(&job, steps, &tips, repository);
}

int sign_steps(struct merge *merge, struct changes *steps)
{
    for (size_t number = 1; number <= merge->changes->checkout_count; number++)
        if (changes_checkout(merge->changes, number)->main == number &&
            state_of(merge, number)->folder && sign_repository(merge, steps, number) < 0)
            return -1;
    return 0;
}
