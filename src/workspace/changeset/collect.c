/*
 * The upper folder holds all that the box wrote or merely touched, a whiteout for each name that it
 * removed, and an opaque mark on each folder that it replaced. Every name, mode and shape in it is
 * untrusted. So the walk goes by descriptor, one name at a time, follows no link, opens nothing but
 * files and folders, and stops at fixed limits. It cannot use lib/base/walk.h, because it descends
 * up to three layers in step. After it, contents are found by their hash and never by these names.
 *
 * For a snapshot the box is still running. Then none of its files is touched, not even their modes,
 * and a name that it removes or locks meanwhile is reported as left out.
 */
#include "workspace/changeset/collect.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/copy_up.h"
#include "workspace/changeset/snapshot.h"
#include "workspace/changeset/writers.h"

#define NO_ROOM_FOR_NOW "the disk has no room for a copy of it until the run ends"

struct collector {
    size_t tree;
    const struct content *content;
    struct changes *changes;
    uint64_t budget;
    int64_t copied_ns;
    const struct rescan *rescan; /* or NULL */
};

/* One folder in both layers. A side on which it is no folder has -1. */
struct layer_pair {
    int upper;
    struct lower lower;
    bool is_opaque; /* nothing of the lower side shows through */
    const char *path;
    int depth;
    bool may_have_moved; /* it, or a folder above it */
};

/* One name in one layer. */
struct collect_side {
    int dir, fd;
    const char *name;
    struct stat status;
    struct node node;
    char *target;
    bool is_mirrored, may_unlock, is_unlocked;
    bool may_change, is_unsettled; /* the second: its signature may not show a change */
};

bool sparse_bytes_fit(const struct stat *status, uint64_t *budget)
{
    uint64_t size = (uint64_t)status->st_size;
    uint64_t allocated_size = (uint64_t)status->st_blocks * S_BLKSIZE / (status->st_nlink ?: 1);
    uint64_t sparse = size > allocated_size ? size - allocated_size : 0;

    if (sparse > *budget)
        return false;
    *budget -= sparse;
    return true;
}

bool is_left_out_for_now(const struct change *change)
{
    static const char *const reasons[] = {CHANGED_WHILE_READ, UNREADABLE_FOR_NOW, NO_ROOM_FOR_NOW,
                                          BEING_RENAMED};

    for (size_t i = 0; change->left_out && i < COUNT(reasons); i++)
        if (strstr(change->left_out, reasons[i])) /* a repository's reason quotes its file's */
            return true;
    return false;
}

/* Restores the mode, so that a hard link to the file, or a second attempt, finds the original. */
static void side_close(struct collect_side *side)
{
    int saved = errno;

    if (side->is_unlocked && side->fd >= 0)
        fchmod(side->fd, side->node.mode);
    fd_close(&side->fd);
    free(side->target);
    errno = saved;
}

static int side_stat(struct collect_side *side)
{
    if (side->dir >= 0 && node_stat(side->dir, side->name, &side->node, &side->status) < 0)
        return -1;
    if (side->node.kind == KIND_OTHER) /* a whiteout, or a socket or FIFO in a file's place */
        side->node = (struct node){0};
    return 0;
}

static int unlock(struct collect_side *side)
{
    mode_t needed = side->node.kind == KIND_DIR ? S_IRUSR | S_IXUSR : S_IRUSR;

    if (!side->may_unlock || (side->node.mode & needed) == needed || geteuid() == 0)
        return 0;

    AUTO_FD int fd = open_beneath(side->dir, side->name, O_PATH, 0);
    side->is_unlocked = true;
    return fd < 0 ? -1 : chmod(fd_path(fd).text, side->node.mode | needed);
}

static int side_read(struct collect_side *side)
{
    switch (side->node.kind) {
    case KIND_LINK:
        side->target = read_link(side->dir, side->name);
        if (!side->target)
            return -1;
        side->node = node_of_text(KIND_LINK, 0, side->target);
        return 0;
    case KIND_FILE:
        side->fd = unlock(side) < 0 ? -1 : open_regular(side->dir, side->name, &side->status);
        if (side->fd < 0)
            return -1;
        side->is_unsettled = side->may_change && !file_settle(side->fd, &side->status);
        return content_copy(side->fd, -1, &side->node);
    case KIND_DIR:
        side->fd = unlock(side) < 0 ? -1 : open_folder(side->dir, side->name);
        return side->fd < 0 ? -1 : 0;
    default:
        return 0;
    }
}

