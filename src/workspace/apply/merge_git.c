/*
 * A checkout is a HEAD, an index and files, which must agree. Where the box moved its HEAD, the
 * user's follows only if they stand where the box started, or on the branch that it committed to.
 * Otherwise the box's branch arrives alone, and the user's checkout is left as it is.
 */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/apply/merge.h"
#include "workspace/apply/rewritten.h"
#include "workspace/git/listing.h"
#include "workspace/git/refs.h"

#include <limits.h>

enum { BEFORE, AFTER };

static const struct change *find_value(const struct merge *merge, size_t checkout, const char *name)
{
    const struct change *change = name ? changes_find_git(merge->changes, checkout, name) : NULL;

    return change && change_is_git_value(change) && !change->left_out ? change : NULL;
}

static size_t main_of(const struct merge *merge, size_t checkout)
{
    return changes_checkout(merge->changes, checkout)->main;
}

static char *value_of(const struct merge *merge, const struct change *change, int side)
{
    return change ? content_value(&merge->set->content, side ? &change->after : &change->before)
                  : NULL;
}

static void read_boxs_head(const struct merge *merge, size_t number)
{
    struct position *position = position_of(merge, number);

    for (int side = BEFORE; side <= AFTER; side++) {
        char *head = position->head[side] =
            value_of(merge, find_value(merge, number, "HEAD"), side);
        const char *branch = git_ref_target(head);

        position->commit[side] =
            branch ? value_of(merge, find_value(merge, main_of(merge, number), branch), side)
            : head ? xstrdup(head)
                   : NULL;
    }
    position->has_moved = !git_same(position->head[BEFORE], position->head[AFTER]) ||
                          !git_same(position->commit[BEFORE], position->commit[AFTER]);
}

static int read_position(const struct merge *merge, size_t number)
{
    const struct checkout *checkout = changes_checkout(merge->changes, number);
    struct position *position = position_of(merge, number);
    char *const *roots = merge->root_paths.items;

    position->folder = path_join(roots[checkout->tree], checkout->folder);
    position->work = checkout->work ? path_join(roots[checkout->work_tree], checkout->work) : NULL;
    if (object_store_make(merge->set, checkout->main, &position->store) < 0)
        return -1;
    position->git = (struct git){position->folder, position->folder,
                                 .borrowed = {position->store.git.borrowed[1]}};
    read_boxs_head(merge, number);

    AUTO_FD int folder = open_folder(merge->roots[checkout->tree], checkout->folder);
    if (folder < 0 && errno == ENOENT && checkout->is_new) {
        position->refs = allocated(json_object());
        position->index = allocated(json_object());
        return 0;
    }
    if (folder < 0)
        return fail("cannot open the git folder %s: %s; name the files to apply them alone",
                    position->folder, strerror(errno));
    if (git_refs_read(&position->git, checkout->main == number ? REFS_ALL : REFS_OF_WORKTREE,
                      &position->refs) < 0 ||
        listing_of_index(&position->git, &position->index) < 0)
        return fail_context("cannot read %s", position->folder);
    return 0;
}

int merge_read_repository(const struct merge *merge, size_t repository)
{
    for (size_t number = repository; number <= merge->changes->checkout_count; number++)
        if (main_of(merge, number) == repository && read_position(merge, number) < 0)
            return -1;
    return 0;
}

/* What a ref is to hold once this has landed. */
static char *result_of(const struct merge *merge, size_t checkout, const char *name)
{
    const struct change *change = find_value(merge, checkout, name);
    const char *now = git_ref(position_of(merge, checkout)->refs, name);

    if (change && verdict_of(merge, change) == VERDICT_WRITE)
        return content_value(&merge->set->content, &outcome_of(merge, change)->result);
    return now ? xstrdup(now) : NULL;
}

static char *commit_to_be(const struct merge *merge, size_t number, const char *head)
{
    if (git_ref_target(head))
        return result_of(merge, main_of(merge, number), git_ref_target(head));
    return head ? xstrdup(head) : NULL;
}

