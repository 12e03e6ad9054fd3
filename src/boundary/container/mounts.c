/*
 * One tmpfs, the stage, holds the box's root and all its scratch folders, so that one size bounds
 * them all. The root is filled node by node and then becomes /; the stage itself, and the host's
 * tree with it, is detached.
 *
 * Some folders on the way to a mount point are a box's to write: a live workspace, a kept home.
 * So every place is opened beneath the root without following a link, and mounted on by descriptor.
 */
#include "boundary/container/mounts.h"

#include "boundary/container/image_root.h"
#include "boundary/container/whiteouts.h"
#include "box/execute.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#define STAGE "/tmp" /* any folder would do; the host's is covered only in this namespace */

enum {
    PLAIN = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
    READ_ONLY = PLAIN | MOUNT_ATTR_RDONLY,
    SKELETON_BYTES = 64 << 10, /* the files that motte itself writes in the stage */
    BYTES_PER_INODE = 1024,
};

/* A detached copy of the mounts at and beneath `path`. Sets errno, and no message. */
static int copy_mount(int dir, const char *path, uint64_t attributes, int lender)
{
    AUTO_FD int tree =
        open_tree(dir, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH);
    struct mount_attr wanted = {
        .attr_set = attributes | (lender >= 0 ? MOUNT_ATTR_IDMAP : 0),
        .propagation = MS_PRIVATE, /* or what is mounted on it would appear on the host */
        .userns_fd = lender >= 0 ? (unsigned)lender : 0U,
    };

    if (tree < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &wanted, sizeof wanted) < 0)
        return -1;
    return take_fd(&tree);
}

static int open_source(struct mount *node, const struct identity *identity)
{
    /* The path was resolved when it was checked; a link in it now was put there since. */
    AUTO_FD int source = open_resolved(AT_FDCWD, node->source, O_PATH, 0, RESOLVE_NO_SYMLINKS);
    uint64_t attributes = node->writable ? PLAIN : READ_ONLY;
    struct stat status;

    if (source < 0 || fstat(source, &status) < 0)
        return fail_errno("cannot open %s", node->source);
    if (identity->from_root && node->lent) {
        AUTO_FD int lender = identity_lend(identity, status.st_uid, status.st_gid);

        if (lender < 0)
            return -1;
        node->fd = copy_mount(source, "", attributes, lender);
        if (node->fd < 0 && node->writable)
            return fail("cannot let root's box write %s: %s; that needs a file system with "
                        "id-mapped mounts, or run motte as an ordinary user",
                        node->source, strerror(errno));
    }
    if (node->fd < 0)
        node->fd = copy_mount(source, "", attributes, -1);
    return node->fd < 0 ? fail_errno("cannot mount %s", node->source) : 0;
}

int mounts_copy(int root, const char *path, bool writable)
{
    AUTO_FD int place = open_beneath(root, path + 1, O_PATH | O_DIRECTORY, 0);

    return place < 0 ? -1 : copy_mount(place, "", writable ? PLAIN : READ_ONLY, -1);
}

int mounts_open(struct mount_plan *mount_plan, const struct identity *identity)
{
    for (struct mount *node = mount_plan->nodes; node < mount_plan->nodes + mount_plan->count;
         node++)
        if ((node->kind == NODE_GRANT || node->kind == NODE_OWN || node->kind == NODE_PROGRAM) &&
            !node->shared && open_source(node, identity) < 0)
            return -1;
    return 0;
}

static int make_file(int dir, const char *name, mode_t mode, const char *text)
{
    AUTO_FD int fd = open_beneath(dir, name, O_WRONLY | O_CREAT | O_EXCL, mode);

    return fd < 0 ? -1 : write_all(fd, text, strlen(text));
}

/* Mounts the detached `tree` on `name`, which is made if it is missing. Takes `tree`. */
static int attach(const struct mounts *mounts, int tree, int dir, const char *name, unsigned rights)
{
    AUTO_FD int owned = tree;
    struct stat status;

    if (owned < 0 || fstat(owned, &status) < 0)
        return -1;
    if ((S_ISDIR(status.st_mode) ? mkdirat(dir, name, 0755) : mknodat(dir, name, 0644, 0)) < 0 &&
        errno != EEXIST)
        return -1;

    if (move_mount(owned, "", dir, name, MOVE_MOUNT_F_EMPTY_PATH) < 0) /* follows no link */
        return -1;
    return rights ? landlock_allow(mounts->rules, owned, rights) : 0;
}

