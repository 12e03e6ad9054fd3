/*
 * Merging repositories. A checkout is a HEAD, an index and files, which must agree. If the box
 * moved its HEAD, the user's follows only if it is where the box started, or on the branch that the
 * box committed to. Otherwise only the box's branch is applied, and the user's checkout is left as
 * it is.
 */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/apply/merge.h"
#include "workspace/apply/rewritten.h"
#include "workspace/changeset/lineage.h"
#include "workspace/git/listing.h"
#include "workspace/git/objects.h"
#include "workspace/git/refs.h"

#include <limits.h>

/* Refs: where each is to go, given where the user has it now */

static int keep_value(const struct merge *merge, const char *value, struct node *node)
{
    if (content_keep_value(&merge->set->content, value, node) < 0)
        return fail_errno("cannot write in %s", merge->set->path);
    return 0;
}

static int read_current_ref(const struct merge *merge, const struct change *change)
{
    const json_t *refs = state_of(merge, change->checkout)->refs;

    return keep_value(merge, git_ref(refs, change_git_name(change)),
                      &outcome_of(merge, change)->seen);
}

int merge_add_ref(struct merge *merge, size_t checkout, const char *name, const char *value)
{
    const struct checkout *place = changes_checkout(merge->changes, checkout);
    AUTO_FREE char *path = path_join(place->folder, name);
    struct change *step = changes_add(&merge->extra, place->tree, path);

    step->git = text_is(name, "HEAD") ? GIT_HEAD : GIT_REF;
    step->git_offset = strlen(path) - strlen(name);
    step->checkout = checkout;
    if (keep_value(merge, git_ref(state_of(merge, checkout)->refs, name), &step->before) < 0)
        return -1;
    return keep_value(merge, value, &step->after);
}

/* The values of one ref. The user's is as the box would know it, without a signature of motte's. */
struct ref_values {
    const char *before, *after, *yours;
    const struct git *store;
};

static bool is_id(const char *value)
{
    return value && git_is_id(value);
}

/* A branch that the box only moved back is in the history of any later commit. */
static bool has_arrived(const struct merge *merge, const struct ref_values *ref, const char *now)
{
    return is_id(ref->after) && is_id(now) &&
           rewritten_is_in(merge->rewritten, ref->store, ref->after, now) &&
           !(is_id(ref->before) && git_reaches(ref->store, ref->before, ref->after));
}

/* If the user moved it back, to go forward would return the commits that they dropped. */
static bool goes_forward(const struct ref_values *ref)
{
    if (!ref->yours)
        return ref->after;
    return is_id(ref->after) && is_id(ref->yours) &&
           git_reaches(ref->store, ref->after, ref->yours) &&
           (!ref->before || git_reaches(ref->store, ref->yours, ref->before));
}

static int rebase(struct merge *merge, const struct change *change)
{
    int result = merge_rebase(merge, change);

    if (result > 0)
        merge_conflict(merge, change, "you and the box both moved it, and %s", error_text());
    return result < 0 ? -1 : 0;
}

static int merge_moved(struct merge *merge, const struct change *change,
                       const struct ref_values *ref, const char *now)
{
    struct merge_outcome *outcome = outcome_of(merge, change);
    bool is_branch = text_after(change_git_name(change), "refs/heads/");
    bool is_remote = text_after(change_git_name(change), "refs/remotes/");
    bool may_merge = !merge->options.is_undo && (is_branch || is_remote);
    bool is_there = may_merge && has_arrived(merge, ref, now);

    if (!is_there && (merge->options.force || (may_merge && goes_forward(ref))))
        outcome->decision = DECISION_WRITE;
    else if (is_there || is_remote) /* that only records a fetch, and the user's is as good */
        outcome->decision = DECISION_SKIP;
    else if (may_merge && is_id(ref->before) && is_id(ref->after) && is_id(now))
        return rebase(merge, change);
    else
        merge_conflict(merge, change, "%s",
                       !now           ? "you deleted it meanwhile"
                       : !ref->before ? "you have a different file with that name"
                                      : "you moved it meanwhile");
    if (outcome->decision == DECISION_WRITE && merge->options.force && is_id(now))
        strv_take(&merge->warnings, xformat("%s is overwritten; to keep what you had there, run "
                                            "`git branch NAME %s`",
                                            change_git_name(change), now));
    return 0;
}