/* Their next commit would conclude it, on top of a HEAD that it was not begun on. */
static bool has_own_merge(const struct merge *merge, size_t number)
{
    static const char *const names[] = {"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"};
    const struct position *position = position_of(merge, number);

    for (size_t i = 0; i < COUNT(names); i++) {
        AUTO_FREE char *path = path_join(position->folder, names[i]);

        if ((git_ref(position->refs, names[i]) || access(path, F_OK) == 0) &&
            !changes_find_git(merge->changes, number, names[i]))
            return true;
    }
    return false;
}

static bool can_switch(const struct merge *merge, size_t number, const json_t *checked_out)
{
    const struct position *position = position_of(merge, number);
    const char *head = git_ref(position->refs, "HEAD"), *wanted = position->head[AFTER];
    const char *commit = rewritten_unsigned(merge->rewritten, git_ref(position->refs, GIT_HEAD_ID));
    AUTO_FREE char *result = commit_to_be(merge, number, wanted);
    const struct change *branch = find_value(merge, main_of(merge, number), git_ref_target(wanted));
    const struct git *store = &position->store.git;

    if (git_same(head, wanted) && branch && outcome_of(merge, branch)->is_merged)
        return true;
    if (!git_same(rewritten_unsigned(merge->rewritten, result), position->commit[AFTER]))
        return false;
    if (git_ref_target(wanted) && git_same(head, wanted)) /* they are part of the way there */
        return (git_reaches(store, commit, position->commit[BEFORE]) ||
                (!merge->options.is_undo && branch &&
                 verdict_of(merge, branch) == VERDICT_WRITE)) &&
               git_reaches(store, position->commit[AFTER], commit);
    return git_same(rewritten_unsigned(merge->rewritten, head), position->head[BEFORE]) &&
           git_same(commit, position->commit[BEFORE]) &&
           !(git_ref_target(wanted) && json_object_get(checked_out, git_ref_target(wanted)));
}

static bool keeps_branch(const struct position *position)
{
    return git_ref_target(position->head[BEFORE]) &&
           git_same(position->head[BEFORE], position->head[AFTER]);
}

static bool decide(const struct merge *merge, size_t number, const json_t *checked_out)
{
    struct position *position = position_of(merge, number);
    const char *head = git_ref(position->refs, "HEAD");
    const struct git *store = &position->store.git;

    if (!position->has_moved || !head || !position->head[AFTER])
        return true;
    if (has_own_merge(merge, number))
        return false;
    position->has_arrived = !merge->options.is_undo &&
                            rewritten_is_in(merge->rewritten, store, position->commit[AFTER],
                                            git_ref(position->refs, GIT_HEAD_ID)) &&
                            !git_reaches(store, position->commit[BEFORE], position->commit[AFTER]);
    if (position->has_arrived)
        return true;
    if (keeps_branch(position))
        return git_same(head, position->head[BEFORE]);
    return can_switch(merge, number, checked_out) ||
           (merge->options.force && !git_ref_target(position->head[AFTER]));
}

static bool is_wanted(const struct merge *merge, const struct change *change)
{
    return change && verdict_of(merge, change) == VERDICT_WRITE;
}

