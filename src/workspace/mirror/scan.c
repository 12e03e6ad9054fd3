#include "workspace/mirror/scan.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "workspace/changeset/sensitive.h"
#include "workspace/secrets/scan.h"

#include <limits.h>

struct walk {
    const struct scope *scope;
    const struct visitor *visitor;
    struct survey *survey;
    size_t root_length; /* with the slash that follows it */
    char absolute[PATH_MAX + TREE_PATH_MAX + NAME_MAX + 2];
};

void survey_miss(struct survey *survey)
{
    survey->unreadable += errno != ENOENT;
}

void survey_free(struct survey *survey)
{
    strv_free(&survey->masked);
    strv_free(&survey->links);
    *survey = (struct survey){0};
}

static void note_hidden(const struct walk *walk)
{
    walk->survey->hidden++;
    if (walk->scope->lists_hidden)
        strv_add(&walk->survey->masked, walk->absolute);
}

/* What cannot be searched for hidden files is hidden whole: the box might guess their names. */
static void give_up(const struct walk *walk)
{
    const struct scope *scope = walk->scope;

    if (errno != ENOENT && scope->lists_hidden && hide_reaches(scope->hide, walk->absolute))
        note_hidden(walk);
    else
        survey_miss(walk->survey);
}

static bool looks_like_git_folder(const struct strv *names)
{
    return strv_has(names, "HEAD") && (strv_has(names, "objects") || strv_has(names, "commondir"));
}

static int walk_entry(struct walk *walk, struct scan_entry *entry);

static int walk_children(struct walk *walk, int fd, const struct strv *names,
                         const struct scan_entry *folder)
{
    int depth = folder->depth + 1;
    char *end = strchr(walk->absolute, '\0');
    char *tail = depth == 1 ? walk->absolute + walk->root_length : end + 1;
    int result = 0;

    tail[-1] = '/';
    for (size_t i = 0; i < names->count && result >= 0; i++) {
        struct scan_entry child = {fd,
                                   names->items[i],
                                   walk->absolute + walk->root_length,
                                   walk->absolute,
                                   depth,
                                   .is_in_git_folder = folder->is_git_folder};

        if (strnlen(child.name, NAME_MAX + 1) > NAME_MAX) {
            walk->survey->unreadable++;
            continue;
        }
        stpcpy(tail, child.name);
        result = walk_entry(walk, &child);
    }
    *end = '\0';
    return result;
}

static int walk_folder(struct walk *walk, struct scan_entry *entry)
{
    const struct visitor *visitor = walk->visitor;
    const struct strv *hollow = walk->scope->hollow;
    AUTO_FD int fd = open_folder(entry->dir, entry->name);
    AUTO_STRV struct strv names = {0};
    bool is_hollow = entry->depth && hollow && strv_has(hollow, walk->absolute);

    if (!is_hollow && (fd < 0 || list_dir(fd, "", &names) < 0)) {
        if (entry->depth == 0)
            return fail_errno("cannot read %s", walk->absolute);
        give_up(walk);
        return 0;
    }
    entry->is_git_folder = is_dot_git(entry->name) || looks_like_git_folder(&names);

    int result = visitor->visit(visitor->context, entry);
    if (result != 0)
        return result;
    if (walk_children(walk, fd, &names, entry) < 0)
        return -1;
    return visitor->leave ? visitor->leave(visitor->context, entry) : 0;
}

static bool is_passed_over(const struct walk *walk, const struct stat *status)
{
    const struct scope *scope = walk->scope;

    return (status->st_dev == scope->state.st_dev && status->st_ino == scope->state.st_ino) ||
           (scope->skipped && json_object_get(scope->skipped, walk->absolute));
}

static int walk_entry(struct walk *walk, struct scan_entry *entry)
{
    struct hide *hide = walk->scope->hide;
    const struct stat *status = &entry->status;

    if (fstatat(entry->dir, entry->name, &entry->status, AT_SYMLINK_NOFOLLOW) < 0) {
        give_up(walk);
        return 0;
    }
    if (is_passed_over(walk, status))
        return 0;
    if (hide && hide_matches(hide, walk->absolute, S_ISDIR(status->st_mode))) {
        hide_note(hide, walk->absolute, S_ISDIR(status->st_mode));
        note_hidden(walk);
        return 0;
    }
    if (entry->depth > TREE_DEPTH_MAX || strlen(entry->path) > TREE_PATH_MAX) {
        errno = ENAMETOOLONG;
        give_up(walk);
        return 0;
    }
    if (S_ISDIR(status->st_mode))
        return walk_folder(walk, entry);
    if (S_ISLNK(status->st_mode) && !is_in_packages(entry->path))
        strv_add(&walk->survey->links, walk->absolute);
    if (S_ISREG(status->st_mode) && walk->scope->screen &&
        !screen_admits(walk->scope->screen, entry))
        return 0;
    if (S_ISLNK(status->st_mode) || S_ISREG(status->st_mode))
        return walk->visitor->visit(walk->visitor->context, entry);
    return 0;
}

int scan(const struct scope *scope, const struct visitor *visitor, struct survey *survey)
{
    AUTO_FREE struct walk *walk = xalloc(sizeof *walk);
    AUTO_FD int root =
        scope->opened ? open_folder(*scope->opened, "") : open_folder(AT_FDCWD, scope->root);
    struct scan_entry entry = {root, ".", "", walk->absolute};

    if (root < 0 || fstat(root, &entry.status) < 0)
        return fail_errno("cannot read %s", scope->root);
    walk->scope = scope;
    walk->visitor = visitor;
    walk->survey = survey;
    walk->root_length = strlen(scope->root) + !text_is(scope->root, "/");
    stpcpy(walk->absolute, scope->root); /* it could be opened, so it is shorter than PATH_MAX */
    return walk_folder(walk, &entry) < 0 ? -1 : 0;
}
