/*
 * The user and the box both committed on one branch. If the box's commits are a plain line that
 * exists nowhere else, they are made again on top of the user's, as `git pull --rebase` would. Each
 * gets its own tree merged with the user's, so the last one has just what merging the files gives.
 * A sync does the same, so the user's commits keep their ids in either direction.
 */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/apply/merge.h"
#include "workspace/apply/rewritten.h"
#include "workspace/git/commit.h"
#include "workspace/git/listing.h"
#include "workspace/git/refs.h"

enum { REBASED_MAX = 1000 };

static bool names_submodule_commits(const struct merge *merge, size_t repository)
{
    const struct checkout *own = changes_checkout(merge->changes, repository);

    CHANGES_FOREACH (change, merge->changes) {
        const struct checkout *other =
            change->git == GIT_INDEX ? changes_checkout(merge->changes, change->checkout) : NULL;

        if (other && other->main != repository && !change_is_noop(change) && other->work &&
            own->work && path_within(own->work, other->work))
            return true;
    }
    return false;
}

const char *merge_why_ids_are_fixed(const struct merge *merge, size_t repository)
{
    CHANGES_FOREACH (change, merge->changes)
        if (change_repository(merge->changes, change) == repository && change->after.kind &&
            change->git == GIT_PROGRESS && change->sensitive &&
            decision_of(merge, change) != DECISION_ON_BRANCH)
            return "an unfinished git operation refers to the box's commits by their ids";
    CHANGES_FOREACH (change, merge->changes)
        if (change->checkout == repository && change->git == GIT_REF && change->after.kind &&
            !change_is_noop(change) && text_after(change_git_name(change), "refs/notes/"))
            return "the box's notes name its commits by their ids";
    if (state_of(merge, repository)->is_named || names_submodule_commits(merge, repository))
        return "the repository around this one may name the box's commits by their ids";
    return NULL;
}

/* Where the box left a ref of that repository whose name starts so, as a new string; or NULL. */
static char *box_tip(const struct merge *merge, size_t repository, const struct change *change,
                     const char *prefix)
{
    AUTO_FREE char *id = change->checkout == repository && change->git == GIT_REF &&
                                 text_after(change_git_name(change), prefix)
                             ? content_value(&merge->set->content, &change->after)
                             : NULL;

    return id && git_is_id(id) ? take(&id) : NULL;
}

void merge_public_tips(const struct merge *merge, size_t repository, struct strv *tips)
{
    static const char *const kinds[] = {"refs/heads/", "refs/tags/", "refs/remotes/", GIT_HEAD_ID};

    for (size_t i = 0; i < COUNT(kinds); i++)
        git_ref_ids(state_of(merge, repository)->refs, kinds[i], tips);
    CHANGES_FOREACH (change, merge->changes) {
        char *id = box_tip(merge, repository, change, "refs/remotes/");

        if (id)
            strv_take(tips, id);
    }
}

struct rebase_job {
    struct merge *merge;
    size_t repository;
    const struct git *store;
    const char *onto, *tip;
    char *base;
    struct strv commits; /* the box's commits, oldest first */
    struct strv peeled;  /* the commit of each of the box's refs, in their order */
    json_t *made;        /* what each of those became */
};

static void rebase_job_free(struct rebase_job *job)
{
    free(job->base);
    strv_free(&job->commits);
    strv_free(&job->peeled);
    json_decref(job->made);
}

static int refuse(const char *why)
{
    (void)fail("%s", why);
    return 1;
}

static int list_commits(const struct rebase_job *job, const char *option, struct strv *known,
                        struct strv *ids)
{
    AUTO_STRV struct strv range = {0};

    strv_add(&range, job->tip);
    strv_add(known, job->base);
    git_range(&(struct strv){0}, known, &range);
    return git_run(job->store, &(struct git_call){WORDS("rev-list", "--reverse", option,
                                                        "--ignore-missing", "--stdin"),
                                                  &range, ids});
}

static int peel_refs(const struct rebase_job *job, struct strv *peeled)
{
    AUTO_STRV struct strv names = {0};

    CHANGES_FOREACH (change, job->merge->changes) {
        AUTO_FREE char *id = box_tip(job->merge, job->repository, change, "refs/");

        if (id)
            strv_take(&names, xformat("%s^{commit}", id));
    }
    if (git_resolve(job->store, &names, peeled) < 0)
        return -1;
    STRV_FOREACH (answer, peeled)
        answer[strcspn(answer, " ")] = '\0';
    return 0;
}

static int move_ref(const struct rebase_job *job, const struct change *change, const char *id)
{
    struct merge_outcome *outcome = outcome_of(job->merge, change);

    if (content_keep_value(&job->merge->set->content, id, &outcome->result) < 0)
        return fail_errno("cannot write in %s", job->merge->set->path);
    outcome->is_merged = true;
    return 0;
}