static int merge_checkout(const struct merge *merge, size_t number, const json_t *checked_out)
{
    struct position *position = position_of(merge, number);
    const struct change *head = find_value(merge, number, "HEAD");
    const struct change *index = find_value(merge, number, "index");

    position->follows = decide(merge, number, checked_out);
    if (is_wanted(merge, head)) {
        if (merge_look_at_ref(merge, head) < 0)
            return -1;
        if (change_is_void(head) || position->has_arrived ||
            node_equal(&outcome_of(merge, head)->seen, &head->after))
            outcome_of(merge, head)->verdict = VERDICT_NEEDLESS;
    }
    if (!position->work && is_wanted(merge, index) && change_is_void(index))
        outcome_of(merge, index)->verdict = VERDICT_NEEDLESS;
    if (!index || !position->follows)
        return 0;
    if (!is_wanted(merge, index)) { /* it came with the branch, and now the files follow */
        position->merged = json_incref(position->index);
        return content_listing(&merge->set->content, &index->after, &position->boxs);
    }
    if (change_is_void(index) && !position->has_moved) {
        outcome_of(merge, index)->verdict = VERDICT_NEEDLESS;
        return 0;
    }

    AUTO_FREE char *new_head = result_of(merge, number, "HEAD");
    AUTO_FREE char *new_commit = commit_to_be(merge, number, new_head);
    return merge_index(merge, index, new_commit);
}

/* A HEAD that did not change still waits for as long as the work on its branch does. */
static bool wants_values(const struct merge *merge, size_t repository)
{
    bool is_asked = false, has_changed = false;

    CHANGES_FOREACH (change, merge->changes)
        if (change_is_git_data(change) && change_repository(merge->changes, change) == repository) {
            if (change->left_out)
                return false;
            is_asked |= is_wanted(merge, change);
            has_changed |= !change_is_void(change);
        }
    return is_asked && has_changed;
}

static int read_checked_out(const struct merge *merge, size_t repository, json_t **paths)
{
    const struct position *position = position_of(merge, repository);

    return git_ref(position->refs, "HEAD") ? git_checked_out(&position->git, paths) : 0;
}

static int merge_repository(struct merge *merge, size_t repository)
{
    json_auto_t *checked_out = NULL;

    if (merge_read_repository(merge, repository) < 0 ||
        read_checked_out(merge, repository, &checked_out) < 0)
        return -1;
    CHANGES_FOREACH (change, merge->changes)
        if (change_repository(merge->changes, change) == repository && is_wanted(merge, change) &&
            ((change->git == GIT_REF && merge_ref(merge, change) < 0) ||
             (change->git == GIT_STASH && merge_stash(merge, change, true) < 0)))
            return -1;
    for (size_t number = repository; number <= merge->changes->checkout_count; number++)
        if (main_of(merge, number) == repository && merge_checkout(merge, number, checked_out) < 0)
            return -1;
    return 0;
}

/* The files of a repository that was left out would pass for work that was never committed. */
static void hold_files(const struct merge *merge, const struct change *left_out)
{
    struct position *position = position_of(merge, left_out->checkout);

    if (verdict_of(merge, left_out) == VERDICT_LEFT_OUT && !merge->options.force &&
        !position->refs) {
        position->refs = allocated(json_object());
        position->has_moved = position->follows = true;
    }
}

int merge_repositories(struct merge *merge)
{
    for (size_t number = 1; number <= merge->changes->checkout_count; number++)
        if (main_of(merge, number) == number && wants_values(merge, number) &&
            merge_repository(merge, number) < 0)
            return -1;
    CHANGES_FOREACH (change, merge->changes) {
        if (change->git == GIT_HEAD && change->left_out)
            hold_files(merge, change);
        if (change_is_git_value(change) && is_wanted(merge, change) &&
            !position_of(merge, change->checkout)->folder)
            outcome_of(merge, change)->verdict = VERDICT_NEEDLESS;
    }
    return 0;
}

/* Its HEAD, index, files, and what is under way there. */
static bool is_of_checkout(const struct merge *merge, const struct change *change, size_t number)
{
    if (change->checkout != number || verdict_of(merge, change) == VERDICT_UNWANTED ||
        verdict_of(merge, change) == VERDICT_LEFT_OUT)
        return false;
    if (change->git == GIT_REF)
        return !text_after(change_git_name(change), "refs/") ||
               text_after(change_git_name(change), "refs/bisect/") ||
               text_after(change_git_name(change), "refs/rewritten/");
    return change->git == GIT_NONE
               ? !change->ignored
               : change->git == GIT_HEAD || change->git == GIT_INDEX || change->git == GIT_PROGRESS;
}