int merge_ref(struct merge *merge, const struct change *change)
{
    const struct checkout_state *state = state_of(merge, change->checkout);
    const char *name = change_git_name(change), *now = git_ref(state->refs, name);
    AUTO_FREE char *before = content_value(&merge->set->content, &change->before);
    AUTO_FREE char *after = content_value(&merge->set->content, &change->after);
    struct ref_values ref = {before, after, rewritten_unsigned(merge->rewritten, now),
                             &state->store.git};
    struct merge_outcome *outcome = outcome_of(merge, change);

    if (read_current_ref(merge, change) < 0)
        return -1;
    if (change_is_noop(change) || git_same(now, after) || git_same(ref.yours, after))
        outcome->decision = DECISION_SKIP;
    else if (!git_same(now, before) && !git_same(ref.yours, before) &&
             !text_is(name, "ORIG_HEAD") && !text_is(name, "REBASE_HEAD") &&
             !lineage_has(merge->set, change, &outcome->seen))
        return merge_moved(merge, change, &ref, now);
    return 0;
}

/* The diff showed only the box's commits, but its branch may bring back the user's old ones. */
static int warn_of_dropped(struct merge *merge, const struct change *step, const char *tip)
{
    enum { NAMED_MAX = 3 };
    const json_t *history = changes_checkout(&merge->set->changes, step->checkout)->history, *row;
    AUTO_STRV struct strv tips = {0}, public = {0}, range = {0}, lines = {0}, dropped = {0};
    json_auto_t *shown = json_object();
    size_t i;

    json_array_foreach (json_object_get(history, "commits"), i, row)
        json_object_set(shown, json_string_value(json_array_get(row, 0)), json_true());
    strv_add(&tips, tip);
    merge_public_tips(merge, step->checkout, &public);
    git_range(&tips, &public, &range);
    if (git_run(&state_of(merge, step->checkout)->store.git,
                &(struct git_call){WORDS("log", "--format=%H %h %s", "--ignore-missing", "--stdin"),
                                   &range, &lines}) < 0)
        return -1;
    STRV_FOREACH (line, &lines)
        if (!json_object_getn(shown, line, strcspn(line, " ")) && dropped.count <= NAMED_MAX)
            strv_add(&dropped, dropped.count < NAMED_MAX ? strchrnul(line, ' ') : " and more");

    AUTO_FREE char *names = strv_join(&dropped, ";");
    if (dropped.count)
        strv_take(&merge->warnings,
                  xformat("%s is built on commits that you have since dropped or rewritten:%s",
                          change_git_name(step), names));
    return 0;
}

int merge_warn_of_dropped(struct merge *merge, const struct changes *steps)
{
    enum { BRANCHES_MAX = 20 }; /* it takes a git for each */
    size_t count = 0;

    CHANGES_FOREACH (step, steps) {
        const struct change *change = changes_find(merge->changes, step->tree, step->path);

        if (step->git != GIT_REF || change_is_noop(step) ||
            !text_after(change_git_name(step), "refs/heads/") ||
            (change && outcome_of(merge, change)->is_merged))
            continue;

        const struct checkout_state *state = state_of(merge, step->checkout);
        AUTO_FREE char *tip = content_value(&merge->set->content, &step->after);
        const char *box_side = git_same(tip, state->tip) ? state->commit[1] : tip;
        if (is_id(box_side) && ++count <= BRANCHES_MAX &&
            warn_of_dropped(merge, step, box_side) < 0)
            return -1;
    }
    return 0;
}

