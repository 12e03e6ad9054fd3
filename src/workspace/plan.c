#include "workspace/plan.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/node.h"
#include "workspace/changeset/sensitive.h"

enum { PLAN_FORMAT = 2, LINK_HOPS_MAX = 40 };

static const char plan_file[] = "plan.json";

int plan_write(int dir, const struct plan *plan)
{
    json_t *trees = json_array();

    for (size_t i = 0; i < plan->tree_count; i++)
        json_array_append_new(trees,
                              json_pack("{so so? so?}", "path", json_bytes(plan->trees[i].path),
                                        "lower", bytes_if_any(plan->trees[i].lower), "base",
                                        bytes_if_any(plan->trees[i].base)));

    json_auto_t *document = json_pack(
        "{si sb sb so so? so so so so}", "version", PLAN_FORMAT, "live", plan->is_direct, "whole",
        plan->is_real_copy, "trees", trees, "own_git", bytes_if_any(plan->own_git), "guarded",
        json_bytes_list(plan->guarded.items), "reasons", json_bytes_list(plan->reasons.items),
        "kept_out", json_bytes_list(plan->kept_out.items), "placeholders",
        json_bytes_list(plan->placeholders.items));
    json_object_update_new(document, json_pack("{so sb sb sI}", "withheld",
                                               json_bytes_list(plan->withheld.items), "synced",
                                               plan->is_live, "partial", plan->is_partial,
                                               "written_ns", (json_int_t)plan->written_ns));
    return json_write_at(dir, plan_file, document);
}

int plan_read(int dir, struct plan *plan)
{
    json_auto_t *document = NULL;
    struct stat status;

    if (json_read_at(dir, plan_file, PLAN_FORMAT, &document) < 0)
        return -1;

    const json_t *trees = json_object_get(document, "trees");
    plan->is_direct = json_is_true(json_object_get(document, "live"));
    plan->is_live = json_is_true(json_object_get(document, "synced"));
    plan->is_partial = json_is_true(json_object_get(document, "partial"));
    plan->written_ns = json_integer_value(json_object_get(document, "written_ns"))
                           ?: fstatat(dir, plan_file, &status, 0) < 0 ? 1
                                                                      : file_time_of(&status);
    plan->is_real_copy = json_is_true(json_object_get(document, "whole"));
    plan->own_git = json_to_bytes(json_object_get(document, "own_git"));
    json_to_strv(json_object_get(document, "kept_out"), &plan->kept_out);
    json_to_strv(json_object_get(document, "withheld"), &plan->withheld);
    json_to_strv(json_object_get(document, "placeholders"), &plan->placeholders);
    json_to_strv(json_object_get(document, "guarded"), &plan->guarded);
    json_to_strv(json_object_get(document, "reasons"), &plan->reasons);

    bool is_valid = json_array_size(trees) > 0 && plan->guarded.count == plan->reasons.count;
    for (size_t i = 0; i < json_array_size(trees) && i < WORKSPACE_TREES_MAX; i++) {
        plan->trees[i].path = json_to_bytes(json_object_get(json_array_get(trees, i), "path"));
        plan->trees[i].lower = json_to_bytes(json_object_get(json_array_get(trees, i), "lower"));
        plan->trees[i].base = json_to_bytes(json_object_get(json_array_get(trees, i), "base"));
        is_valid &= plan->trees[i].path && (plan->is_direct || plan->trees[i].lower) &&
                    (i == 0 || plan->own_git);
        plan->tree_count++;
    }
    errno = EBADMSG;
    return is_valid ? 0 : fail("%s is damaged", plan_file);
}

/* Since Linux 6.13, a file whose times were just read gets a time that is finer than a tick. */
void plan_touch(int dir)
{
    struct stat status;

    if (fstatat(dir, plan_file, &status, 0) == 0)
        utimensat(dir, plan_file, NULL, 0);
}

bool plan_exists(int dir)
{
    return faccessat(dir, plan_file, F_OK, 0) == 0;
}

int plan_remove(const struct run *run)
{
    return remove_tree(run->fd, plan_file) < 0 ? fail_errno("cannot remove %s", plan_file) : 0;
}

void plan_free(struct plan *plan)
{
    for (size_t i = 0; i < COUNT(plan->trees); i++) {
        free(plan->trees[i].path);
        free(plan->trees[i].lower);
        free(plan->trees[i].base);
    }
    free(plan->own_git);
    strv_free(&plan->kept_out);
    strv_free(&plan->withheld);
    strv_free(&plan->placeholders);
    strv_free(&plan->guarded);
    strv_free(&plan->reasons);
    *plan = (struct plan){0};
}