static bool has_conflicts(const struct merge *merge, size_t number)
{
    CHANGES_FOREACH (change, merge->changes)
        if (is_of_checkout(merge, change, number) && verdict_of(merge, change) == VERDICT_CONFLICT)
            return true;
    return false;
}

static bool is_in_commits(const struct merge *merge, const struct change *change)
{
    if (change->git == GIT_INDEX)
        return !change_is_listed(merge->changes, change);
    if (change->tracking >= TRACKING_COMMITTED || (change_is_void(change) && !change->tracking))
        return true;
    if (change->git != GIT_NONE || !change_is_folder(change) ||
        change_is_listed(merge->changes, change))
        return false;
    for (const struct change *inner = change + 1; changes_nest(merge->changes, change, inner);
         inner++)
        if (verdict_of(merge, inner) == VERDICT_ELSEWHERE)
            return false;
    return true;
}

static void leave_checkout(struct merge *merge, size_t number)
{
    const struct position *position = position_of(merge, number);
    const struct change *head = find_value(merge, number, "HEAD");
    const char *branch = git_ref_target(position->head[AFTER]);
    bool any_waits = false;

    for (size_t i = merge->changes->count; i-- > 0;) {
        const struct change *change = &merge->changes->items[i];

        if (!is_of_checkout(merge, change, number) || change == head)
            continue;
        merge->outcomes[i].verdict =
            is_in_commits(merge, change) ? VERDICT_ON_BRANCH : VERDICT_ELSEWHERE;
        any_waits |= merge->outcomes[i].verdict == VERDICT_ELSEWHERE;
    }
    if (merge->options.is_undo)
        merge_conflict(merge, head, "you have switched, committed or begun a merge since");
    else if (!branch)
        merge_conflict(merge, head, "the box ended on no branch, and you have moved on");
    else {
        outcome_of(merge, head)->verdict = any_waits ? VERDICT_ELSEWHERE : VERDICT_ON_BRANCH;
        strv_take(
            &merge->notes,
            xformat(
                "the box's commits are on the branch %s; %s stays as it is, since it has moved on",
                text_after(branch, "refs/heads/") ?: branch, position->work ?: position->folder));
    }
}

/* One whose files the box never saw has only its HEAD and index, and those have nowhere to go. */
static void refuse_checkout(const struct merge *merge, size_t number)
{
    CHANGES_FOREACH (change, merge->changes)
        if (is_of_checkout(merge, change, number) && is_wanted(merge, change))
            merge_conflict(merge, change, "you have moved on in that worktree");
}

static bool is_rebasing(const struct position *position, const char *branch)
{
    static const char *const files[] = {"rebase-merge/head-name", "rebase-apply/head-name"};

    for (size_t i = 0; i < COUNT(files); i++) {
        AUTO_FREE char *path = path_join(position->folder, files[i]), *text = NULL;

        if (read_file(AT_FDCWD, path, PATH_MAX, &text, NULL) == 0 && text_after(text, branch) &&
            text_is(text_after(text, branch), "\n"))
            return true;
    }
    return false;
}

/* A branch that moves under a checkout turns its next commit into a revert. */
static const char *find_user(const struct merge *merge, const struct change *branch,
                             const json_t *checked_out)
{
    const char *name = change_git_name(branch), *path = git_ref(checked_out, name);
    bool is_known = false;

    for (size_t number = 1; number <= merge->changes->checkout_count; number++) {
        const struct position *position = position_of(merge, number);

        if (main_of(merge, number) != branch->checkout || !position->work ||
            (!git_same(git_ref_target(git_ref(position->refs, "HEAD")), name) &&
             !is_rebasing(position, name)))
            continue;
        if (!position->follows || !position->has_moved || position->has_arrived ||
            verdict_of(merge, find_value(merge, number, "HEAD")) == VERDICT_UNWANTED)
            return position->work;
        is_known = true;
    }
    /* For a bare repository git names the folder itself. */
    return is_known || git_same(path, position_of(merge, branch->checkout)->folder) ? NULL : path;
}