/* Entries are independent of each other, so there is never a conflict. */
int merge_stash(const struct merge *merge, const struct change *change, bool drops)
{
    const struct content *content = &merge->set->content;
    const struct checkout_state *state = state_of(merge, change->checkout);
    AUTO_STRV struct strv before = {0}, after = {0}, now = {0}, result = {0};
    struct merge_outcome *outcome = outcome_of(merge, change);

    if (content_lines(content, &change->before, &before) < 0 ||
        content_lines(content, &change->after, &after) < 0 ||
        (git_ref(state->refs, GIT_STASH_REF) && git_stash_read(&state->git, &now) < 0))
        return -1;
    STRV_FOREACH (entry, &now)
        if (!drops || !strv_has(&before, entry) || strv_has(&after, entry))
            strv_add(&result, entry);
    STRV_FOREACH (entry, &after)
        if (!strv_has(&before, entry))
            strv_add_once(&result, entry);
    if (content_keep_lines(content, &now, &outcome->seen) < 0 ||
        content_keep_lines(content, &result, &outcome->result) < 0)
        return -1;
    if (node_equal(&outcome->seen, &outcome->result))
        outcome->decision = DECISION_SKIP;
    return 0;
}

/* Indexes and commits, which are merged path by path like files */

static bool is_plain_file(const char *entry)
{
    return S_ISREG(entry_mode(entry)) && !entry_is_unmerged(entry);
}

int merge_keep_blob(const struct content *content, const struct git *store, const char *entry,
                    struct node *node)
{
    AUTO_FREE char *bytes = NULL;
    size_t length;

    *node = (struct node){KIND_FILE};
    if (git_blob_read(store, entry_id(entry).hex, CONTENT_SHOWN_MAX, &bytes, &length) < 0)
        return errno == EFBIG ? TEXT_BINARY : -1;
    if (content_keep_bytes(content, bytes, length, node) < 0)
        return fail_errno("cannot write in %s", content->path);
    return 0;
}

/* `entries` are the base, the user's and the box's. Leaves *merged NULL if they conflict. */
static int merge_entry(const struct content *content, const struct git *store,
                       const char *const entries[3], char **merged)
{
    struct node nodes[3], result = {KIND_FILE};
    AUTO_FREE char *id = NULL;
    int text = TEXT_CLEAN;

    for (size_t i = 0; i < COUNT(nodes) && text == TEXT_CLEAN; i++)
        text = is_plain_file(entries[i]) ? merge_keep_blob(content, store, entries[i], &nodes[i])
                                         : TEXT_BINARY;
    if (text == TEXT_CLEAN)
        text = merge_text(content, &nodes[0], &nodes[1], &nodes[2], &result);
    if (text != TEXT_CLEAN)
        return text < 0 ? -1 : 0;

    AUTO_FD int fd = content_open_file(content, &result);
    if (git_blob_write(store, fd, &id) < 0)
        return -1;
    *merged =
        xformat("%06o %s 0",
                entry_mode(entries[entry_mode(entries[0]) == entry_mode(entries[2]) ? 1 : 2]), id);
    return 0;
}

static int conflict_at(const char *path)
{
    (void)fail("both changed %s", path);
    return 1;
}

/* As git leaves a conflict, with a stage for each side. NULL if one of them is such an entry. */
static char *as_unmerged(const char *const entries[3])
{
    AUTO_STRV struct strv stages = {0};

    for (int i = 0; i < 3; i++) {
        if (entry_is_unmerged(entries[i]))
            return NULL;
        if (entries[i])
            strv_take(&stages, xformat("%06o %s %d", entry_mode(entries[i]),
                                       entry_id(entries[i]).hex, i + 1));
    }
    return strv_join(&stages, ",");
}

int merge_listings(const struct merge *merge, const struct git *store, struct git_listing *base,
                   struct git_listing *yours, struct git_listing *box_side,
                   struct merge_options options)
{
    AUTO_STRV struct strv paths = {0};

    listing_compare(base, box_side, &paths);
    STRV_FOREACH (path, &paths) {
        const char *const entries[] = {listing_entry(base, path), listing_entry(yours, path),
                                       listing_entry(box_side, path)};
        bool is_clear = entry_same(entries[1], entries[0]) || entry_same(entries[1], entries[2]);
        AUTO_FREE char *merged = NULL;

        if (!is_clear && entry_same(entries[0], entries[2]))
            continue;
        if (!is_clear && !options.force &&
            merge_entry(&merge->set->content, store, entries, &merged) < 0)
            return -1;
        if (!is_clear && !merged && !options.force &&
            !(options.keeps_both && (merged = as_unmerged(entries))))
            return conflict_at(path);
        listing_set(yours, path, merged ?: entries[2]);
    }

