/*
 * A git folder holds both data, which a plain apply takes so that commits survive, and orders to
 * git, which it must not. Data is a short list, and anything odd about it makes it sensitive too.
 *
 * Git takes any folder with the right names in it for a repository, wherever it lies. The box can
 * make such a folder around files that looked harmless when an earlier run wrote them, so a new one
 * is sensitive throughout, unless it is called .git: all in there was always judged as git's.
 */
#include "workspace/classify.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/git.h"
#include "workspace/refs.h"

struct tree {
    const struct plan *plan;
    const struct content *content;
    struct changes *changes;
    size_t number;
    int base;        /* holds whatever did not change: the mirror, or the live folder */
    json_t *folders; /* what is known of each folder so far: an enum folder by its path */
};

enum folder { FOLDER_PLAIN, FOLDER_GIT, FOLDER_NEW_GIT, FOLDER_REMOVED_GIT };
enum { BEFORE = 1, AFTER = 2 };

static bool exists(int root, const char *path)
{
    AUTO_FD int fd = open_beneath(root, path, O_PATH | O_NOFOLLOW, 0);

    return fd >= 0;
}

static unsigned when_present(const struct tree *tree, const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    const struct change *change = changes_find(tree->changes, tree->number, path);

    if (!change)
        return exists(tree->base, path) ? BEFORE | AFTER : 0;
    return (change->before.kind != KIND_NONE ? BEFORE : 0) |
           (change->after.kind != KIND_NONE ? AFTER : 0);
}

static enum folder examine_folder(const struct tree *tree, const char *path)
{
    unsigned head = when_present(tree, path, "HEAD");

    if (is_dot_git(path_name(path)))
        return head == BEFORE ? FOLDER_REMOVED_GIT : FOLDER_GIT;
    if (!head)
        return FOLDER_PLAIN;

    unsigned body = when_present(tree, path, "objects") | when_present(tree, path, "commondir");
    if (!body)
        return FOLDER_PLAIN;
    if (!(head & body & BEFORE))
        return FOLDER_NEW_GIT;
    return head & AFTER ? FOLDER_GIT : FOLDER_REMOVED_GIT;
}

static enum folder folder_kind(const struct tree *tree, const char *path)
{
    if (!json_object_get(tree->folders, path))
        json_object_set_new_nocheck(tree->folders, path, json_integer(examine_folder(tree, path)));
    return (enum folder)json_integer_value(json_object_get(tree->folders, path));
}

/* Finds the innermost git folder that is or holds the path, and sets git_offset. */
static enum folder find_git_folder(const struct tree *tree, struct change *change)
{
    AUTO_FREE char *path =
        change_is_folder(change) ? xstrdup(change->path) : path_parent(change->path);
    enum folder kind;

    while ((kind = folder_kind(tree, path)) == FOLDER_PLAIN && *path)
        *(strrchr(path, '/') ?: path) = '\0';
    change->git_offset = strlen(path) + (change->path[strlen(path)] == '/');
    return kind;
}

static int restate_refs(const struct tree *tree)
{
    AUTO_STRV struct strv folders = {0};

    for (size_t i = 0; i < tree->changes->count; i++) {
        struct change *change = &tree->changes->items[i];

        if (change->tree != tree->number || find_git_folder(tree, change) != FOLDER_GIT)
            continue;

        const char *inner = change->path + change->git_offset;
        AUTO_FREE char *folder = change_git_folder(change);
        if (path_within(inner, "refs") || text_is(inner, "packed-refs"))
            strv_add_once(&folders, folder);
    }
    STRV_FOREACH (folder, &folders)
        if (refs_restate(tree->changes, tree->number, folder, tree->base, tree->content) < 0)
            return -1;
    return 0;
}

static bool holds_ref(const struct tree *tree, const struct node *node)
{
    if (!tree->content || node->kind != KIND_FILE)
        return true;

    AUTO_FREE char *text = content_text(tree->content, node, REF_TEXT_MAX);
    return text && ref_text_is_valid(text);
}

