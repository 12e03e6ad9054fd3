/*
 * `apply --branch`: each checkout's work becomes a new branch, with what was not committed as a
 * last commit. No file of the user's changes, and none of their refs but those that track a remote.
 */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/apply/merge.h"
#include "workspace/changeset/collect.h"
#include "workspace/git/commit.h"
#include "workspace/git/listing.h"
#include "workspace/git/refs.h"

#include <time.h>

struct branch_job {
    struct merge *merge;
    const char *name;
    struct strv tips; /* of the branches made so far in this repository */
};

static bool is_file_of(const struct change *change, size_t checkout)
{
    return change->checkout == checkout && change->git == GIT_NONE && !change->ignored &&
           !change->left_out && !change_is_masked(change) && !is_dot_git(path_name(change->path));
}

static bool is_uncommitted(const struct change *change)
{
    if (change->tracking >= TRACKING_COMMITTED || change->state == CHANGE_DROPPED)
        return false;
    return change->tracking || (!change_is_noop(change) && !change_is_folder(change));
}

static int put_file(const struct content *content, int top, const char *path,
                    const struct node *node)
{
    AUTO_FREE char *parent = path_parent(path), *target = NULL;
    AUTO_FD int dir = make_beneath(top, parent, S_IRWXU), from = content_open_file(content, node);
    struct node copy = *node;

    if (node->kind == KIND_LINK)
        return content_read(content, node, TREE_PATH_MAX + 1, &target, NULL) < 0
                   ? -1
                   : symlinkat(target, dir, path_name(path));

    AUTO_FD int to =
        open_beneath(dir, path_name(path), O_RDWR | O_CREAT | O_EXCL, node->mode | S_IRUSR);
    return from < 0 || to < 0 ? -1 : content_copy(from, to, &copy);
}

/* Lays out the files that were not committed in scratch/work, and lists their paths. */
static int write_uncommitted(const struct merge *merge, size_t number, struct strv *paths)
{
    const char *work = changes_checkout(merge->changes, number)->work;
    AUTO_FD int top = changeset_clear_scratch(merge->set) < 0
                          ? -1
                          : make_beneath(merge->set->fd, "scratch/work", S_IRWXU);

    CHANGES_FOREACH (change, merge->changes) {
        if (!is_file_of(change, number) || !is_uncommitted(change))
            continue;

        const char *path = path_within(change->path, work);
        strv_add(paths, path);
        if (node_has_content(&change->after) &&
            put_file(&merge->set->content, top, path, &change->after) < 0)
            return fail_errno("cannot copy %s", change->path);
    }
    return 0;
}

/* What Git LFS took out of the files goes to the user's repository with the branch. */
static int take_lfs_objects(struct merge *merge, size_t repository)
{
    const struct checkout *main = changes_checkout(merge->changes, repository);
    AUTO_FD int stored = open_folder(merge->set->fd, "scratch/lfs/objects");
    AUTO_CHANGES struct changes found = {0};

    if (stored >= 0 && collect(0, stored, LOWER_CLOSED, 0, &merge->set->content, NULL, &found) < 0)
        return -1;
    CHANGES_FOREACH (object, &found) {
        AUTO_FREE char *name = path_join("lfs/objects", object->path);
        AUTO_FREE char *path = path_join(main->folder, name);

        if (object->after.kind != KIND_FILE ||
            faccessat(merge->roots[main->tree], path, F_OK, 0) == 0)
            continue;

        struct change *step = changes_add(&merge->extra, main->tree, path);
        step->after = object->after;
        step->git = GIT_SUPPORT;
        step->git_offset = strlen(path) - strlen(name);
    }
    return 0;
}

/* A submodule's branch is of no use unless the commit around it names that. */
static void name_submodules(const struct merge *merge, size_t number, struct git_listing *listing)
{
    const struct checkout *own = changes_checkout(merge->changes, number);

    for (size_t inner = 1; inner <= merge->changes->checkout_count; inner++) {
        const struct checkout *other = changes_checkout(merge->changes, inner);
        struct checkout_state *state = state_of(merge, inner);
        const char *path = state->tip && other->work_tree == own->work_tree
                               ? path_within(other->work, own->work)
                               : NULL;

        if (!path || !entry_is_submodule(listing_entry(listing, path)))
            continue;

        AUTO_FREE char *entry =
            xformat("%o %s 0", entry_mode(listing_entry(listing, path)), state->tip);
        listing_set(listing, path, entry);
        state_of(merge, other->main)->is_named = true;
    }
}

static bool has_any_tip(const struct merge *merge)
{
    for (size_t number = 1; number <= merge->changes->checkout_count; number++)
        if (state_of(merge, number)->tip)
            return true;
    return false;
}

