/*
 * Classifying raw changes: which checkout each belongs to, and which are sensitive. A git folder
 * holds both data, which git itself transfers, and settings and hooks, which need --sensitive.
 *
 * Git treats any folder with the right names in it as a repository, wherever it lies. The box can
 * build such a folder around files that looked harmless when an earlier run wrote them. So all of a
 * new git folder is sensitive, unless it lies where git itself makes one, since files there were
 * always treated as git's.
 */
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/capture.h"
#include "workspace/git/settings.h"
#include "workspace/secrets/recognise.h"
#include <limits.h>

/* Checkouts: which git folder goes with which work tree */

/* Reads the first line of a file: the user's version, or the box's if the user had none. */
static char *line_at(const struct capture *capture, size_t tree, const char *folder,
                     const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    const struct change *change = changes_find(capture->changes, tree, path);
    char *text = NULL;

    if (change)
        return content_value(&capture->set->content,
                             change->before.kind ? &change->before : &change->after);
    if (read_regular(lower_layer(capture->lowers[tree], path), path, PATH_MAX, &text) == 0)
        text[strcspn(text, "\r\n")] = '\0';
    return text;
}

/* The place in the trees of `pointer`, which is written in the folder `from`; or NULL. */
static char *locate(const struct capture *capture, size_t *tree, const char *from,
                    const char *pointer)
{
    const struct strv *trees = &capture->changes->trees;
    AUTO_FREE char *base = path_join(trees->items[*tree], from);
    AUTO_FREE char *path = pointer ? path_absolute(base, pointer) : NULL;

    for (size_t i = 0; path && i < trees->count; i++)
        if (path_within(path, trees->items[i])) {
            *tree = i;
            return xstrdup(path_within(path, trees->items[i]));
        }
    return NULL;
}

/* Where the `.git` in the folder `work` leads, as a new string and in *git_tree; or NULL. */
static char *checkout_follow(const struct capture *capture, size_t tree, const char *work,
                             size_t *git_tree)
{
    AUTO_FREE char *pointer = line_at(capture, tree, work, ".git");

    *git_tree = tree;
    if (tree == 0 && !*work && capture->plan->own_git) { /* checked before the run */
        *git_tree = 1;
        return xstrdup(capture->plan->own_git);
    }
    return pointer ? locate(capture, git_tree, work, text_after(pointer, "gitdir: "))
                   : path_join(work, ".git");
}

/* Whether that is the git folder of a worktree whose files the box was not shown. */
static bool checkout_is_unseen(const struct capture *capture, size_t tree, const char *folder)
{
    AUTO_FREE char *pointer = line_at(capture, tree, folder, "gitdir");
    AUTO_FREE char *place = locate(capture, &tree, folder, pointer);

    return pointer && (!place || changes_tree_is_beside(capture->changes, tree));
}

char *checkout_config(const struct capture *capture, size_t tree, const char *folder,
                      bool is_after_box)
{
    AUTO_FREE char *path = path_join(folder, "config");
    const struct change *change = changes_find(capture->changes, tree, path);

    if (change)
        return content_path(&capture->set->content,
                            is_after_box ? &change->after : &change->before);
    return path_join(capture->plan->trees[tree].lower ?: "/dev/null", path);
}

/* Takes `work` for the work tree if its `.git` leads back. */
static bool try_work(const struct capture *capture, struct checkout *checkout, size_t tree,
                     char *work)
{
    AUTO_FREE char *owned = work;
    size_t git_tree;
    AUTO_FREE char *folder = work ? checkout_follow(capture, tree, work, &git_tree) : NULL;

    if (!folder || git_tree != checkout->tree || !text_is(folder, checkout->folder))
        return false;
    checkout->work_tree = tree;
    checkout->work = take(&owned);
    return true;
}