/* Why a change to something that is data by its name is not just that; NULL if it is. */
static const char *doubt_data(const struct tree *tree, const struct change *change)
{
    enum kind before = change->before.kind, after = change->after.kind;
    bool stays = before != KIND_NONE && after != KIND_NONE;
    AUTO_FREE char *folder = change_git_folder(change);

    if (before == KIND_LINK || after == KIND_LINK)
        return "a link in a git folder";
    /* When branch a gives way to a/b, its reflog turns into a folder. */
    if (stays && (before == KIND_DIR || after == KIND_DIR) &&
        (before == after || !text_after(change->path + change->git_offset, "logs/refs/")))
        return "git internals";
    if (change->git == GIT_OBJECT && stays &&
        !text_is(change->before.hash.hex, change->after.hash.hex))
        return "rewrites a git object";
    if (change->git == GIT_PACKED_REFS && tree->content) /* or it would have been restated */
        return "git internals";
    if ((change->git == GIT_REF || change->git == GIT_HEAD) && !holds_ref(tree, &change->after))
        return "not a git ref";
    if ((change->git == GIT_HEAD || change->git == GIT_INDEX) &&
        plan_is_foreign(tree->plan, tree->number, folder))
        return "another git worktree";
    return NULL;
}

static const char *judge_git(const struct tree *tree, struct change *change)
{
    enum folder kind = find_git_folder(tree, change);
    const char *inner = change->path + change->git_offset;

    if (!change_is_folder(change) && is_dot_git(path_name(change->path)))
        return "points git elsewhere";
    if (kind == FOLDER_PLAIN)
        return NULL;
    change->git = kind == FOLDER_GIT ? git_part_of(inner, change_is_folder(change)) : GIT_CONTROL;
    if (kind != FOLDER_GIT)
        return kind == FOLDER_NEW_GIT ? "in a new git folder" : "removes a git repository";
    if (change->git == GIT_CONTROL)
        return git_control_reason(inner);

    const char *doubt = doubt_data(tree, change);
    if (doubt && change->git != GIT_HEAD && change->git != GIT_INDEX)
        change->git = GIT_CONTROL;
    else if (change_is_folder(change) && change->git == GIT_REF)
        change->git = GIT_NOTE;
    return doubt;
}

static bool has_same_entries(const struct tree *tree, const struct change *change)
{
    AUTO_FREE char *inner = change_git_folder(change);
    AUTO_FREE char *folder = path_join(tree->plan->trees[tree->number].lower, inner);
    AUTO_FREE char *before = path_join(tree->content->path, change->before.hash.hex);
    AUTO_FREE char *after = path_join(tree->content->path, change->after.hash.hex);

    if (change->before.kind != KIND_FILE || change->after.kind != KIND_FILE || change->left_out)
        return false;

    struct hash entries = git_index_entries(folder, before);
    return *entries.hex && text_is(entries.hex, git_index_entries(folder, after).hex);
}

/* Git's own housekeeping in the box, which the host's repository is better off without. */
static bool is_housekeeping(const struct tree *tree, const struct change *change)
{
    switch (change->git) {
    case GIT_LOCK:
        return true;
    case GIT_OBJECT: /* the user may have come to need what the box pruned */
        return change->before.kind != KIND_NONE;
    case GIT_INDEX:
        return tree->content && has_same_entries(tree, change);
    default:
        return false;
    }
}

static int classify_tree(struct tree *tree)
{
    const struct plan *plan = tree->plan;
    const char *base = plan->trees[tree->number].lower ?: plan->trees[tree->number].path;
    AUTO_FD int fd = tree->base = open_folder(-1, base);
    json_auto_t *folders = tree->folders = json_object();

    if (fd < 0 && !plan->is_live)
        return fail_errno("cannot open %s", base);
    if (tree->content && restate_refs(tree) < 0)
        return -1;
    json_object_clear(folders); /* restated refs are files too, and can make a git folder */
    for (size_t i = 0; i < tree->changes->count; i++) {
        struct change *change = &tree->changes->items[i];

        if (change->tree != tree->number)
            continue;

        bool is_link = change->before.kind == KIND_LINK || change->after.kind == KIND_LINK;
        const char *in_git = judge_git(tree, change);
        const char *reason = in_git ?: plan_reason(plan, tree->number, change->path, is_link);
        change->sensitive = reason ? xstrdup(reason) : NULL;
        if (!reason && is_housekeeping(tree, change))
            change->is_pending = false;
    }
    return 0;
}

int classify(const struct plan *plan, const struct content *content, struct changes *changes)
{
    for (size_t number = 0; number < plan->tree_count; number++)
        if (classify_tree(&(struct tree){plan, content, changes, number}) < 0)
            return -1;
    mark_ignored(changes);
    pair_renames(changes);
    return 0;
}