/* The user's filters decide what is stored, as in their own `git add`. They write only in here. */
static int add_files(struct merge *merge, size_t number, const struct strv *paths, char **tree)
{
    size_t repository = changes_checkout(merge->changes, number)->main;
    const struct object_store *store = &state_of(merge, repository)->store;
    AUTO_FREE char *work = changeset_scratch(merge->set, "work"),
                   *scratch = changeset_scratch(merge->set, "");
    AUTO_FREE char *objects = path_join(store->folder, "objects"), *start = NULL, *named = NULL;
    AUTO_STRV struct strv settings = {0};
    AUTO_LISTING struct git_listing *listing = NULL;
    struct git adding = {state_of(merge, repository)->folder,
                         work,
                         objects,
                         {store->git.borrowed[0], store->git.borrowed[1]},
                         store->index,
                         {store->folder, scratch},
                         &settings,
                         .runs_filters = true};

    strv_split(&settings, "core.splitIndex=false core.sparseCheckout=false core.bare=false", " ");
    strv_take(&settings, xformat("lfs.storage=%slfs", scratch));
    if (listing_of_commit(&store->git, state_of(merge, number)->commit[1], &listing) < 0 ||
        listing_write_tree(&store->git, listing, &start) < 0)
        return -1;
    name_submodules(merge, number, listing);
    if (listing_write_tree(&store->git, listing, &named) < 0 ||
        git_run(&adding, &(struct git_call){WORDS("update-index", "--add", "--remove", "--replace",
                                                  "-z", "--stdin"),
                                            paths, .ends_in_nul = true}) < 0 ||
        git_line(&store->git, WORDS("write-tree", "--missing-ok"), tree) < 0)
        return fail_context("cannot commit what the box left uncommitted");
    if (text_is(start, *tree))
        free(take(tree));
    return take_lfs_objects(merge, repository);
}

static char *identity(const struct git *users, const char *variable)
{
    char *person;

    if (git_line(users, WORDS("var", variable), &person) == 0)
        return person;
    return xformat("motte <motte@localhost> %jd +0000", (intmax_t)time(NULL));
}

/* Leaves *tip NULL if the box did no work in this checkout. */
static int commit_rest(struct merge *merge, size_t number, char **tip)
{
    const struct checkout_state *state = state_of(merge, number);
    const struct git *users = &state_of(merge, changes_checkout(merge->changes, number)->main)->git;
    AUTO_STRV struct strv paths = {0};
    AUTO_COMMIT struct commit commit = {0};

    if (write_uncommitted(merge, number, &paths) < 0 ||
        ((paths.count || has_any_tip(merge)) && add_files(merge, number, &paths, &commit.tree) < 0))
        return -1;
    if (!commit.tree) {
        if (state->commit[1] && !git_same(state->commit[0], state->commit[1]))
            *tip = xstrdup(state->commit[1]);
        return 0;
    }
    if (state->commit[1])
        strv_add(&commit.parents, state->commit[1]);
    commit.author = identity(users, "GIT_AUTHOR_IDENT");
    commit.committer = identity(users, "GIT_COMMITTER_IDENT");
    commit.message = xformat("Uncommitted work of motte run %s\n", merge->set->id);
    return commit_write(&state->store.git, &commit, tip);
}

static int add_new_ref(struct branch_job *job, size_t repository, const char *kind,
                       const char *suffix, const char *id)
{
    const struct checkout_state *state = state_of(job->merge, repository);
    AUTO_FREE char *name = xformat("%s%s%s", job->name, *suffix ? "-" : "", suffix);
    AUTO_FREE char *ref = xformat("refs/%s/%s", kind, name);

    if (git_ref(state->refs, ref))
        return fail("%s has a %s already; choose another name", state->work ?: state->folder, ref);
    strv_take(&job->merge->notes,
              xformat("made the %s %s in %s", text_is(kind, "tags") ? "tag" : "branch", name,
                      state->work ?: state->folder));
    return merge_add_ref(job->merge, repository, ref, id);
}

static bool is_primary(const struct changes *changes, size_t number)
{
    const struct checkout *checkout = changes_checkout(changes, number);

    return checkout->main == number || (checkout->work_tree == 0 && !*checkout->work);
}

static int branch_checkout(struct branch_job *job, size_t number)
{
    const struct changes *changes = job->merge->changes;
    const struct checkout *checkout = changes_checkout(changes, number);
    struct checkout_state *state = state_of(job->merge, number);

    if (!state->head[1])
        return fail("cannot tell which commit run %s started from", job->merge->set->id);
    if (commit_rest(job->merge, number, &state->tip) < 0)
        return -1;
    CHANGES_FOREACH (change, changes)
        if (change->checkout == number && change_is_pending(change) &&
            (is_file_of(change, number) || change->git == GIT_HEAD || change->git == GIT_INDEX ||
             change->git == GIT_PROGRESS || (checkout->is_new && change_is_git_data(change)) ||
             (change->git == GIT_REF && !text_after(change_git_name(change), "refs/"))))
            outcome_of(job->merge, change)->decision = DECISION_ON_BRANCH;
    if (!state->tip)
        return 0;
    strv_add(&job->tips, state->tip);
    return add_new_ref(job, checkout->main, "heads",
                       is_primary(changes, number) ? "" : path_name(checkout->folder), state->tip);
}