static void find_work(const struct capture *capture, struct checkout *checkout)
{
    const char *folder = checkout->folder;
    size_t tree = checkout->tree;

    if (text_is(path_name(folder), ".git") &&
        try_work(capture, checkout, tree, path_parent(folder)))
        return;
    if (try_work(capture, checkout, 0, xstrdup("")))
        return;

    AUTO_FREE char *config = checkout_config(capture, tree, folder, checkout->is_new);
    AUTO_FREE char *dot_git = checkout->main ? line_at(capture, tree, folder, "gitdir") : NULL;
    AUTO_FREE char *pointer =
        dot_git ? path_parent(dot_git) : git_config_value(config, "core.worktree");
    char *work = locate(capture, &tree, folder, pointer);
    try_work(capture, checkout, tree, work);
}

/* A new worktree is shown only where it differs from its commit, so its folder must be new. */
static bool is_valid_worktree(const struct capture *capture, const struct checkout *checkout)
{
    AUTO_FREE char *common = line_at(capture, checkout->tree, checkout->folder, "commondir");
    const struct change *top =
        checkout->work ? changes_find(capture->changes, checkout->work_tree, checkout->work) : NULL;

    return common && text_is(common, "../..") && top && top->before.kind == KIND_NONE &&
           (leads_to_worktrees(top->path) ||
            !plan_reason(capture->plan, top->tree, top->path, true));
}

static bool is_submodule(const char *folder)
{
    return text_after(folder, "modules/") || strstr(folder, "/modules/");
}

static bool is_new_folder(const struct capture *capture, size_t tree, const char *folder)
{
    const struct change *change = changes_find(capture->changes, tree, folder);

    return change && change->before.kind == KIND_NONE;
}

static size_t checkout_of_folder(struct capture *capture, size_t tree, const char *folder,
                                 bool is_new);

static size_t add_checkout(struct capture *capture, size_t tree, const char *folder, bool is_new)
{
    AUTO_FREE char *common = line_at(capture, tree, folder, "commondir");
    AUTO_FREE char *list = path_parent(folder), *main = path_parent(list);
    struct checkout checkout = {tree, (char *)folder, .is_new = is_new};
    bool is_linked = common && text_is(path_name(list), "worktrees");

    if (is_linked && !(checkout.main = checkout_of_folder(capture, tree, main,
                                                          is_new_folder(capture, tree, main))))
        return 0;

    AUTO_FREE char *config = checkout_config(capture, tree, folder, is_new);
    checkout.format = is_linked ? changes_checkout(capture->changes, checkout.main)->format
                                : git_format_read(config);
    find_work(capture, &checkout);

    AUTO_FREE char *work = checkout.work;
    if (is_new && !(is_new_folder(capture, tree, folder) &&
                    (is_linked ? is_valid_worktree(capture, &checkout)
                               : !common && work &&
                                     (text_is(path_name(folder), ".git") || is_submodule(folder)))))
        return 0;
    return changes_add_checkout(capture->changes, &checkout);
}

/*
 * The number of the checkout with that git folder, which is added if need be. A new folder is one
 * only where git itself would make it: as .git, for a submodule or for a worktree. Else 0.
 */
static size_t checkout_of_folder(struct capture *capture, size_t tree, const char *folder,
                                 bool is_new)
{
    const struct changes *changes = capture->changes;

    for (size_t number = 1; number <= changes->checkout_count; number++)
        if (changes_checkout(changes, number)->tree == tree &&
            text_is(changes_checkout(changes, number)->folder, folder))
            return number;
    return add_checkout(capture, tree, folder, is_new);
}

/* Changes */

enum folder_kind {
    FOLDER_PLAIN,
    FOLDER_GIT,
    FOLDER_NEW_GIT,
    FOLDER_REMOVED_GIT,
    FOLDER_PRUNED,
    FOLDER_KINDS
};
enum { BEFORE = 1, AFTER = 2, TEMPLATE_MAX = 4096 };

struct folder {
    enum folder_kind kind;
    size_t checkout;
};

