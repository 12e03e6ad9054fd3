/*
 * Each change is judged by what the tree has now. If that is the change's "after", it is done; if
 * its "before", it is to be written; anything else is the user's work, and a conflict. No journal
 * is needed: after a crash the same question finds what is left to do.
 */
#include "workspace/merge.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/checkout.h"
#include "workspace/git.h"
#include "workspace/lineage.h"

int merge_open(const struct run *run, struct merge *merge)
{
    bool any_pending = false;

    if (changes_read(run, &merge->changes) < 0 || lineage_read(run, merge) < 0)
        return -1;
    memcpy(merge->id, run->id, sizeof merge->id);
    merge->steps = xalloc(merge->changes.count * sizeof *merge->steps);
    for (size_t i = 0; i < merge->changes.count; i++)
        if (merge->changes.items[i].is_pending) {
            merge->steps[i].verdict = VERDICT_WRITE;
            any_pending = true;
        }
    return any_pending ? content_open(run, &merge->content) : 0;
}

int merge_add_root(struct merge *merge, const char *path)
{
    int *root = &merge->roots[merge->root_paths.count];

    strv_add(&merge->root_paths, path);
    *root = open_folder(-1, path);
    return *root < 0 ? fail_errno("cannot open %s", path) : 0;
}

void merge_close(struct merge *merge)
{
    changes_free(&merge->changes);
    free(take(&merge->steps));
    content_close(&merge->content);
    json_decref(take(&merge->lineage));
    for (size_t i = 0; i < WORKSPACE_TREES_MAX; i++)
        fd_close(&merge->roots[i]);
    strv_free(&merge->root_paths);
}

char *merge_git_folder(const struct merge *merge, const struct change *change)
{
    AUTO_FREE char *inner = change_git_folder(change);

    return path_join(merge->root_paths.items[change->tree], inner);
}

static bool is_held(const struct step *step)
{
    return step->verdict >= VERDICT_SENSITIVE;
}

static void conflict(struct step *step, const char *why)
{
    step->verdict = VERDICT_CONFLICT;
    step->why = why;
}

static int look(const struct merge *merge, struct ref_reader *refs, const struct change *change)
{
    struct step *step = step_of(merge, change);
    AUTO_FD int dir = open_parent(merge->roots[change->tree], change->path);
    struct stat status = {0};

    if (dir < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
        return -1;
    if (dir >= 0 && node_read(dir, path_name(change->path), &step->seen, &status) < 0)
        return -1;
    step->signature = signature_of(&status);
    return change->git == GIT_REF ? ref_read(refs, change, &step->seen) : 0;
}

/* Any `git status` rewrites the index, so only its entries tell whether the user changed it. */
static enum verdict compare_index(const struct merge *merge, const struct change *change)
{
    const char *root = merge->root_paths.items[change->tree];
    AUTO_FREE char *folder = merge_git_folder(merge, change);
    AUTO_FREE char *index = path_join(root, change->path);
    AUTO_FREE char *before = path_join(merge->content.path, change->before.hash.hex);
    AUTO_FREE char *after = path_join(merge->content.path, change->after.hash.hex);
    struct hash now = git_index_entries(folder, index);

    if (!*now.hex)
        return VERDICT_CONFLICT;
    if (lineage_has_entries(merge, change, &now) ||
        text_is(now.hex, git_index_entries(folder, before).hex))
        return VERDICT_WRITE;
    return text_is(now.hex, git_index_entries(folder, after).hex) ? VERDICT_NEEDLESS
                                                                  : VERDICT_CONFLICT;
}

static enum verdict compare(const struct merge *merge, const struct change *change)
{
    const struct node *before = &change->before, *after = &change->after;
    const struct node *now = &step_of(merge, change)->seen;

    if (node_equal(now, after))
        return VERDICT_NEEDLESS;
    if (node_equal(now, before) || lineage_has(merge, change, now))
        return VERDICT_WRITE;
    /* A new folder is open to its owner until it is filled. With any other mode, it is the user's.
     */
    if (now->kind == KIND_DIR && after->kind == KIND_DIR && before->kind != KIND_DIR)
        return now->mode == (after->mode | S_IRWXU) ? VERDICT_WRITE : VERDICT_NEEDLESS;
    /* No rename swaps a folder with a file, so a crash can leave neither. */
    if (now->kind == KIND_NONE && (before->kind == KIND_DIR) != (after->kind == KIND_DIR))
        return VERDICT_WRITE;
    if (change->git == GIT_NOTE || (change->git == GIT_OBJECT && now->kind == after->kind))
        return VERDICT_NEEDLESS;
    if (change->git == GIT_INDEX && now->kind == KIND_FILE)
        return compare_index(merge, change);
    return VERDICT_CONFLICT;
}

static const char *describe_conflict(const struct change *change, const struct node *now)
{
    if (change->git == GIT_REF)
        return "you moved it meanwhile";
    return now->kind == KIND_NONE             ? "you deleted it meanwhile"
           : change->before.kind == KIND_NONE ? "you have one that the box did not see"
                                              : "you changed it meanwhile";
}

static void judge_conflict(const struct merge *merge, struct ref_reader *refs,
                           const struct change *change, bool forces)
{
    struct step *step = step_of(merge, change);

    if (change->git == GIT_REF || change->git == GIT_HEAD)
        step->yours = ref_read_id(refs, change);
    step->is_merged = change_is_branch(change) && checkout_has_merged(merge, change);
    if (step->is_merged)
        step->verdict = VERDICT_NEEDLESS;
    else if (forces)
        step->verdict = VERDICT_WRITE;
    else
        conflict(step, describe_conflict(change, &step->seen));
}

static void judge_alone(const struct merge *merge, struct ref_reader *refs,
                        const struct change *change, bool forces)
{
    struct step *step = step_of(merge, change);

    if (change->left_out)
        conflict(step, change->left_out);
    else if (look(merge, refs, change) < 0)
        conflict(step, "yours cannot be read");
    else if ((step->verdict = compare(merge, change)) == VERDICT_CONFLICT)
        judge_conflict(merge, refs, change, forces);
}

/* Whether the folder at `path` has anything in it that the box did not delete. */
static bool holds_others(const struct merge *merge, size_t tree, const char *path)
{
    AUTO_STRV struct strv names = {0};

    if (list_dir(merge->roots[tree], path, &names) < 0)
        return true;
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *inner = path_join(path, name);
        const struct change *change = changes_find(&merge->changes, tree, inner);

        if (!change || !change->is_pending || change->after.kind != KIND_NONE ||
            (step_of(merge, change)->seen.kind == KIND_DIR && holds_others(merge, tree, inner)))
            return true;
    }
    return false;
}