static int place_guard(const struct mounts *mounts, const struct mount *node)
{
    AUTO_FD int place = open_beneath(mounts->root, node->path + 1, O_PATH | O_NOFOLLOW, 0);
    struct stat status;

    /* What is gone, or out of reach with more rights than the command will have, needs no guard. */
    if (place < 0 || fstat(place, &status) < 0)
        return errno == ENOENT || errno == EACCES ? 0 : -1;

    const char *blank = S_ISDIR(status.st_mode) ? "blank-folder" : "blank-file";
    AUTO_FD int cover = node->kind == NODE_MASK
                            ? copy_mount(mounts->scratch, blank, READ_ONLY, -1)
                            : copy_mount(place, "", node->kind == NODE_PIN ? PLAIN : READ_ONLY, -1);
    if (cover < 0)
        return -1;
    return move_mount(cover, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

static int stage_folder(const struct mounts *mounts, const struct mount *node)
{
    AUTO_FREE char *name = mount_plan_stage_name(mounts->mount_plan, node);

    return make_beneath(mounts->scratch, name, node->mode);
}

/* The detached mount of a node, and in *rights what Landlock allows there beyond reading. */
static int make_mount(const struct mounts *mounts, struct mount *node, unsigned *rights)
{
    static const char *const pty_options[] = {"ptmxmode=0666", "mode=0620", "max=1024", NULL};
    AUTO_FD int folder = -1;

    *rights = LANDLOCK_WRITE;
    switch (node->shared ? NODE_GRANT : node->kind) {
    case NODE_OVERLAY:
        return overlay_mount(&mounts->layers[node->tree]);
    case NODE_SCRATCH:
        folder = stage_folder(mounts, node);
        return copy_mount(folder, "", PLAIN, -1);
    case NODE_PROC:
        return new_mount("proc", NULL, PLAIN | MOUNT_ATTR_NOEXEC);
    case NODE_PTYS:
        *rights |= LANDLOCK_DEVICE;
        return new_mount("devpts", pty_options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
    case NODE_DEVICE:
        *rights |= LANDLOCK_DEVICE;
        return copy_mount(AT_FDCWD, node->source, MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY, -1);
    case NODE_SYSTEM:
        *rights = 0;
        if (!node->writable)
            return copy_mount(AT_FDCWD, node->source, READ_ONLY, -1);
        folder = stage_folder(mounts, node);
        return overlay_mount_scratch(node->source, folder);
    default:
        *rights = (node->writable ? LANDLOCK_WRITE : 0) | (node->socket ? LANDLOCK_CONNECT : 0);
        return take_fd(&node->fd);
    }
}

static int place_node(const struct mounts *mounts, struct mount *node)
{
    /* The kernel lets a runtime mount a /proc of its own only if nothing covers this one. */
    if (node->kind == NODE_MASK && mounts->nests && path_within(node->path, "/proc"))
        return 0;
    if (node_is_guard(node))
        return place_guard(mounts, node);

    AUTO_FREE char *parent = path_parent(node->path + 1);
    AUTO_FD int dir = open_beneath(mounts->root, parent, O_PATH | O_DIRECTORY, 0);
    const char *name = path_name(node->path);
    unsigned rights;

    if (dir < 0 && (dir = make_beneath(mounts->root, parent, 0755)) < 0)
        return -1;
    if (node->kind == NODE_FOLDER)
        return mkdirat(dir, name, 0755);
    if (node->kind == NODE_TEXT)
        return make_file(dir, name, 0644, node->source);
    if (node->kind == NODE_LINK) /* a kept home has it from last time */
        return symlinkat(node->source, dir, name) < 0 && errno != EEXIST ? -1 : 0;

    int tree = make_mount(mounts, node, &rights);
    return attach(mounts, tree, dir, name, rights);
}

static int explain(const struct mount *node)
{
    if (node->kind == NODE_OVERLAY && !node->shared)
        return fail("cannot mount the copy of %s: %s; the state folder must be on a file system "
                    "that overlayfs can write to, such as ext4, XFS or btrfs: set MOTTE_STATE_DIR",
                    node->path, strerror(errno));
    if (node->kind == NODE_SYSTEM && node->writable)
        return fail("cannot put a scratch layer over %s: %s; `rootfs: scratch` needs system "
                    "folders with no mount beneath them",
                    node->path, strerror(errno));
    if (errno == ELOOP || errno == ENOTDIR)
        return fail("cannot put %s in the box: a link or a file is in its way; if that is in a "
                    "kept home, `motte homes reset` empties it",
                    node->path);
    return fail_errno("cannot put %s in the box", node->path);
}

static int make_stage(struct mounts *mounts, int image)
{
    uint64_t bytes = mounts->scratch_bytes + SKELETON_BYTES;
    AUTO_FREE char *size = xformat("size=%ju", (uintmax_t)bytes);
    AUTO_FREE char *inodes =
        xformat("nr_inodes=%ju", (uintmax_t)(bytes / BYTES_PER_INODE + SKELETON_BYTES));
    int stage = new_mount("tmpfs", (const char *const[]){size, inodes, "mode=0755", NULL}, PLAIN);

    mounts->scratch = stage;
    if (stage < 0 || move_mount(stage, "", AT_FDCWD, STAGE, MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
        mkdirat(stage, "root", 0755) < 0 || mkdirat(stage, "blank-folder", 0555) < 0 ||
        mknodat(stage, "blank-file", 0, 0) < 0 ||
        (image < 0 && (mounts->root = copy_mount(stage, "root", PLAIN, -1)) < 0))
        return fail_errno("cannot make the box's root");
    if (image >= 0 && (mounts->root = image_root_mount(mounts->mount_plan, image, stage)) < 0)
        return -1;
    if (move_mount(mounts->root, "", stage, "root", MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
        landlock_allow(mounts->rules, mounts->root,
                       LANDLOCK_READ | (mounts->mount_plan->programs.count ? 0 : LANDLOCK_EXECUTE) |
                           (mounts->mount_plan->writable_root ? LANDLOCK_WRITE : 0)) < 0)
        return fail_errno("cannot make the box's root");
    return 0;
}

/* With both arguments ".", the old root ends up on top of the new one, whence it is detached. */
static int enter(const struct mounts *mounts)
{
    struct mount_attr sealed = {.attr_set = mounts->mount_plan->writable_root ? PLAIN : READ_ONLY};

    if (mount_setattr(mounts->root, "", AT_EMPTY_PATH, &sealed, sizeof sealed) < 0 ||
        fchdir(mounts->root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
        umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return fail_errno("cannot change to the box's root");
    return 0;
}

int mounts_build(struct mounts *mounts)
{
    struct mount_plan *mount_plan = mounts->mount_plan;

    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return fail_errno("cannot detach the box's mounts from the host's");
    if (!mounts->identity->from_root && mounts_open(mount_plan, mounts->identity) < 0)
        return -1;
    /* The layers lie in the state folder, which root's box cannot enter once it is itself. */
    for (size_t i = 0; i < mounts->workspace->tree_count; i++)
        if (overlay_open(&mounts->workspace->trees[i], &mounts->layers[i]) < 0)
            return -1;

    AUTO_FD int image = mount_plan->image ? image_open_root(mount_plan->image) : -1;
    if (mount_plan->image && image < 0)
        return fail_errno("cannot open %s", mount_plan->image->root);
    if (identity_assume(mounts->identity) < 0)
        return -1;

    umask(0);
    if (make_stage(mounts, image) < 0)
        return -1;
    for (struct mount *node = mount_plan->nodes; node < mount_plan->nodes + mount_plan->count;
         node++) {
        if (!node->laid && place_node(mounts, node) < 0)
            return explain(node);
        if (whiteouts_mount(mount_plan, node, mounts->root, mounts->scratch) < 0)
            return -1;
        if (node->kind != NODE_OVERLAY || node->shared)
            continue;

        /* Now, before anything else is mounted beneath it. */
        AUTO_FD int copy = open_beneath(mounts->root, node->path + 1, O_RDONLY | O_DIRECTORY, 0);
        if (copy < 0 || workspace_seed(mounts->workspace, node->tree, copy) < 0)
            return copy < 0 ? explain(node) : -1;
    }
    if (mount_plan->programs.count && execute_restrict(mount_plan, mounts->root, mounts->rules) < 0)
        return -1;
    return enter(mounts);
}