static unsigned when_present(const struct capture *capture, size_t tree, const char *folder,
                             const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    const struct change *change = changes_find(capture->changes, tree, path);
    AUTO_FD int fd = change ? -1
                            : open_beneath(lower_layer(capture->lowers[tree], path), path,
                                           O_PATH | O_NOFOLLOW, 0);

    if (!change)
        return fd >= 0 ? BEFORE | AFTER : 0;
    return (change->before.kind != KIND_NONE ? BEFORE : 0) |
           (change->after.kind != KIND_NONE ? AFTER : 0);
}

static struct folder examine_folder(struct capture *capture, size_t tree, const char *path)
{
    unsigned head = when_present(capture, tree, path, "HEAD");
    unsigned body = head ? when_present(capture, tree, path, "objects") |
                               when_present(capture, tree, path, "commondir")
                         : 0;
    bool is_named = is_dot_git(path_name(path)), is_old = head & body & BEFORE;

    if (!is_named && !body)
        return (struct folder){FOLDER_PLAIN};
    if (is_old && !(head & AFTER))
        return (struct folder){!capture->changes->is_direct &&
                                       checkout_is_unseen(capture, tree, path)
                                   ? FOLDER_PRUNED
                                   : FOLDER_REMOVED_GIT};
    if (capture->changes->is_direct)
        return (struct folder){
            is_old || (is_named && capture->lowers[tree].top >= 0) ? FOLDER_GIT : FOLDER_NEW_GIT};

    size_t checkout = head & AFTER ? checkout_of_folder(capture, tree, path, !is_old) : 0;
    return (struct folder){checkout ? FOLDER_GIT : FOLDER_NEW_GIT, checkout};
}

static json_t *cached(const struct capture *capture, const char *key)
{
    return json_object_get(capture->folders, key);
}

static struct folder folder_at(struct capture *capture, size_t tree, const char *path)
{
    AUTO_FREE char *key = xformat("git %zu %s", tree, path);

    if (!cached(capture, key)) {
        struct folder found = examine_folder(capture, tree, path);

        json_object_set_new_nocheck(
            capture->folders, key,
            json_integer((json_int_t)found.checkout * FOLDER_KINDS + found.kind));
    }

    size_t known = (size_t)json_integer_value(cached(capture, key));
    return (struct folder){known % FOLDER_KINDS, known / FOLDER_KINDS};
}

/* Within a git folder, only those of submodules and worktrees count: a branch may have any name. */
static struct folder find_git_folder(struct capture *capture, struct change *change)
{
    const char *path = change->path;
    struct folder found = {FOLDER_PLAIN};

    for (size_t length = 0;; length += 1 + strcspn(path + length + 1, "/")) {
        if (!path[length] && !change_is_folder(change))
            break;

        AUTO_FREE char *above = xstrndup(path, length);
        struct folder here = folder_at(capture, change->tree, above);
        if (here.kind != FOLDER_PLAIN) {
            found = here;
            change->git_offset = length + (length && path[length]);
        }
        if (!path[length] || found.kind > FOLDER_GIT ||
            (found.kind && !text_after(change_git_name(change), "modules/") &&
             !text_after(change_git_name(change), "worktrees/")))
            break;
    }
    return found;
}

/* The checkout with the innermost work tree that is or holds the folder `path`; or 0. */
static size_t checkout_around(struct capture *capture, size_t tree, const char *path)
{
    AUTO_FREE char *key = xformat("work %zu %s", tree, path);
    size_t git_tree, number = 0;

    if (capture->changes->is_direct || cached(capture, key))
        return (size_t)json_integer_value(cached(capture, key));

    /* The outer one comes first in any case: a submodule's branch needs a commit there. */
    AUTO_FREE char *parent = path_parent(path);
    size_t outer = *path ? checkout_around(capture, tree, parent) : 0;
    AUTO_FREE char *folder = when_present(capture, tree, path, ".git")
                                 ? checkout_follow(capture, tree, path, &git_tree)
                                 : NULL;
    if (folder)
        number = folder_at(capture, git_tree, folder).checkout;

    const struct checkout *found = number ? changes_checkout(capture->changes, number) : NULL;
    if (!found || !found->work || found->work_tree != tree || !text_is(found->work, path))
        number = outer;
    json_object_set_new_nocheck(capture->folders, key, json_integer((json_int_t)number));
    return number;
}