    const char *clash = listing_find_clash(yours); /* git would drop one of the two paths */
    return clash ? conflict_at(clash) : 0;
}

/* Listings of the commits that the user's HEAD has now and is to have, and of the box's last. */
struct commit_listings {
    struct git_listing *yours, *result, *box_side;
};

static void commits_free(struct commit_listings *commits)
{
    listing_free(&commits->yours);
    listing_free(&commits->result);
    listing_free(&commits->box_side);
}

static int read_commits(const struct checkout_state *state, const char *new_commit,
                        struct commit_listings *commits)
{
    const struct git *store = &state->store.git;

    if (listing_of_commit(store, git_ref(state->refs, GIT_HEAD_ID), &commits->yours) < 0 ||
        listing_of_commit(store, state->commit[1], &commits->box_side) < 0)
        return -1;
    if (!git_same(new_commit, state->commit[1]))
        return listing_of_commit(store, new_commit, &commits->result);
    commits->result = listing_copy(commits->box_side);
    return 0;
}

/*
 * Where neither side has anything staged, the index must end as HEAD does, however each got there.
 * Otherwise the user's next commit would take back someone's work.
 */
static void follow_head(const struct checkout_state *state, const struct commit_listings *commits,
                        struct git_listing *base, struct git_listing *box_side)
{
    AUTO_STRV struct strv paths = {0};

    listing_compare(base, box_side, &paths);
    listing_compare(commits->yours, commits->result, &paths);
    STRV_FOREACH (path, &paths) {
        const char *yours = listing_entry(state->index, path);
        const char *theirs = listing_entry(state->box_side, path);
        const char *result = listing_entry(commits->result, path);

        if (entry_same(yours, listing_entry(commits->yours, path)) &&
            entry_same(theirs, listing_entry(commits->box_side, path))) {
            listing_set(base, path, yours);
            listing_set(box_side, path, entry_same(theirs, result) ? theirs : result);
        }
    }
}

static int merge_index(const struct merge *merge, const struct change *change,
                       const char *new_commit)
{
    const struct content *content = &merge->set->content;
    struct checkout_state *state = state_of(merge, change->checkout);
    struct merge_outcome *outcome = outcome_of(merge, change);
    SCOPED(commits_free) struct commit_listings commits = {0};
    AUTO_LISTING struct git_listing *before = NULL;

    if (content_listing(content, &change->before, &before) < 0 ||
        content_listing(content, &change->after, &state->box_side) < 0 ||
        read_commits(state, new_commit, &commits) < 0)
        return -1;

    AUTO_LISTING struct git_listing *base =
        listing_copy(state->has_arrived ? commits.box_side : before);
    AUTO_LISTING struct git_listing *box_side = listing_copy(state->box_side),
                                    *merged = listing_copy(state->index);
    follow_head(state, &commits, base, box_side);

    int result = merge_listings(merge, &state->store.git, base, merged, box_side, merge->options);
    if (result > 0)
        merge_conflict(merge, change, "you and the box %s in the index", error_text());
    if (result != 0)
        return result < 0 ? -1 : 0;

    AUTO_STRV struct strv changed = {0};
    state->merged = listing_copy(merged);
    listing_compare(merged, state->index, &changed);
    if (!changed.count) {
        outcome->decision = DECISION_SKIP;
        return 0;
    }
    if (content_keep_listing(content, state->index, &outcome->seen) < 0)
        return -1;
    return content_keep_listing(content, merged, &outcome->result);
}

/* Checkouts */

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

static void read_box_head(const struct merge *merge, size_t number)
{
    struct checkout_state *state = state_of(merge, number);

    for (int side = BEFORE; side <= AFTER; side++) {
        char *head = state->head[side] = value_of(merge, find_value(merge, number, "HEAD"), side);
        const char *branch = git_ref_target(head);

        state->commit[side] =
            branch ? value_of(merge, find_value(merge, main_of(merge, number), branch), side)
            : head ? xstrdup(head)
                   : NULL;
    }
    state->has_moved = !git_same(state->head[BEFORE], state->head[AFTER]) ||
                       !git_same(state->commit[BEFORE], state->commit[AFTER]);
}

