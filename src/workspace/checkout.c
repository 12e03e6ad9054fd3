#include "workspace/checkout.h"

#include "base/alloc.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/git.h"
#include "workspace/refs.h"

static const char *inner_path(const struct change *change)
{
    return change->path + change->git_offset;
}

bool change_is_branch(const struct change *change)
{
    return change->git == GIT_REF && text_after(inner_path(change), "refs/heads/");
}

/* A branch that the box only moved back has no commit to merge. */
bool checkout_has_merged(const struct merge *merge, const struct change *branch)
{
    AUTO_FREE char *folder = merge_git_folder(merge, branch);
    struct ref_id before = ref_id_in(&merge->content, &branch->before);
    struct ref_id after = ref_id_in(&merge->content, &branch->after);
    const char *yours = step_of(merge, branch)->yours.hex;

    return *after.hex && *yours && git_reaches(folder, yours, after.hex) &&
           !(*before.hex && git_reaches(folder, before.hex, after.hex));
}

bool checkout_is_stopped(const struct merge *merge, const struct change *change)
{
    return step_of(merge, change)->verdict == VERDICT_SENSITIVE && change->git == GIT_CONTROL &&
           git_is_progress(inner_path(change));
}

/* Whether `change` is in the git folder of `other`, or in a worktree's that shares that ref. */
static bool shares_folder(const struct change *change, const struct change *other)
{
    if (change->tree != other->tree || change->git == GIT_NONE)
        return false;

    AUTO_FREE char *folder = change_git_folder(other), *own = change_git_folder(change);
    AUTO_FREE char *worktrees = path_join(folder, "worktrees");
    return text_is(own, folder) || (other->git == GIT_REF && path_within(own, worktrees));
}

/* An index or a HEAD makes sense only with the refs that it was written beside. */
static bool block_checkouts(const struct merge *merge, const struct change *held)
{
    bool has_index = false;

    for (size_t i = 0; i < merge->changes.count; i++) {
        const struct change *change = &merge->changes.items[i];

        if ((change->git != GIT_INDEX && change->git != GIT_HEAD) || !shares_folder(change, held))
            continue;
        merge_block(merge, change);
        has_index |= change->git == GIT_INDEX && change->is_pending;
    }
    return has_index;
}

/* The folder of the workspace whose `.git` holds a change, or else all of the workspace. */
static char *work_tree_of(const struct change *change)
{
    const char *part = change->path;

    while (change->tree == 0 && *part && !text_after(part, ".git/"))
        part = next_part(part);
    return xstrndup(change->path,
                    *part && part > change->path ? (size_t)(part - change->path) - 1 : 0);
}

/* Objects go all the same: they harm nothing, and `git merge` needs them. */
static void block_repository(const struct merge *merge, const char *top)
{
    for (size_t i = 0; i < merge->changes.count; i++) {
        const struct change *change = &merge->changes.items[i];

        if (!change->is_ignored && change->git != GIT_OBJECT &&
            (change->tree ? !*top : path_within(change->path, top) != NULL))
            merge_block(merge, change);
    }
}

/* Whether the box ended on `branch`, in the git folder that holds `change`. */
static bool was_on(const struct merge *merge, const struct change *change,
                   const struct change *branch)
{
    AUTO_FREE char *folder = change_git_folder(change), *path = path_join(folder, "HEAD");
    AUTO_FREE char *wanted = xformat("ref: %s\n", inner_path(branch)), *head = NULL;
    const struct change *moved = changes_find(&merge->changes, change->tree, path);

    if (moved)
        head = content_text(&merge->content, &moved->after, REF_TEXT_MAX);
    else
        read_regular(merge->roots[change->tree], path, REF_TEXT_MAX, &head);
    return head && text_is(head, wanted);
}

/* The merge has made a newer index, and newer notes such as ORIG_HEAD. */
static void drop_checkout(const struct merge *merge, const struct change *branch)
{
    for (size_t i = 0; i < merge->changes.count; i++) {
        const struct change *change = &merge->changes.items[i];
        struct step *step = &merge->steps[i];
        bool is_note = change->git == GIT_NOTE && !change_is_folder(change) &&
                       !strchr(inner_path(change), '/');

        if ((change->git == GIT_INDEX || is_note) && shares_folder(change, branch) &&
            (step->verdict == VERDICT_WRITE || step->verdict == VERDICT_CONFLICT) &&
            was_on(merge, change, branch))
            step->verdict = VERDICT_NEEDLESS;
    }
}

/* A ref must never come to name an object that stayed behind. */
static void block_refs(const struct merge *merge, size_t tree)
{
    for (size_t i = 0; i < merge->changes.count; i++) {
        const struct change *change = &merge->changes.items[i];

        if (change->tree == tree &&
            (change->git == GIT_REF || change->git == GIT_HEAD || change->git == GIT_INDEX))
            merge_block(merge, change);
    }
}

void checkout_judge(const struct merge *merge)
{
    const struct changes *changes = &merge->changes;
    AUTO_STRV struct strv held = {0};

    for (const struct change *change = changes->items; change < changes_end(changes); change++) {
        const struct step *step = step_of(merge, change);
        bool conflicts = step->verdict == VERDICT_CONFLICT;

        if (step->is_merged)
            drop_checkout(merge, change);
        if (conflicts && change->git == GIT_OBJECT)
            block_refs(merge, change->tree);
        if (checkout_is_stopped(merge, change) ||
            (conflicts && (change_is_branch(change) || change->git == GIT_HEAD) &&
             block_checkouts(merge, change))) {
            AUTO_FREE char *top = work_tree_of(change);

            strv_add_once(&held, top);
        }
    }
    STRV_FOREACH (top, &held)
        block_repository(merge, top);
}