static bool involves_link(const struct change *change)
{
    return change->before.kind == KIND_LINK || change->after.kind == KIND_LINK;
}

static void set_reason(struct change *change, const char *reason)
{
    change->sensitive = reason ? xstrdup(reason) : NULL;
}

/* What the user later writes to a secret's file or a hidden path would go where such a link leads.
 */
static const char *diversion_reason(const struct capture *capture, const struct change *change)
{
    AUTO_FREE char *absolute = path_join(capture->changes->trees.items[change->tree], change->path);
    const struct hide *hide = capture->request->hide;

    if (!capture->plan->is_live || change->after.kind != KIND_LINK || change_is_noop(change))
        return NULL;
    return secret_file_of(change->path, 0, false) || (hide && hide_names(hide, absolute))
               ? "a link in the place of a secret or a hidden file"
               : NULL;
}

void classify_file(struct capture *capture, struct change *change)
{
    bool is_folder = change->before.kind == KIND_DIR || change->after.kind == KIND_DIR;
    AUTO_FREE char *folder =
        is_folder && change_is_folder(change) ? xstrdup(change->path) : path_parent(change->path);

    change->checkout = checkout_around(capture, change->tree, folder);
    if (!change_is_folder(change) && is_dot_git(path_name(change->path))) {
        if (change_is_in_new_worktree(capture->changes, change) && !involves_link(change) &&
            text_is(changes_checkout(capture->changes, change->checkout)->work, folder))
            change->git = GIT_SUPPORT;
        else
            set_reason(change, "points git elsewhere");
    } else if (change->before.kind != KIND_NONE || change->after.kind != KIND_DIR ||
               !leads_to_worktrees(change->path))
        set_reason(change,
                   plan_reason(capture->plan, change->tree, change->path, involves_link(change))
                       ?: diversion_reason(capture, change));
}

static bool has_only_comments(const struct content *content, const struct node *node)
{
    AUTO_FREE char *text = NULL;
    AUTO_STRV struct strv lines = {0};
    size_t length;

    if (content_read(content, node, TEMPLATE_MAX, &text, &length) < 0 || length != strlen(text))
        return false;
    strv_split(&lines, text, "\n");
    STRV_FOREACH (line, &lines)
        if (*line != '#')
            return false;
    return true;
}

/* What `git init` copies into each new repository, and git never reads. */
static bool is_template(const struct capture *capture, const struct change *change)
{
    const char *name = change_git_name(change), *hook = text_after(name, "hooks/");

    return text_is(name, "description") || (hook && glob_matches("*.sample", hook)) ||
           (text_is(name, "info/exclude") &&
            has_only_comments(&capture->set->content, &change->after));
}

/* Git can do without the config of a new repository, unless that gives its format or work tree. */
static const char *classify_new_config(const struct capture *capture, struct change *change,
                                       const char *reason)
{
    const struct checkout *checkout = changes_checkout(capture->changes, change->checkout);
    AUTO_FREE char *file = content_path(&capture->set->content, &change->after);
    bool is_plain = change->after.kind == KIND_FILE && git_config_is_plain(file);

    if (is_plain || checkout->format.is_reftable || checkout->format.is_sha256 ||
        !is_dot_git(path_name(checkout->folder)))
        change->git = GIT_SUPPORT;
    return is_plain ? NULL : reason;
}

static const char *classify_in_new_folder(const struct capture *capture, struct change *change,
                                          const char *reason)
{
    bool is_linked = change_repository(capture->changes, change) != change->checkout;
    const char *name = change_git_name(change);

    if (!*name)
        change->git = GIT_FOLDER;
    else if (is_linked ? text_is(name, "commondir") : is_template(capture, change))
        change->git = GIT_BOOKKEEPING;
    else if (is_linked && change->after.kind == KIND_FILE &&
             (text_is(name, "gitdir") || text_is(name, "locked")))
        change->git = GIT_SUPPORT;
    else
        return !is_linked && text_is(name, "config") ? classify_new_config(capture, change, reason)
                                                     : reason;
    return NULL;
}

