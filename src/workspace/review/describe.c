#include "workspace/review/describe.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/git/refs.h"

enum { EXAMPLES_MAX = 4, DELETIONS_NAMED_MAX = 10 };

bool change_has_own_line(const struct changes *changes, const struct change *change)
{
    if (change->left_out || (change->sensitive && change->git != GIT_OTHER))
        return true;
    if (change_is_direct(changes, change) && change->git)
        return change->sensitive;
    return !change->ignored;
}

static char *name_value(const struct changeset *set, const struct node *node, int id_length)
{
    AUTO_FREE char *value = content_value(&set->content, node);
    const char *target = git_ref_target(value);

    if (target)
        return xstrdup(text_after(target, "refs/heads/") ?: target);
    return xformat("%.*s", id_length, value ?: "none");
}

static char *detail_of_git(const struct changeset *set, const struct change *change, int id_length)
{
    if (change->git == GIT_FOLDER) {
        const struct checkout *checkout = changes_checkout(&set->changes, change->checkout);
        AUTO_FREE char *work = change_label(
            &set->changes, &(struct change){checkout->work_tree, checkout->work ?: (char *)""});

        return checkout->main == change->checkout ? xstrdup(" (a new repository)")
                                                  : xformat(" (a worktree at %s)", work);
    }
    if (change->git != GIT_REF && change->git != GIT_HEAD)
        return xstrdup("");

    AUTO_FREE char *before = name_value(set, &change->before, id_length);
    AUTO_FREE char *after = name_value(set, &change->after, id_length);
    return xformat(" (%s -> %s)", before, after);
}

static char *detail(const struct changeset *set, const struct change *change, int id_length)
{
    const struct node *before = &change->before, *after = &change->after;
    bool stays = before->kind != KIND_NONE && after->kind != KIND_NONE;

    if (change->left_out)
        return xformat(" (left out: %s)", change->left_out);
    if (change->target)
        return xformat(" (a link to %s)", change->target);
    if (stays && before->kind != after->kind)
        return xformat(" (was a %s)",
                       before->kind == KIND_DIR ? "folder" : kind_name(before->kind));
    if (stays && before->mode != after->mode)
        return xformat(" (%03o -> %03o)", before->mode, after->mode);
    return change_is_direct(&set->changes, change) ? xstrdup("")
                                                   : detail_of_git(set, change, id_length);
}

char *describe_change(const struct changeset *set, const struct change *change, int id_length)
{
    enum kind kind = change->after.kind != KIND_NONE ? change->after.kind : change->before.kind;
    bool is_rename = change->partner && change->after.kind != KIND_NONE;
    bool is_list =
        (change->git == GIT_INDEX || change->git == GIT_STASH) && !set->changes.is_direct;
    AUTO_FREE char *label = change_label(&set->changes, change),
                   *more = detail(set, change, id_length);
    AUTO_FREE char *from = is_rename ? change_label(&set->changes, change->partner) : NULL;

    return xformat("%-9s %s%s%s%s%s", is_list ? "modified" : change_name(change), from ? from : "",
                   from ? " -> " : "", label, kind == KIND_DIR ? "/" : "", more);
}

char *name_some(const struct strv *names)
{
    AUTO_STRV struct strv first = {0};

    for (size_t i = 0; i < names->count && i < EXAMPLES_MAX; i++)
        strv_add(&first, names->items[i]);

    AUTO_FREE char *list = strv_join(&first, ", ");
    return names->count > first.count ? xformat("%s and %zu more", list, names->count - first.count)
                                      : take(&list);
}

void say_names(const char *heading, const struct strv *names)
{
    AUTO_FREE char *some = name_some(names);

    if (names->count)
        say("%s %s", heading, some);
}

/* The ignored changes in one folder. */
struct tally {
    char *place;
    size_t added, modified;
    struct strv deleted;
};

static void add_count(struct strv *parts, size_t count, const char *kind)
{
    if (count)
        strv_take(parts, xformat("%zu %s", count, kind));
}

static void finish_tally(struct tally *tally, struct strv *lines)
{
    AUTO_STRV struct strv parts = {0};
    AUTO_FREE char *names = strv_join(&tally->deleted, ", ");
    bool are_named = tally->deleted.count && tally->deleted.count <= DELETIONS_NAMED_MAX &&
                     !text_is(names, tally->place);

    add_count(&parts, tally->added, "added");
    add_count(&parts, tally->modified, "modified");
    add_count(&parts, tally->deleted.count, "deleted");

    AUTO_FREE char *counts = strv_join(&parts, ", ");
    if (tally->place)
        strv_take(lines,
                  xformat("%-9s %s: %s%s%s%s", "ignored", tally->place, counts,
                          are_named ? " (" : "", are_named ? names : "", are_named ? ")" : ""));
    free(tally->place);
    strv_free(&tally->deleted);
    *tally = (struct tally){0};
}

static void add_to_tally(const struct changes *changes, const struct change *change,
                         struct tally *tally, struct strv *lines)
{
    AUTO_FREE char *label = change_label(changes, change);
    size_t length = strlen(label) - strlen(change->path) + change->ignored;
    AUTO_FREE char *place = xformat("%.*s%s", (int)length, label,
                                    label[length] == '/' || change_is_folder(change) ? "/" : "");

    if (!git_same(place, tally->place)) {
        finish_tally(tally, lines);
        tally->place = take(&place);
    }
    if (change->after.kind == KIND_NONE)
        strv_take(&tally->deleted, take(&label));
    else
        ++*(change->before.kind == KIND_NONE ? &tally->added : &tally->modified);
}

/* In a direct tree, refs are seen only as files. */
static void describe_direct_data(const struct changes *changes, struct strv *lines)
{
    AUTO_STRV struct strv refs = {0};
    size_t count = 0;

    CHANGES_FOREACH (change, changes) {
        const char *branch = text_after(change_git_name(change), "refs/heads/");

        if (!change->git || change->ignored || change_has_own_line(changes, change) ||
            !change_is_listed(changes, change))
            continue;
        count++;
        if (branch)
            strv_take(&refs,
                      xformat("%s %s", branch,
                              change->after.kind ? change_name(change) : "deleted or packed"));
    }

    AUTO_FREE char *names = name_some(&refs);
    if (count)
        strv_take(lines, xformat("%zu change%s to git's own data%s%s", count, plural(count),
                                 *names ? ": " : "", names));
}

void describe_rest(const struct changes *changes, struct strv *lines)
{
    struct tally tally = {0};

    CHANGES_FOREACH (change, changes)
        if (change->ignored && !change_has_own_line(changes, change) &&
            change_is_listed(changes, change))
            add_to_tally(changes, change, &tally, lines);
    finish_tally(&tally, lines);
    describe_direct_data(changes, lines);
}

bool describe_is_top_beside(const struct changes *changes, const struct change *change)
{
    if (!change_is_pending(change) || change_is_noop(change) ||
        !changes_tree_is_beside(changes, change->tree))
        return false;

    AUTO_FREE char *parent = path_parent(change->path);
    const struct change *above = changes_find(changes, change->tree, parent);
    return !above || !change_is_pending(above);
}

const json_t *describe_history(const struct changes *changes, size_t repository)
{
    CHANGES_FOREACH (change, changes)
        if (change_repository(changes, change) == repository && change_is_git_data(change) &&
            change->git != GIT_INDEX && !change->ignored && change_is_listed(changes, change))
            return changes_checkout(changes, repository)->history;
    return NULL;
}
