#include "workspace/changeset/git_copy.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/mirror/scan.h"

struct git_copy_job {
    const struct git_copy *copy;
    int target;
};

static bool holds_value(const struct git_copy *copy, const char *name)
{
    enum git_part part = git_part_of(name, false);

    if (part == GIT_INDEX)
        return !copy->is_refs_only;
    return (part >= GIT_REF && part <= GIT_STASH) || text_is(name, "shallow");
}

/* This excludes the lookup caches that git keeps beside objects, because git trusts those. */
static bool holds_objects(const char *name)
{
    const char *packed = text_after(name, "objects/pack/"), *loose = text_after(name, "objects/");

    return packed ? glob_matches("*.pack", packed) || glob_matches("*.idx", packed)
                  : loose && glob_matches("[0-9a-f][0-9a-f]", loose);
}

static int open_target_folder(int target, const char *name)
{
    AUTO_FREE char *parent = path_parent(name);
    AUTO_FD int dir = make_beneath(target, parent, ACCESSPERMS);

    return dir < 0 || remove_tree(dir, path_name(name)) < 0 ? -1 : take_fd(&dir);
}

static int copy_file(int target, const char *name, int source, struct node node)
{
    AUTO_FD int dir = source < 0 ? -1 : open_target_folder(target, name);
    AUTO_FD int fd =
        dir < 0 ? -1 : open_beneath(dir, path_name(name), O_RDWR | O_CREAT | O_EXCL, DEFFILEMODE);

    return fd < 0 || content_copy(source, fd, &node) < 0 ? fail_errno("cannot copy %s", name) : 0;
}

static int copy_unchanged(void *context, const struct scan_entry *entry)
{
    const struct git_copy_job *job = context;
    const struct git_copy *copy = job->copy;
    struct stat status;

    if (S_ISDIR(entry->status.st_mode))
        return !entry->depth || path_within("logs/refs", entry->path) ||
                       git_part_of(entry->path, true) == GIT_REF
                   ? 0
                   : WALK_SKIP;
    if (!S_ISREG(entry->status.st_mode) || !holds_value(copy, entry->path) ||
        (copy->side && changes_find_git(&copy->set->changes, copy->checkout, entry->path)))
        return 0;

    AUTO_FD int source = open_regular(entry->dir, entry->name, &status);
    return copy_file(job->target, entry->path, source, node_of(&entry->status));
}

static int copy_changed(const struct git_copy_job *job, const struct change *change)
{
    const struct content *content = &job->copy->set->content;
    const struct node *node = job->copy->side == COPY_AFTER ? &change->after : &change->before;
    const char *name = change_git_name(change);
    bool is_value = holds_value(job->copy, name);

    if (node->kind != KIND_FILE ||
        !(is_value || (!job->copy->is_refs_only && holds_objects(name))) ||
        !content_has(content, node))
        return 0;
    if (is_value) {
        AUTO_FD int source = content_open_file(content, node);

        return copy_file(job->target, name, source, *node);
    }

    AUTO_FD int dir = open_target_folder(job->target, name);
    if (dir < 0 || linkat(content->fd, node->hash.hex, dir, path_name(name), 0) < 0)
        return fail_errno("cannot copy %s", name);
    return 0;
}

int git_copy_make(const struct git_copy *copy)
{
    const struct changeset *set = copy->set;
    const struct checkout *checkout = changes_checkout(&set->changes, copy->checkout);
    const char *inside = path_within(copy->target, set->path);
    AUTO_FREE char *source = copy->lower ? path_join(copy->lower, checkout->folder) : NULL;
    AUTO_SCAN_RESULT struct scan_result scanned = {0};

    if ((checkout->main == copy->checkout
             ? git_folder_make_own(set->fd, inside, checkout->format)
             : git_folder_make(set->fd, inside, checkout->format, true)) < 0)
        return fail_errno("cannot make %s", copy->target);

    AUTO_FD int target = open_folder(set->fd, inside);
    struct git_copy_job job = {copy, target};
    if (source && access(source, F_OK) == 0 &&
        scan_tree(&(struct scan_scope){source}, &(struct scan_visitor){copy_unchanged, NULL, &job},
                  &scanned) < 0)
        return -1;
    CHANGES_FOREACH (change, &set->changes)
        if (copy->side && change->checkout == copy->checkout && change->git != GIT_NONE &&
            copy_changed(&job, change) < 0)
            return -1;
    return 0;
}