/* Such an object is named by its hash. The user may have come to need what the box pruned. */
static void classify_lfs_object(struct change *change)
{
    const char *hash = change->after.hash.hex;
    AUTO_FREE char *proper = xformat("lfs/objects/%.2s/%.2s/%s", hash, hash + 2, hash);

    if (change->before.kind != KIND_NONE || change->after.kind != KIND_FILE)
        change->git = GIT_BOOKKEEPING;
    else if (!change->left_out && !text_is(change_git_name(change), proper))
        change->left_out = xstrdup("it is not the object that its name says");
}

/* In a direct tree nothing can be checked by git before it is in place. */
static const char *direct_data_reason(const struct capture *capture, const struct change *change)
{
    AUTO_FREE char *folder = xstrndup(change->path, change->git_offset - !!change->git_offset);

    if (change->git == GIT_OBJECT && change->before.kind && change->after.kind &&
        !text_is(change->before.hash.hex, change->after.hash.hex))
        return "rewrites a git object";
    if ((change->git == GIT_HEAD || change->git == GIT_INDEX) &&
        plan_is_foreign(capture->plan, change->tree, folder))
        return "another git worktree";
    return NULL;
}

static bool only_changes_upstreams(const struct capture *capture, const struct change *change)
{
    AUTO_FREE char *before = content_path(&capture->set->content, &change->before);
    AUTO_FREE char *after = content_path(&capture->set->content, &change->after);

    return change->before.kind == KIND_FILE && change->after.kind == KIND_FILE &&
           !change->left_out && !change_is_noop(change) &&
           !(change->after.mode & ~change->before.mode) &&
           git_configs_differ_in_upstreams(before, after);
}

static const char *classify_in_git_folder(const struct capture *capture, struct change *change)
{
    const char *name = change_git_name(change);
    const char *reason = git_reason(name, change_is_folder(change));
    bool is_direct = capture->changes->is_direct;

    change->git = git_part_of(name, change_is_folder(change));
    if (involves_link(change) && (is_direct || change->git >= GIT_SUPPORT)) {
        change->git = GIT_CONTROL;
        return "a link in a git folder";
    }
    if (is_direct)
        return reason ?: direct_data_reason(capture, change);
    if (change->after.kind == KIND_LINK && change_is_git_value(change))
        change->left_out = change->left_out ?: xstrdup("it is a link");
    if (change->before.kind == KIND_NONE && change->after.kind == KIND_DIR &&
        (text_is(name, "hooks") || text_is(name, "info") || text_is(name, "branches")))
        change->git = GIT_BOOKKEEPING; /* it is made again for any file that is applied in it */
    if (change->git == GIT_SUPPORT && !reason)
        classify_lfs_object(change);
    if (changes_checkout(capture->changes, change->checkout)->is_new)
        return classify_in_new_folder(capture, change, reason);
    if (capture->plan->is_live && text_is(name, "config") &&
        only_changes_upstreams(capture, change))
        return NULL;
    return reason;
}

void classify(struct capture *capture)
{
    CHANGES_FOREACH (change, capture->changes) {
        struct folder folder = find_git_folder(capture, change);

        change->checkout = folder.checkout;
        if (folder.kind == FOLDER_PLAIN)
            classify_file(capture, change);
        else if (folder.kind == FOLDER_GIT)
            set_reason(change,
                       classify_in_git_folder(capture, change)
                           ?: plan_reason(capture->plan, change->tree, change->path, false));
        /* The worktree only looked abandoned from inside the box. */
        else if (folder.kind == FOLDER_PRUNED)
            change->state = CHANGE_DROPPED;
        else {
            change->git = GIT_CONTROL;
            set_reason(change, folder.kind == FOLDER_NEW_GIT ? "in a new git folder"
                                                             : "removes a git repository");
        }
    }
}