static int read_checkout_state(const struct merge *merge, size_t number)
{
    const struct checkout *checkout = changes_checkout(merge->changes, number);
    struct checkout_state *state = state_of(merge, number);
    char *const *roots = merge->root_paths.items;

    state->folder = path_join(roots[checkout->tree], checkout->folder);
    state->work = checkout->work ? path_join(roots[checkout->work_tree], checkout->work) : NULL;
    if (object_store_make(merge->set, checkout->main, &state->store) < 0)
        return -1;
    state->git =
        (struct git){state->folder, state->folder, .borrowed = {state->store.git.borrowed[1]}};
    if (merge->options.is_sync) /* that leads to the box's objects */
        state->git.borrowed[1] = state->store.base;
    read_box_head(merge, number);

    AUTO_FD int folder = open_folder(merge->roots[checkout->tree], checkout->folder);
    if (folder < 0 && errno == ENOENT && checkout->is_new) {
        state->refs = allocated(json_object());
        state->index = listing_copy(NULL);
        return 0;
    }
    if (folder < 0)
        return fail("cannot open the git folder %s: %s; name the files to apply them alone",
                    state->folder, strerror(errno));
    if (git_refs_read(&state->git, checkout->main == number ? REFS_ALL : REFS_OF_WORKTREE,
                      &state->refs) < 0 ||
        listing_of_index(&state->git, &state->index) < 0)
        return fail_context("cannot read %s", state->folder);
    return 0;
}

int merge_read_repository(const struct merge *merge, size_t repository)
{
    for (size_t number = repository; number <= merge->changes->checkout_count; number++)
        if (main_of(merge, number) == repository && read_checkout_state(merge, number) < 0)
            return -1;
    return 0;
}

/* What a ref is to hold once this is applied. */
static char *result_of(const struct merge *merge, size_t checkout, const char *name)
{
    const struct change *change = find_value(merge, checkout, name);
    const char *now = git_ref(state_of(merge, checkout)->refs, name);

    if (change && decision_of(merge, change) == DECISION_WRITE)
        return content_value(&merge->set->content, &outcome_of(merge, change)->result);
    return now ? xstrdup(now) : NULL;
}

static char *commit_to_be(const struct merge *merge, size_t number, const char *head)
{
    if (git_ref_target(head))
        return result_of(merge, main_of(merge, number), git_ref_target(head));
    return head ? xstrdup(head) : NULL;
}

/* The user's next commit would conclude their merge on top of a HEAD that it did not start from. */
static bool has_own_merge(const struct merge *merge, size_t number)
{
    static const char *const names[] = {"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"};
    const struct checkout *checkout = changes_checkout(merge->changes, number);
    const struct checkout_state *state = state_of(merge, number);

    for (size_t i = 0; i < COUNT(names); i++) {
        AUTO_FREE char *path = path_join(checkout->folder, names[i]);
        AUTO_FD int file = open_beneath(merge->roots[checkout->tree], path, O_PATH, 0);

        if ((git_ref(state->refs, names[i]) || file >= 0) &&
            !changes_find_git(merge->changes, number, names[i]))
            return true;
    }
    return false;
}

static bool can_switch(const struct merge *merge, size_t number, const json_t *checked_out)
{
    const struct checkout_state *state = state_of(merge, number);
    const char *head = git_ref(state->refs, "HEAD"), *wanted = state->head[AFTER];
    const char *commit = rewritten_unsigned(merge->rewritten, git_ref(state->refs, GIT_HEAD_ID));
    AUTO_FREE char *result = commit_to_be(merge, number, wanted);
    const struct change *branch = find_value(merge, main_of(merge, number), git_ref_target(wanted));
    const struct git *store = &state->store.git;

    if (git_same(head, wanted) && branch && outcome_of(merge, branch)->is_merged)
        return true;
    if (!git_same(rewritten_unsigned(merge->rewritten, result), state->commit[AFTER]))
        return false;
    if (git_ref_target(wanted) && git_same(head, wanted)) /* they are part of the way there */
        return (git_reaches(store, commit, state->commit[BEFORE]) ||
                (!merge->options.is_undo && branch &&
                 decision_of(merge, branch) == DECISION_WRITE)) &&
               git_reaches(store, state->commit[AFTER], commit);
    return git_same(rewritten_unsigned(merge->rewritten, head), state->head[BEFORE]) &&
           git_same(commit, state->commit[BEFORE]) &&
           !(git_ref_target(wanted) && json_object_get(checked_out, git_ref_target(wanted)));
}

