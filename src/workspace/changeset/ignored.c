/* Which changes git would ignore. The rules are the host's, so a box cannot hide its edits. */
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/capture.h"
#include "workspace/changeset/database.h"
#include "workspace/git/program.h"

/* One of the user's work trees, and the changes that its ignore rules apply to. */
struct ignore_check {
    struct changes *changes;
    size_t checkout; /* whose changes those are */
    char *rules;     /* the absolute path of the work tree */
    size_t skipped;  /* how much of their paths lies above it */
    json_t *asked;   /* by path (a folder's ends in a slash): whether git can check it */
};

/* Git cannot check a path beyond a link, and does not know what a nested repository tracks. */
static bool git_can_check(const struct ignore_check *job, const char *folder)
{
    AUTO_FD int root = open_folder(-1, job->rules);
    AUTO_FREE char *dot_git = path_join(folder, ".git");
    AUTO_FD int fd = open_beneath(root, dot_git, O_PATH | O_NOFOLLOW, 0);

    return fd < 0 && (errno == ENOENT || errno == ENOTDIR);
}

/* Adds the folders above a change and then its own path. A git folder goes as the one above it. */
static void list_parts(const struct ignore_check *job, const struct change *change,
                       struct strv *parts)
{
    const char *path = change->path + job->skipped;

    if (strlen(change->path) <= job->skipped)
        return;
    for (const char *part = path; !text_after(part, ".git/") && !text_is(part, ".git");) {
        const char *end = strchrnul(part, '/');

        strv_take(parts,
                  xformat("%.*s%s", (int)(end - path), path,
                          *end || change->before.kind == KIND_DIR || change->after.kind == KIND_DIR
                              ? "/"
                              : ""));
        if (!*end)
            break;
        part = end + 1;
    }
}

static bool is_covered(const struct ignore_check *job, const struct change *change)
{
    const struct checkout *checkout =
        change->checkout ? changes_checkout(job->changes, change->checkout) : NULL;
    bool is_in_new_repository = checkout && checkout->is_new && checkout->main == change->checkout;

    if (is_in_new_repository) /* it has no rules of the user's but those from around it */
        return job->checkout == 0 && change->tree == 0;
    if (checkout)
        return change->checkout == job->checkout && change->git == GIT_NONE && !change->tracking;
    return job->checkout == 0 && change->tree == 0 && !(change->git && job->changes->is_direct);
}

/* "./" keeps a name that starts with a colon from being read as a pathspec. */
static void add_paths_to_check(const struct ignore_check *job, const struct change *change,
                               struct strv *paths)
{
    AUTO_STRV struct strv parts = {0};

    list_parts(job, change, &parts);
    STRV_FOREACH (part, &parts) {
        if (!json_object_get(job->asked, part)) {
            bool can = part[strlen(part) - 1] != '/' || git_can_check(job, part);

            json_object_set_new_nocheck(job->asked, part, json_boolean(can));
            if (can)
                strv_take(paths, xformat("./%s", part));
        }
        if (json_is_false(json_object_get(job->asked, part)))
            return;
    }
}

/* Left to consult the index itself, check-ignore would go through all of it for each path. */
static json_t *ask_git(const char *rules, const struct strv *paths)
{
    AUTO_STRV struct strv matched = {0}, tracked = {0};
    struct git git = {.work_tree = rules};
    struct git_call matching = {WORDS("check-ignore", "--no-index", "-z", "--stdin"), paths,
                                &matched, .ends_in_nul = true};
    struct git_call tracking = {WORDS("ls-files", "-zci", "--exclude-standard"), .output = &tracked,
                                .ends_in_nul = true};
    json_t *ignored = allocated(json_object());

    if (!paths->count || git_run(&git, &matching) < 0 || git_run(&git, &tracking) < 0)
        return ignored;
    STRV_FOREACH (path, &matched)
        json_object_set_new_nocheck(ignored, text_after(path, "./") ?: path, json_true());
    STRV_FOREACH (path, &tracked)
        json_object_del(ignored, path);
    return ignored;
}

static void mark(const struct ignore_check *job, const json_t *ignored, struct change *change)
{
    AUTO_STRV struct strv parts = {0};

    list_parts(job, change, &parts);
    if (!parts.count || !json_object_get(ignored, parts.items[parts.count - 1]))
        return;
    for (size_t i = parts.count; i-- > 0;)
        if (json_object_get(ignored, parts.items[i]))
            change->ignored = job->skipped + strlen(parts.items[i]) -
                              (parts.items[i][strlen(parts.items[i]) - 1] == '/');
}