static bool is_in_tips(const struct branch_job *job, const struct git *store, const char *id)
{
    STRV_FOREACH (tip, &job->tips)
        if (git_reaches(store, tip, id))
            return true;
    return false;
}

/* Its other refs come too, under a new name where the user has that one. Deletions stay pending. */
static int branch_ref(struct branch_job *job, const struct change *change)
{
    const struct checkout_state *state = state_of(job->merge, change->checkout);
    const char *name = change_git_name(change), *now = git_ref(state->refs, name);
    const char *branch = text_after(name, "refs/heads/"), *tag = text_after(name, "refs/tags/");
    AUTO_FREE char *after = content_value(&job->merge->set->content, &change->after);
    enum merge_decision *decision = &outcome_of(job->merge, change)->decision;

    if (text_after(name, "refs/remotes/")) {
        *decision = DECISION_WRITE;
        return merge_ref(job->merge, change);
    }
    if (change_is_noop(change) || git_same(now, after))
        *decision = DECISION_SKIP;
    else if (after && branch && is_in_tips(job, &state->store.git, after) && !git_ref_target(after))
        *decision = DECISION_ON_BRANCH;
    else if (after && !now) {
        *decision = DECISION_WRITE;
        if (branch)
            strv_take(&job->merge->notes, xformat("the box's branch %s keeps its name", branch));
    } else if (after && (branch || tag) && git_is_id(after)) {
        *decision = DECISION_ON_BRANCH;
        return add_new_ref(job, change->checkout, branch ? "heads" : "tags", branch ?: tag, after);
    }
    return 0;
}

static int branch_change(struct branch_job *job, const struct change *change)
{
    if (change->git == GIT_REF)
        return branch_ref(job, change);
    if (change->git != GIT_STASH && change->git != GIT_SUPPORT)
        return 0;
    outcome_of(job->merge, change)->decision = DECISION_WRITE;
    return change->git == GIT_STASH ? merge_stash(job->merge, change, false)
                                    : merge_file(job->merge, change);
}

static int branch_repository(struct merge *merge, const char *name, size_t repository)
{
    const struct changes *changes = merge->changes;
    struct branch_job job = {merge, name};
    int result = merge_read_repository(merge, repository);

    for (size_t number = repository; result == 0 && number <= changes->checkout_count; number++)
        if (changes_checkout(changes, number)->main == repository &&
            changes_checkout(changes, number)->work)
            result = branch_checkout(&job, number);
    CHANGES_FOREACH (change, changes)
        if (result == 0 && change->checkout == repository && change_is_pending(change) &&
            decision_of(merge, change) == DECISION_NOT_SELECTED)
            result = branch_change(&job, change);
    strv_free(&job.tips);
    return result;
}

/* The index and a rebase's state are not applied, and committed files are checked as commits. */
static void hold_sensitive_on_branch(const struct merge *merge)
{
    CHANGES_FOREACH (change, merge->changes) {
        enum merge_decision *decision = &outcome_of(merge, change)->decision;

        if (change->sensitive && (*decision == DECISION_WRITE || *decision == DECISION_ON_BRANCH) &&
            change->git != GIT_INDEX && change->git != GIT_PROGRESS &&
            (change->git == GIT_NONE ? is_uncommitted(change) : !change_is_noop(change)))
            *decision = DECISION_SENSITIVE;
    }
}

static int check_branch_name_and_repository(const struct merge *merge, const char *name)
{
    AUTO_FREE char *ref = xformat("refs/heads/%s", name);
    bool has_repository = false;

    if (*name == '-' || text_is(name, "HEAD") ||
        git_run(&(struct git){0}, &(struct git_call){WORDS("check-ref-format", ref)}) < 0)
        return fail("'%s' is not a valid git branch name", name);
    CHANGES_FOREACH (change, merge->changes) {
        if (change->git == GIT_HEAD && change->left_out)
            return fail("%s", change->left_out);
        has_repository |=
            change->checkout &&
            !changes_checkout(merge->changes, change_repository(merge->changes, change))->is_new;
    }
    return has_repository ? 0
                          : fail("--branch needs changes in a git repository that you have, at or "
                                 "beneath the top of the workspace; apply these without it");
}

int merge_onto_branch(struct merge *merge, const char *name)
{
    if (check_branch_name_and_repository(merge, name) < 0)
        return -1;
    for (size_t number = merge->changes->checkout_count; number; number--) { /* submodules first */
        const struct checkout *checkout = changes_checkout(merge->changes, number);

        if (checkout->main == number && !checkout->is_new &&
            branch_repository(merge, name, number) < 0)
            return -1;
    }
    if (!has_any_tip(merge))
        strv_take(&merge->warnings, xformat("the branch %s was not created, because the box "
                                            "changed nothing that could go on it",
                                            name));
    if (!merge->options.sensitive)
        hold_sensitive_on_branch(merge);
    return 0;
}