static bool keeps_branch(const struct checkout_state *state)
{
    return git_ref_target(state->head[BEFORE]) && git_same(state->head[BEFORE], state->head[AFTER]);
}

static bool can_follow(const struct merge *merge, size_t number, const json_t *checked_out)
{
    struct checkout_state *state = state_of(merge, number);
    const char *head = git_ref(state->refs, "HEAD");
    const struct git *store = &state->store.git;

    if (!state->has_moved || !head || !state->head[AFTER] || merge->options.keeps_git)
        return true;
    if (has_own_merge(merge, number))
        return false;
    state->has_arrived = !merge->options.is_undo &&
                         rewritten_is_in(merge->rewritten, store, state->commit[AFTER],
                                         git_ref(state->refs, GIT_HEAD_ID)) &&
                         !git_reaches(store, state->commit[BEFORE], state->commit[AFTER]);
    if (state->has_arrived)
        return true;
    if (keeps_branch(state))
        return git_same(head, state->head[BEFORE]);
    return can_switch(merge, number, checked_out) ||
           (merge->options.force && !git_ref_target(state->head[AFTER]));
}

static bool will_write(const struct merge *merge, const struct change *change)
{
    return change && decision_of(merge, change) == DECISION_WRITE;
}

static int merge_checkout(const struct merge *merge, size_t number, const json_t *checked_out)
{
    struct checkout_state *state = state_of(merge, number);
    const struct change *head = find_value(merge, number, "HEAD");
    const struct change *index = find_value(merge, number, "index");

    state->follows = can_follow(merge, number, checked_out);
    if (will_write(merge, head)) {
        if (read_current_ref(merge, head) < 0)
            return -1;
        if (change_is_noop(head) || state->has_arrived ||
            node_equal(&outcome_of(merge, head)->seen, &head->after))
            outcome_of(merge, head)->decision = DECISION_SKIP;
    }
    if (!state->work && will_write(merge, index) && change_is_noop(index))
        outcome_of(merge, index)->decision = DECISION_SKIP;
    if (!index || !state->follows)
        return 0;
    if (!will_write(merge, index)) { /* it came with the branch, and now the files follow */
        state->merged = listing_copy(state->index);
        return content_listing(&merge->set->content, &index->after, &state->box_side);
    }
    if (change_is_noop(index) && !state->has_moved) {
        outcome_of(merge, index)->decision = DECISION_SKIP;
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
            is_asked |= will_write(merge, change);
            has_changed |= !change_is_noop(change);
        }
    return is_asked && has_changed;
}

static int read_checked_out(const struct merge *merge, size_t repository, json_t **paths)
{
    const struct checkout_state *state = state_of(merge, repository);

    return git_ref(state->refs, "HEAD") ? git_checked_out(&state->git, paths) : 0;
}

static int merge_repository(struct merge *merge, size_t repository)
{
    json_auto_t *checked_out = NULL;

    if (merge_read_repository(merge, repository) < 0 ||
        read_checked_out(merge, repository, &checked_out) < 0)
        return -1;
    CHANGES_FOREACH (change, merge->changes)
        if (change_repository(merge->changes, change) == repository && will_write(merge, change) &&
            ((change->git == GIT_REF && merge_ref(merge, change) < 0) ||
             (change->git == GIT_STASH &&
              merge_stash(merge, change, !merge->options.keeps_git) < 0)))
            return -1;
    for (size_t number = repository; number <= merge->changes->checkout_count; number++)
        if (main_of(merge, number) == repository && merge_checkout(merge, number, checked_out) < 0)
            return -1;
    return 0;
}

/* The files of a repository that was left out would pass for work that was never committed. */
static void hold_files(const struct merge *merge, const struct change *left_out)
{
    struct checkout_state *state = state_of(merge, left_out->checkout);

    if (decision_of(merge, left_out) == DECISION_LEFT_OUT && !merge->options.force &&
        !state->refs) {
        state->refs = allocated(json_object());
        state->has_moved = state->follows = true;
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
        if (change_is_git_value(change) && will_write(merge, change) &&
            !state_of(merge, change->checkout)->folder)
            outcome_of(merge, change)->decision = DECISION_SKIP;
    }
    return 0;
}