static int side_keep(struct collect_side *side, const struct content *content)
{
    if (side->target)
        return content_keep_bytes(content, side->target, strlen(side->target), &side->node);
    if (side->node.kind == KIND_FILE && side->fd >= 0)
        return (side->is_mirrored ? content_keep_mirrored : content_keep_file)(
            content, side->dir, side->name, side->fd, &side->node);
    return 0;
}

static struct change *add_change(struct collector *collector, const char *path,
                                 const struct collect_side *before,
                                 const struct collect_side *after)
{
    struct change *change = changes_add(collector->changes, collector->tree, path);

    change->before = before->node;
    change->after = after->node;
    change->time_ns = node_has_content(&after->node) ? file_time_of(&after->status) : 0;
    change->target = after->target ? xstrdup(after->target) : NULL;
    change->signature =
        after->is_unsettled ? (struct signature){0} : signature_to_remember(&after->status);
    return change;
}

static int leave_out(struct collector *collector, const char *path, struct collect_side *before,
                     const struct collect_side *after, const char *why)
{
    if (side_keep(before, collector->content) < 0)
        return fail_errno("cannot keep %s", path);

    struct change *change = add_change(collector, path, before, after);
    change->left_out = xstrdup(why);
    change->signature = (struct signature){0};
    return 0;
}

static int handle_unreadable(struct collector *collector, const char *path,
                             struct collect_side *before, const struct collect_side *after)
{
    if (!collector->content->is_running)
        return fail_errno("cannot read %s", path);
    return leave_out(collector, path, before, after,
                     errno == EACCES ? UNREADABLE_FOR_NOW : CHANGED_WHILE_READ);
}

static const char *why_past_limits(struct collector *collector, const char *path, int depth,
                                   const struct collect_side *after)
{
    if (after->node.kind == KIND_NONE)
        return NULL;
    if (depth > TREE_DEPTH_MAX || strlen(path) > TREE_PATH_MAX)
        return "its path is too long";
    if (after->node.kind == KIND_FILE && !sparse_bytes_fit(&after->status, &collector->budget))
        return "it is mostly holes or hard links";
    if (after->node.kind == KIND_FILE && collector->content->is_running &&
        !content_has_room(collector->content, (uint64_t)after->status.st_blocks * S_BLKSIZE))
        return NO_ROOM_FOR_NOW;
    return NULL;
}

/* What the base adds to the folder `before`. It may lack that name, or have a file there. */
static int open_base(struct lower above, const struct collect_side *before, int *base)
{
    if (before->node.kind != KIND_DIR || above.base < 0 || before->dir == above.base ||
        is_marked_opaque(before->fd))
        return 0;
    *base = open_folder(above.base, before->name);
    return *base >= 0 || errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : -1;
}

/* No program can set a change time back, and to move a file or a folder changes its own. */
static bool is_as_copied(const struct collector *collector, const struct layer_pair *above,
                         const struct collect_side *after)
{
    const struct timespec *changed = &after->status.st_ctim;

    return !above->may_have_moved && after->node.kind != KIND_NONE &&
           changed->tv_sec * NS_PER_S + changed->tv_nsec < collector->copied_ns;
}

static bool is_quiet_folder(const struct collector *collector, const struct change *known,
                            const struct collect_side *after)
{
    const struct rescan *rescan = collector->rescan;
    struct signature signature = signature_of(&after->status);

    if (!rescan->changed || after->node.kind != KIND_DIR || known->left_out ||
        !signature_equal(&known->signature, &signature))
        return false;

    AUTO_FREE char *path = path_join(rescan->root, known->path);
    return !json_object_get(rescan->changed, path);
}

/* Returns true if the previous snapshot's item still holds. Else it may spare reading the mirror.
 */
static bool reuse_known(struct collector *collector, const char *path, struct collect_side *before,
                        const struct collect_side *after)
{
    const struct change *known =
        collector->rescan ? changes_find(collector->rescan->known, collector->tree, path) : NULL;
    struct signature signature = signature_of(&after->status);

    if (known && is_quiet_folder(collector, known, after)) {
        changes_add(collector->rescan->skipped, collector->tree, path);
        snapshot_add(collector->changes, known);
        return true;
    }
    if (!known || before->node.kind == KIND_DIR)
        return false;
    if (node_has_content(&after->node) && signature_equal(&signature, &known->signature)) {
        snapshot_add(collector->changes, known);
        return true;
    }
    if (!change_is_noop(known)) /* so its content is kept already */
        before->node = known->before;
    return false;
}

static int collect_folder(struct collector *collector, const struct layer_pair *layers);