/* Finds the file or link that stands where `path` needs a folder; NULL if there is none. */
static char *find_obstacle(int root, const char *path)
{
    AUTO_FD int dir = open_parent(root, path);

    if (dir >= 0 || errno == ENOENT)
        return NULL;

    AUTO_FREE char *parent = path_parent(path);
    return find_obstacle(root, parent) ?: take(&parent);
}

/* On a file system that ignores case, the new name may just be the old file. */
static bool is_own_source(const struct merge *merge, const struct change *change)
{
    const struct step *step = step_of(merge, change);

    return change->partner && change->after.kind == KIND_NONE &&
           strcasecmp(change->path, change->partner->path) == 0 &&
           signature_equal(&step->signature, &step_of(merge, change->partner)->signature);
}

static void judge_place(const struct merge *merge, const struct change *change)
{
    struct step *step = step_of(merge, change);
    bool is_deletion = change->after.kind == KIND_NONE;
    AUTO_FREE char *obstacle = find_obstacle(merge->roots[change->tree], change->path);
    const struct change *clearing =
        obstacle ? changes_find(&merge->changes, change->tree, obstacle) : NULL;

    if (obstacle && (!clearing || !clearing->is_pending || node_has_content(&clearing->after) ||
                     step_of(merge, clearing)->verdict == VERDICT_NEEDLESS))
        conflict(step, "a file or link stands where its folder was");
    else if (is_own_source(merge, change))
        conflict(step, "this file system ignores case; rename it yourself");
    else if (step->seen.kind == KIND_DIR && change->after.kind != KIND_DIR &&
             holds_others(merge, change->tree, change->path)) {
        conflict(step, "you have other files in this folder");
        step->verdict = is_deletion ? VERDICT_STAYS : VERDICT_CONFLICT;
    }
    if (change->git == GIT_NOTE && step->verdict != VERDICT_WRITE)
        step->verdict = VERDICT_NEEDLESS;
}

static bool waits(const struct merge *merge, const struct change *change)
{
    const struct step *step = step_of(merge, change);

    return is_held(step) || (step->verdict == VERDICT_UNWANTED && change->is_pending);
}

bool merge_block(const struct merge *merge, const struct change *change)
{
    struct step *step = step_of(merge, change);

    if (step->verdict != VERDICT_WRITE)
        return false;
    step->verdict = VERDICT_BLOCKED;
    return true;
}

/* A folder and what is in it depend on each other. Returns whether it held anything back. */
static bool block_nested(const struct merge *merge, const struct change *outer)
{
    const struct changes *changes = &merge->changes;
    enum kind seen = step_of(merge, outer)->seen.kind;
    bool is_in_the_way = seen != KIND_NONE && seen != KIND_DIR && waits(merge, outer);
    bool blocked = false, any_waits = false, any_goes = false;

    for (const struct change *inner = outer + 1; changes_nest(changes, outer, inner); inner++) {
        if (is_in_the_way)
            blocked |= merge_block(merge, inner);
        any_waits |= waits(merge, inner);
        any_goes |= !waits(merge, inner);
    }

    bool is_emptied = seen == KIND_DIR && outer->after.kind != KIND_DIR;
    bool would_be_empty = seen == KIND_NONE && outer->after.kind == KIND_DIR && !any_goes;
    return (any_waits && (is_emptied || would_be_empty) && merge_block(merge, outer)) || blocked;
}

static void block_dependents(const struct merge *merge)
{
    const struct changes *changes = &merge->changes;

    checkout_judge(merge);
    for (bool again = true; again;) {
        again = false;
        for (size_t i = changes->count; i-- > 0;) {
            const struct change *change = &changes->items[i];

            if (change->partner && waits(merge, change->partner))
                again |= merge_block(merge, change);
            again |= block_nested(merge, change);
        }
    }
}

void merge_judge(struct merge *merge, bool takes_sensitive, bool forces)
{
    const struct changes *changes = &merge->changes;

    for (size_t tree = 0; tree < merge->root_paths.count; tree++) {
        AUTO_REF_READER struct ref_reader refs = {merge->roots[tree]};

        for (size_t i = 0; i < changes->count; i++)
            if (changes->items[i].tree == tree && merge->steps[i].verdict == VERDICT_WRITE)
                judge_alone(merge, &refs, &changes->items[i], forces);
    }
    for (size_t i = 0; i < changes->count; i++) {
        struct step *step = &merge->steps[i];

        if (step->verdict == VERDICT_WRITE)
            judge_place(merge, &changes->items[i]);
        if (changes->items[i].sensitive && !takes_sensitive &&
            (step->verdict == VERDICT_WRITE || step->verdict == VERDICT_CONFLICT))
            step->verdict = VERDICT_SENSITIVE;
    }
    block_dependents(merge);
}