/* Tags and other branches on those very commits go along. */
static int move_refs(const struct rebase_job *job)
{
    size_t next = 0;

    CHANGES_FOREACH (change, job->merge->changes) {
        AUTO_FREE char *id = box_tip(job->merge, job->repository, change, "refs/"), *tag = NULL;
        const char *old = id ? job->peeled.items[next++] : "", *new = git_ref(job->made, old);

        if (!new)
            continue;
        if (!text_is(id, old) && tag_write_moved(job->store, id, new, &tag) < 0)
            return -1;
        if (move_ref(job, change, tag ?: new) < 0)
            return -1;
    }
    return 0;
}

/* Both may have pulled the same commits first. */
static int find_commits(struct rebase_job *job)
{
    AUTO_STRV struct strv none = {0}, public = {0}, own = {0};
    AUTO_FREE char *common = NULL;
    bool is_sync = job->merge->options.is_sync;
    const char *fixed = is_sync ? NULL : merge_why_ids_are_fixed(job->merge, job->repository);

    if (fixed)
        return refuse(fixed);
    if (!git_reaches(job->store, job->tip, job->base))
        return refuse("the box rewrote or dropped commits on it");
    if (git_line(job->store, WORDS("merge-base", job->tip, job->onto), &common) == 0 &&
        git_reaches(job->store, common, job->base)) {
        free(job->base);
        job->base = take(&common);
    }
    if (is_sync)
        git_ref_ids(state_of(job->merge, job->repository)->refs, "refs/remotes/", &public);
    else
        merge_public_tips(job->merge, job->repository, &public);
    if (list_commits(job, "--topo-order", &none, &job->commits) < 0 ||
        peel_refs(job, &job->peeled) < 0)
        return -1;
    STRV_FOREACH (commit, &job->peeled)
        if (*commit && !strv_has(&job->commits, commit))
            strv_add(&public, commit);
    if (list_commits(job, "--no-merges", &public, &own) < 0)
        return -1;
    if (own.count != job->commits.count)
        return refuse("the box's commits include a merge, or some that exist elsewhere or that "
                      "another branch builds on");
    if (!job->commits.count)
        return refuse("the box made no commit of its own on it");
    return job->commits.count > REBASED_MAX ? refuse("the box's commits are too many to rebase")
                                            : 0;
}

/* Moves `parent` and `tree` to the new commit. A commit that becomes empty is dropped. */
static int rebase_commit(const struct rebase_job *job, const char *id,
                         struct git_listing *const sides[2], char **parent, char **tree)
{
    AUTO_COMMIT struct commit commit = {0}, old_parent = {0};
    AUTO_LISTING struct git_listing *box_side = NULL, *merged = listing_copy(sides[1]);
    AUTO_FREE char *new_tree = NULL;

    if (commit_read(job->store, id, &commit) < 0 ||
        listing_of_commit(job->store, id, &box_side) < 0)
        return -1;
    if (commit.parents.count != 1)
        return refuse("the box's commits have an unrelated history");

    int result = merge_listings(job->merge, job->store, sides[0], merged, box_side,
                                (struct merge_options){0});
    if (result != 0)
        return result;
    if (listing_write_tree(job->store, merged, &new_tree) < 0 ||
        commit_read(job->store, *commit.parents.items, &old_parent) < 0)
        return -1;
    if (text_is(new_tree, *tree) && !text_is(commit.tree, old_parent.tree))
        return 0;
    free(*commit.parents.items);
    *commit.parents.items = take(parent);
    free(commit.tree);
    commit.tree = xstrdup(new_tree);
    free(*tree);
    *tree = take(&new_tree);
    return commit_write(job->store, &commit, parent);
}

int merge_rebase(struct merge *merge, const struct change *change)
{
    const struct checkout_state *state = state_of(merge, change->checkout);
    AUTO_FREE char *after = content_value(&merge->set->content, &change->after), *tree = NULL;
    const char *now = git_ref(state->refs, change_git_name(change));
    bool is_sync = merge->options.is_sync;
    SCOPED(rebase_job_free)
    struct rebase_job job = {merge,
                             change->checkout,
                             &state->store.git,
                             is_sync ? after : now,
                             is_sync ? now : after,
                             content_value(&merge->set->content, &change->before)};
    AUTO_FREE char *parent = xstrdup(job.onto), *top = xformat("%s^{tree}", job.onto);
    AUTO_LISTING struct git_listing *base = NULL, *yours = NULL;
    int result = find_commits(&job);

    if (result != 0)
        return result;
    if (listing_of_commit(job.store, job.base, &base) < 0 ||
        listing_of_commit(job.store, job.onto, &yours) < 0 ||
        git_line(job.store, WORDS("rev-parse", "--verify", top), &tree) < 0)
        return -1;
    job.made = json_object();
    STRV_FOREACH (id, &job.commits) {
        result =
            rebase_commit(&job, id, (struct git_listing *const[]){base, yours}, &parent, &tree);
        if (result != 0)
            return result;
        if (!text_is(parent, job.onto))
            rewritten_add(merge->rewritten, BY_REBASING, id, parent);
        git_ref_set(job.made, id, parent);
    }
    return is_sync ? move_ref(&job, change, parent) : move_refs(&job);
}