/* Its HEAD, index, files, and what is in progress there. */
static bool is_of_checkout(const struct merge *merge, const struct change *change, size_t number)
{
    if (change->checkout != number || decision_of(merge, change) == DECISION_NOT_SELECTED ||
        decision_of(merge, change) == DECISION_LEFT_OUT)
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
        if (is_of_checkout(merge, change, number) &&
            decision_of(merge, change) == DECISION_CONFLICT)
            return true;
    return false;
}

static bool is_in_commits(const struct merge *merge, const struct change *change)
{
    if (change->git == GIT_INDEX)
        return !change_is_listed(merge->changes, change);
    if (change->tracking >= TRACKING_COMMITTED || (change_is_noop(change) && !change->tracking))
        return true;
    if (change->git != GIT_NONE || !change_is_folder(change) ||
        change_is_listed(merge->changes, change))
        return false;
    for (const struct change *inner = change + 1; changes_are_nested(merge->changes, change, inner);
         inner++)
        if (decision_of(merge, inner) == DECISION_NEEDS_BRANCH)
            return false;
    return true;
}

static void leave_checkout(struct merge *merge, size_t number)
{
    const struct checkout_state *state = state_of(merge, number);
    const struct change *head = find_value(merge, number, "HEAD");
    const char *branch = git_ref_target(state->head[AFTER]);
    bool any_waits = false;

    for (size_t i = merge->changes->count; i-- > 0;) {
        const struct change *change = &merge->changes->items[i];

        if (!is_of_checkout(merge, change, number) || change == head)
            continue;
        merge->outcomes[i].decision =
            is_in_commits(merge, change) ? DECISION_ON_BRANCH : DECISION_NEEDS_BRANCH;
        any_waits |= merge->outcomes[i].decision == DECISION_NEEDS_BRANCH;
    }
    if (merge->options.is_undo)
        merge_conflict(merge, head,
                       "you have since switched branches, committed or started a merge");
    else if (!branch)
        merge_conflict(merge, head,
                       "the box ended on a detached HEAD, and your HEAD has since moved");
    else {
        outcome_of(merge, head)->decision = any_waits ? DECISION_NEEDS_BRANCH : DECISION_ON_BRANCH;
        strv_take(&merge->notes, xformat("the box's commits are on the branch %s; %s was left "
                                         "unchanged, because its HEAD has since moved",
                                         text_after(branch, "refs/heads/") ?: branch,
                                         state->work ?: state->folder));
    }
}

/* The two sides of a sync must end on the same branch, or each would seem to have switched. */
static void refuse_to_diverge(const struct merge *merge, size_t number)
{
    CHANGES_FOREACH (change, merge->changes)
        if (is_of_checkout(merge, change, number) && !change_is_noop(change))
            outcome_of(merge, change)->decision = DECISION_BLOCKED;
    merge_conflict(merge, find_value(merge, number, "HEAD"),
                   "one side switched branches or began a merge, while the other changed that "
                   "checkout too");
}

/* A worktree that the box never saw has only a HEAD and an index, which cannot go on a branch. */
static void refuse_checkout(const struct merge *merge, size_t number)
{
    CHANGES_FOREACH (change, merge->changes)
        if (is_of_checkout(merge, change, number) && will_write(merge, change))
            merge_conflict(merge, change, "HEAD has since moved in that worktree");
}

static bool is_rebasing(const struct checkout_state *state, const char *branch)
{
    static const char *const files[] = {"rebase-merge/head-name", "rebase-apply/head-name"};

    for (size_t i = 0; i < COUNT(files); i++) {
        AUTO_FREE char *path = path_join(state->folder, files[i]), *text = NULL;

        if (read_file(AT_FDCWD, path, PATH_MAX, &text, NULL) == 0 && text_after(text, branch) &&
            text_is(text_after(text, branch), "\n"))
            return true;
    }
    return false;
}