/* A new worktree is checked as if it were the one from which it was made. */
static void check_work_tree(struct changes *changes, size_t number)
{
    const struct checkout *own = number ? changes_checkout(changes, number) : NULL;
    const struct checkout *old = own && own->is_new ? changes_checkout(changes, own->main) : own;
    AUTO_FREE char *rules = old && old->work
                                ? path_join(changes->trees.items[old->work_tree], old->work)
                                : xstrdup(changes->trees.items[0]);
    AUTO_FREE char *top = git_top(rules);
    json_auto_t *asked = allocated(json_object());
    struct ignore_check job = {changes, number, rules,
                               own && own->work && *own->work ? strlen(own->work) + 1 : 0, asked};
    AUTO_STRV struct strv paths = {0};

    CHANGES_FOREACH (change, changes)
        if (top && is_covered(&job, change))
            add_paths_to_check(&job, change, &paths);

    json_auto_t *ignored = ask_git(rules, &paths);
    CHANGES_FOREACH (change, changes)
        if (json_object_size(ignored) && is_covered(&job, change))
            mark(&job, ignored, change);
}

/* In a direct tree the box could have written the very rules that would hide its work. */
static bool rules_are_suspect(const struct changes *changes)
{
    CHANGES_FOREACH (change, changes)
        if (changes->is_direct &&
            (change->git == GIT_CONTROL || text_is(path_name(change->path), ".gitignore")))
            return true;
    return false;
}

/* A folder cannot be deleted while ignored files stay in it, and is not made for those alone. */
static void mark_folder(const struct changes *changes, struct change *folder)
{
    bool any = false, all = true;

    for (const struct change *inner = folder + 1; changes_are_nested(changes, folder, inner);
         inner++) {
        any |= inner->ignored && !change_is_noop(inner);
        all &= inner->ignored || change_is_noop(inner);
    }
    if (any && (all || folder->after.kind == KIND_NONE))
        folder->ignored = strlen(folder->path);
}

static bool ignores_all(const struct content *content, const struct change *rules)
{
    enum { RULES_BYTES_MAX = 4096 };
    AUTO_FREE char *text = NULL;
    AUTO_STRV struct strv lines = {0};

    if (!rules || rules->after.kind != KIND_FILE || rules->tracking ||
        content_read(content, &rules->after, RULES_BYTES_MAX, &text, NULL) < 0)
        return false;
    strv_split(&lines, text, "\r\n");
    return strv_has(&lines, "*") && !strchr(text, '!');
}

/* Tools make virtual environments and caches as a new folder whose .gitignore ignores all of it. */
static void mark_self_ignoring(const struct content *content, const struct changes *changes,
                               struct change *folder)
{
    AUTO_FREE char *path = path_join(folder->path, ".gitignore");

    if (!ignores_all(content, changes_find(changes, folder->tree, path)))
        return;
    for (struct change *inner = folder + 1; changes_are_nested(changes, folder, inner); inner++)
        if (!inner->ignored && !inner->tracking && inner->checkout == folder->checkout &&
            inner->git == GIT_NONE)
            inner->ignored = strlen(folder->path);
}

void ignored_mark(const struct content *content, struct changes *changes)
{
    for (size_t number = 0; !rules_are_suspect(changes) && number <= changes->checkout_count;
         number++)
        check_work_tree(changes, number);
    CHANGES_FOREACH (change, changes)
        if (!changes->is_direct && change->checkout && change->git == GIT_NONE &&
            !change->ignored && !change->before.kind && change->after.kind == KIND_DIR)
            mark_self_ignoring(content, changes, change);
    for (struct change *change = changes_end(changes); change-- > changes->items;) {
        if (change->git == GIT_OTHER && !changes->is_direct)
            change->ignored = change->git_offset + strcspn(change_git_name(change), "/");
        else if (change->database)
            change->ignored = database_file(changes, change, "")->ignored;
        else if (!change->ignored && change->git == GIT_NONE && change_is_folder(change) &&
                 change->before.kind != change->after.kind)
            mark_folder(changes, change);
    }
}