struct tree_file_name tree_file_name(const char *part, size_t tree)
{
    struct tree_file_name name;

    snprintf(name.text, sizeof name.text, "%s%s", part, tree ? "-git" : "");
    return name;
}

/* The rest of `path` beneath the tree that holds it, or NULL. */
static const char *locate(const struct plan *plan, const char *path, size_t *tree)
{
    for (*tree = 0; *tree < plan->tree_count; ++*tree)
        if (path_within(path, plan->trees[*tree].path))
            return path_within(path, plan->trees[*tree].path);
    return NULL;
}

static void add_guard(struct plan *plan, const char *path, const char *reason)
{
    size_t tree;
    const char *inside = locate(plan, path, &tree);

    /* A link to the top of the workspace must not make every file in it sensitive. */
    if (!inside || !*inside || strv_has(&plan->guarded, path))
        return;
    strv_add(&plan->guarded, path);
    strv_add(&plan->reasons, reason);
}

/* realpath would not do, because the links on the way count too and the target need not exist. */
void plan_guard(struct plan *plan, const char *path, const char *reason)
{
    AUTO_FREE char *reached = xstrdup("/"), *remaining = xstrdup(path);
    const char *rest = remaining;

    for (int hops = 0; *rest && hops < LINK_HOPS_MAX;) {
        AUTO_FREE char *name = xstrndup(rest, strcspn(rest, "/"));
        AUTO_FREE char *next = path_absolute(reached, name), *target = read_link(AT_FDCWD, next);

        rest = next_part(rest);
        if (!target) {
            free(reached);
            reached = take(&next);
            continue;
        }

        AUTO_FREE char *through = path_join(next, rest);
        add_guard(plan, through, reason);
        if (*target == '/')
            reached[1] = '\0';

        AUTO_FREE char *old_remaining __attribute__((unused)) = remaining;
        rest = remaining = path_join(target, rest);
        hops++;
    }
    add_guard(plan, reached, reason);
}

void plan_guard_git(struct plan *plan, const struct git_settings *settings)
{
    /* Later boxes get these files, so a box must not turn one into a link to a secret unnoticed. */
    if (settings->ignores)
        plan_guard(plan, settings->ignores, "git config");
    if (settings->attributes)
        plan_guard(plan, settings->attributes, "git config");
    if (settings->hooks)
        plan_guard(plan, settings->hooks, "git hook");
}

static bool is_sensitive_link(const struct plan *plan, const char *link)
{
    size_t tree;
    const char *path = locate(plan, link, &tree);

    if (!path)
        return false;
    /* A link named .git is left out: its target is a git folder, and is checked as one. */
    return tree > 0 || strncasecmp(path, ".git/", strlen(".git/")) == 0 ||
           strcasestr(path, "/.git/") || sensitive_reason(path, true) ||
           plan_reason(plan, tree, path, false);
}

void plan_guard_links(struct plan *plan, const struct strv *links)
{
    AUTO_FREE bool *followed = xalloc(links->count * sizeof *followed);
    size_t known;

    do { /* a guarded folder may hold more links */
        known = plan->guarded.count;
        for (size_t i = 0; i < links->count; i++)
            if (!followed[i] && is_sensitive_link(plan, links->items[i])) {
                plan_guard(plan, links->items[i], "a sensitive link leads here");
                followed[i] = true;
            }
    } while (plan->guarded.count > known);
}

const char *plan_reason(const struct plan *plan, size_t tree, const char *path, bool is_link)
{
    const char *reason = sensitive_reason(path, is_link);

    for (size_t i = 0; i < plan->guarded.count && !reason; i++) {
        const char *guarded = path_within(plan->guarded.items[i], plan->trees[tree].path);

        if (guarded && (path_within(path, guarded) || (is_link && path_within(guarded, path))))
            reason = plan->reasons.items[i];
    }
    return reason;
}

/* Tracked files enter unmasked, so a box that could track one would get its secrets next time. */
const char *plan_reason_to_track(const struct plan *plan, size_t tree, const char *path,
                                 bool is_link)
{
    STRV_FOREACH (kept, &plan->kept_out)
        if (text_is(path_within(kept, plan->trees[tree].path) ?: "", path))
            return TRACKS_SECRETS;
    return plan_reason(plan, tree, path, is_link);
}

bool plan_is_foreign(const struct plan *plan, size_t tree, const char *path)
{
    if (tree != 1 || !plan->own_git)
        return false;
    return *plan->own_git ? !path_within(path, plan->own_git)
                          : path_within(path, "worktrees") != NULL;
}