/* Moving a checked-out branch without its files would turn the next commit there into a revert. */
static const char *find_checkout_using(const struct merge *merge, const struct change *branch,
                                       const json_t *checked_out)
{
    const char *name = change_git_name(branch), *path = git_ref(checked_out, name);
    bool is_known = false;

    for (size_t number = 1; number <= merge->changes->checkout_count; number++) {
        const struct checkout_state *state = state_of(merge, number);

        if (main_of(merge, number) != branch->checkout || !state->work ||
            (!git_same(git_ref_target(git_ref(state->refs, "HEAD")), name) &&
             !is_rebasing(state, name)))
            continue;
        if (!state->follows || !state->has_moved || state->has_arrived ||
            decision_of(merge, find_value(merge, number, "HEAD")) == DECISION_NOT_SELECTED)
            return state->work;
        is_known = true;
    }
    /* For a bare repository git names the folder itself. */
    return is_known || git_same(path, state_of(merge, branch->checkout)->folder) ? NULL : path;
}

static int guard_branches(const struct merge *merge, size_t repository)
{
    json_auto_t *checked_out = NULL;

    if (read_checked_out(merge, repository, &checked_out) < 0)
        return -1;
    CHANGES_FOREACH (change, merge->changes) {
        const char *checkout_path =
            change->checkout == repository && change->git == GIT_REF && will_write(merge, change)
                ? find_checkout_using(merge, change, checked_out)
                : NULL;

        if (checkout_path)
            merge_conflict(merge, change,
                           "it is checked out in %s, which cannot be updated; finish or abort the "
                           "git operation in progress there, or switch to another branch",
                           checkout_path);
    }
    return 0;
}

/* An undo removes a new git folder whole, so it must hold nothing that the user has added. */
static void guard_removal(const struct merge *merge, const struct change *folder)
{
    const struct checkout_state *state = state_of(merge, folder->checkout);
    bool is_used = !listing_is_empty(state->merged ?: state->index);
    const char *name;
    json_t *value;

    json_object_foreach (state->refs, name, value)
        is_used |= text_after(name, "refs/") && !find_value(merge, folder->checkout, name);
    CHANGES_FOREACH (change, merge->changes)
        if (change->checkout == folder->checkout && change_is_git_value(change) &&
            will_write(merge, change)) {
            is_used |= !node_equal(&outcome_of(merge, change)->seen, &change->before);
            outcome_of(merge, change)->decision = DECISION_SKIP;
        }
    if (is_used || !git_same(git_ref(state->refs, GIT_HEAD_ID), state->commit[BEFORE]))
        merge_conflict(merge, folder, "you have used git there since");
}

/* An undo must know where each checkout stood. */
static int record_head(struct merge *merge, size_t number)
{
    const struct checkout_state *state = state_of(merge, number);
    const struct checkout_state *main = state_of(merge, main_of(merge, number));
    AUTO_FREE char *result = result_of(merge, number, "HEAD");
    const char *heads[] = {git_ref(state->refs, "HEAD"), result};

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
        struct checkout_state *state = state_of(merge, number);

        if (!state->folder || !find_value(merge, number, "HEAD"))
            continue;
        if (state->follows && !state->has_arrived && !merge->options.is_undo &&
            git_ref(state->refs, "HEAD") && git_ref_target(state->head[AFTER]) &&
            !git_same(git_ref(state->refs, "HEAD"), state->head[AFTER]) &&
            !git_same(state->commit[BEFORE], state->commit[AFTER]) && has_conflicts(merge, number))
            state->follows = false; /* as `git switch` would refuse */
        if (!state->follows && state->work && (merge->options.is_live || merge->options.is_sync))
            refuse_to_diverge(merge, number);
        else if (!state->follows && state->work)
            leave_checkout(merge, number);
        else if (!state->follows)
            refuse_checkout(merge, number);
        if (record_head(merge, number) < 0)
            return -1;
    }
    for (size_t number = 1; number <= count; number++)
        if (main_of(merge, number) == number && state_of(merge, number)->folder &&
            guard_branches(merge, number) < 0)
            return -1;
    CHANGES_FOREACH (change, merge->changes)
        if (change->git == GIT_FOLDER && change->after.kind == KIND_NONE &&
            will_write(merge, change))
            guard_removal(merge, change);
    return 0;
}