static int collect_name(struct collector *collector, const struct layer_pair *above,
                        const char *name)
{
    bool may_unlock = !collector->content->is_running;
    SCOPED(side_close)
    struct collect_side before = {lower_layer(above->lower, name), -1, name, .is_mirrored = true,
                                  .may_unlock = may_unlock};
    SCOPED(side_close)
    struct collect_side after = {above->upper, -1, name, .may_unlock = may_unlock,
                                 .may_change = collector->rescan};
    AUTO_FREE char *path = path_join(above->path, name);
    AUTO_FD int base = -1;

    if (side_stat(&before) < 0)
        return fail_errno("cannot read the mirror's %s", path);

    int unseen = side_stat(&after) < 0 ? errno : 0;
    bool is_old = is_as_copied(collector, above, &after);
    if ((is_old && after.node.kind != KIND_DIR && before.node.kind == after.node.kind &&
         before.status.st_size == after.status.st_size &&
         file_time_of(&before.status) == file_time_of(&after.status)) ||
        (!unseen && reuse_known(collector, path, &before, &after)))
        return 0;
    if ((!*before.node.hash.hex && side_read(&before) < 0) ||
        open_base(above->lower, &before, &base) < 0)
        return fail_errno("cannot read the mirror's %s", path);

    const char *limit = why_past_limits(collector, path, above->depth + 1, &after);
    if (limit)
        return leave_out(collector, path, &before, &after, limit);
    errno = unseen;
    if (unseen || side_read(&after) < 0)
        return handle_unreadable(collector, path, &before, &after);

    bool differs = !node_equal(&before.node, &after.node);
    if (differs &&
        (side_keep(&before, collector->content) < 0 || side_keep(&after, collector->content) < 0))
        return fail_errno("cannot keep %s", path);
    if (differs || (collector->rescan && after.node.kind))
        add_change(collector, path, &before, &after);

    struct layer_pair below = {after.node.kind == KIND_DIR ? after.fd : -1,
                               {before.node.kind == KIND_DIR ? before.fd : -1, base},
                               above->is_opaque,
                               path,
                               above->depth + 1,
                               !is_old};
    below.is_opaque |= below.upper < 0 || is_marked_opaque(below.upper);
    return collect_folder(collector, &below);
}

/* Its item is the last one. Otherwise all that it holds would count as reverted. */
static int leave_out_folder(const struct collector *collector, const char *path)
{
    if (!collector->rescan || !*path)
        return fail_errno("cannot list %s", *path ? path : "the top of the box's copy");

    struct change *folder = changes_end(collector->changes) - 1;
    folder->left_out = xstrdup(errno == EACCES ? UNREADABLE_FOR_NOW : CHANGED_WHILE_READ);
    return 0;
}

static int collect_folder(struct collector *collector, const struct layer_pair *layers)
{
    AUTO_STRV struct strv names = {0};
    struct lower lower = layers->lower;

    if (layers->upper >= 0 && list_dir(layers->upper, "", &names) < 0)
        return leave_out_folder(collector, layers->path);
    if (layers->is_opaque && ((lower.top >= 0 && list_dir(lower.top, "", &names) < 0) ||
                              (lower.base >= 0 && list_dir(lower.base, "", &names) < 0)))
        return fail_errno("cannot list %s", layers->path);
    for (size_t i = 0; i < names.count; i++)
        if ((i == 0 || !text_is(names.items[i], names.items[i - 1])) &&
            !(collector->content->is_running && text_after(names.items[i], COPY_UP_PREFIX)) &&
            collect_name(collector, layers, names.items[i]) < 0)
            return -1;
    return 0;
}

int collect(size_t tree, int upper, struct lower lower, int64_t copied_ns,
            const struct content *content, const struct rescan *rescan, struct changes *changes)
{
    struct collector collector = {tree, content, changes, SPARSE_BYTES_MAX, copied_ns, rescan};

    return collect_folder(&collector, &(struct layer_pair){upper, lower, copied_ns > 0, "", 0});
}

int collect_unchanged(size_t tree, struct lower lower, const char *path,
                      const struct content *content, struct changes *changes)
{
    int layer = lower_layer(lower, path);
    AUTO_FD int dir = layer < 0 ? -1 : open_parent(layer, path);
    SCOPED(side_close) struct collect_side both = {dir, -1, path_name(path), .is_mirrored = true};

    if (side_stat(&both) < 0 || side_read(&both) < 0 || side_keep(&both, content) < 0)
        return fail_errno("cannot keep %s", path);
    add_change(&(struct collector){tree, content, changes}, path, &both, &both);
    return 0;
}