static int guard_branches(const struct merge *merge, size_t repository)
{
    json_auto_t *checked_out = NULL;

    if (read_checked_out(merge, repository, &checked_out) < 0)
        return -1;
    CHANGES_FOREACH (change, merge->changes) {
        const char *user =
            change->checkout == repository && change->git == GIT_REF && is_wanted(merge, change)
                ? find_user(merge, change, checked_out)
                : NULL;

        if (user)
            merge_conflict(merge, change,
                           "it is checked out in %s, which cannot follow it; finish or abort what "
                           "is under way there, or switch to another branch",
                           user);
    }
    return 0;
}

/* An undo removes a new git folder whole, so it must hold nothing that the user has added. */
static void guard_removal(const struct merge *merge, const struct change *folder)
{
    const struct position *position = position_of(merge, folder->checkout);
    bool is_used = json_object_size(position->merged ?: position->index);
    const char *name;
    json_t *value;

    json_object_foreach (position->refs, name, value)
        is_used |= text_after(name, "refs/") && !find_value(merge, folder->checkout, name);
    CHANGES_FOREACH (change, merge->changes)
        if (change->checkout == folder->checkout && change_is_git_value(change) &&
            is_wanted(merge, change)) {
            is_used |= !node_equal(&outcome_of(merge, change)->seen, &change->before);
            outcome_of(merge, change)->verdict = VERDICT_NEEDLESS;
        }
    if (is_used || !git_same(git_ref(position->refs, GIT_HEAD_ID), position->commit[BEFORE]))
        merge_conflict(merge, folder, "you have used git there since");
}

/* An undo must know where each checkout stood. */
static int record_head(struct merge *merge, size_t number)
{
    const struct position *position = position_of(merge, number);
    const struct position *main = position_of(merge, main_of(merge, number));
    AUTO_FREE char *result = result_of(merge, number, "HEAD");
    const char *heads[] = {git_ref(position->refs, "HEAD"), result};

    if (*heads && merge_add_ref(merge, number, "HEAD", *heads) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(heads); i++)
        if (git_ref_target(heads[i]) &&
            merge_add_ref(merge, main_of(merge, number), git_ref_target(heads[i]),
                          git_ref(main->refs, git_ref_target(heads[i]))) < 0)
            return -1;
    return 0;
}

int merge_checkouts(struct merge *merge)
{
    size_t count = merge->changes->checkout_count;

    for (size_t number = 1; number <= count; number++) {
        struct position *position = position_of(merge, number);

        if (!position->folder || !find_value(merge, number, "HEAD"))
            continue;
        if (position->follows && !position->has_arrived && !merge->options.is_undo &&
            git_ref(position->refs, "HEAD") && git_ref_target(position->head[AFTER]) &&
            !git_same(git_ref(position->refs, "HEAD"), position->head[AFTER]) &&
            !git_same(position->commit[BEFORE], position->commit[AFTER]) &&
            has_conflicts(merge, number))
            position->follows = false; /* as `git switch` would refuse */
        if (!position->follows && position->work)
            leave_checkout(merge, number);
        else if (!position->follows)
            refuse_checkout(merge, number);
        if (record_head(merge, number) < 0)
            return -1;
    }
    for (size_t number = 1; number <= count; number++)
        if (main_of(merge, number) == number && position_of(merge, number)->folder &&
            guard_branches(merge, number) < 0)
            return -1;
    CHANGES_FOREACH (change, merge->changes)
        if (change->git == GIT_FOLDER && change->after.kind == KIND_NONE &&
            is_wanted(merge, change))
            guard_removal(merge, change);
    return 0;
}
