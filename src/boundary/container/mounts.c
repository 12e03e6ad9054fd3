/*
 * One tmpfs holds the box's root and the scratch folders that are not on disk (box/scratch.h). The
 * root is filled mount by mount and then becomes /; the tmpfs itself, and the host's tree with it,
 * is detached.
 *
 * Some folders on the way to a mount point can be written by a box: a direct workspace, a kept
 * home. So every place is opened beneath the root without following a link, and mounted on by
 * descriptor.
 */
#include "boundary/container/mounts.h"

#include "boundary/container/image_root.h"
#include "boundary/container/whiteouts.h"
#include "box/execute.h"
#include "box/scratch.h"
#include "image/lookup.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#define TMPFS_PATH "/tmp" /* any folder would do; the host's is covered only in this namespace */

enum {
    PLAIN = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
    READ_ONLY = PLAIN | MOUNT_ATTR_RDONLY,
    SKELETON_BYTES = 64 << 10, /* the files that motte itself writes in the tmpfs */
    BYTES_PER_INODE = 1024,
};

/* A detached copy of the mounts at and beneath `path`. Sets errno, and no message. */
static int copy_mount(int dir, const char *path, uint64_t attributes, int idmap)
{
    AUTO_FD int tree =
        open_tree(dir, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH);
    struct mount_attr wanted = {
        .attr_set = attributes | (idmap >= 0 ? MOUNT_ATTR_IDMAP : 0),
        .propagation = MS_PRIVATE, /* or what is mounted on it would appear on the host */
        .userns_fd = idmap >= 0 ? (unsigned)idmap : 0U,
    };

    if (tree < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &wanted, sizeof wanted) < 0)
        return -1;
    return take_fd(&tree);
}

static int open_source(struct mount *mount, const struct identity *identity)
{
    /* The path was resolved when it was checked; a link in it now was put there since. */
    AUTO_FD int source = open_resolved(AT_FDCWD, mount->source, O_PATH, 0, RESOLVE_NO_SYMLINKS);
    uint64_t attributes = mount->writable ? PLAIN : READ_ONLY;
    struct stat status;

    if (source < 0 || fstat(source, &status) < 0)
        return fail_errno("cannot open %s", mount->source);
    if (identity->from_root && mount->is_idmapped) {
        AUTO_FD int idmap = identity_open_idmap(identity, status.st_uid, status.st_gid);

        if (idmap < 0)
            return -1;
        mount->fd = copy_mount(source, "", attributes, idmap);
        if (mount->fd < 0 && mount->writable)
            return fail("cannot let root's box write %s: %s; that needs a file system with "
                        "id-mapped mounts, or run motte as an ordinary user",
                        mount->source, strerror(errno));
    }
    if (mount->fd < 0)
        mount->fd = copy_mount(source, "", attributes, -1);
    return mount->fd < 0 ? fail_errno("cannot mount %s", mount->source) : 0;
}

int mounts_copy(int root, const char *path, bool writable)
{
    AUTO_FD int place = open_beneath(root, path + 1, O_PATH | O_DIRECTORY, 0);

    return place < 0 ? -1 : copy_mount(place, "", writable ? PLAIN : READ_ONLY, -1);
}

int mounts_open(struct mount_plan *mounts, const struct identity *identity)
{
    for (struct mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++)
        if ((mount->kind == MOUNT_GRANT || mount->kind == MOUNT_OWN ||
             mount->kind == MOUNT_PROGRAM) &&
            !mount->shared && !mount->is_copy && open_source(mount, identity) < 0)
            return -1;
    return 0;
}

static int make_file(int dir, const char *name, mode_t mode, const char *text)
{
    AUTO_FD int fd = open_beneath(dir, name, O_WRONLY | O_CREAT | O_EXCL, mode);

    return fd < 0 ? -1 : write_all(fd, text, strlen(text));
}

/* Mounts the detached `tree` on `name`, which is made if it is missing. Takes `tree`. */
static int attach(const struct root_builder *builder, int tree, int dir, const char *name,
                  unsigned rights)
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
    return rights ? landlock_allow(builder->rules, owned, rights) : 0;
}

static int place_cover(const struct root_builder *builder, const struct mount *mount)
{
    AUTO_FD int place = open_beneath(builder->root, mount->path + 1, O_PATH | O_NOFOLLOW, 0);
    struct stat status;

    /* What is gone, or out of reach with more rights than the command will have, needs no cover. */
    if (place < 0 || fstat(place, &status) < 0)
        return errno == ENOENT || errno == EACCES ? 0 : -1;

    const char *blank = S_ISDIR(status.st_mode) ? "blank-folder" : "blank-file";
    AUTO_FD int cover = mount->kind == MOUNT_MASK ? copy_mount(builder->tmpfs, blank, READ_ONLY, -1)
                                                  : copy_mount(place, "", PLAIN, -1);
    if (cover < 0)
        return -1;
    return move_mount(cover, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

static int scratch_parent(const struct root_builder *builder, const struct mount *mount)
{
    return scratch_is_on_disk(builder->mounts, mount) ? builder->disk : builder->tmpfs;
}

static int mount_scratch(const struct root_builder *builder, const struct mount *mount)
{
    AUTO_FREE char *name = scratch_name(builder->mounts, mount);
    int parent = scratch_parent(builder, mount);
    AUTO_LOWER_LAYERS struct lower_layers lower = {0};

    if ((mkdirat(parent, name, mount ? mount->mode : 0755) < 0 && errno != EEXIST) ||
        (parent != builder->tmpfs && lower_layers_add_saved(&lower, builder->mounts, name) < 0))
        return -1;
    if (!lower.count)
        return copy_mount(parent, name, PLAIN, -1);

    AUTO_FREE char *work_name = xformat("%s-work", name);
    AUTO_FD int upper = open_beneath(parent, name, O_PATH | O_DIRECTORY, 0);
    AUTO_FD int work = overlay_make_work(parent, work_name);
    return overlay_mount_all(&lower, upper, work, builder->tmpfs);
}

static int mount_writable_system(const struct root_builder *builder, const struct mount *mount)
{
    AUTO_FREE char *name = scratch_name(builder->mounts, mount);
    AUTO_FD int in_memory = make_beneath(builder->tmpfs, name, S_IRWXU);
    AUTO_FD int written = make_beneath(scratch_parent(builder, mount), name, S_IRWXU);
    AUTO_FREE char *upper = path_join(name, SCRATCH_UPPER);
    AUTO_LOWER_LAYERS struct lower_layers lower = {0};

    if (in_memory < 0 || written < 0 || lower_layers_add_saved(&lower, builder->mounts, upper) < 0)
        return -1;
    return overlay_mount_scratch(mount->source, &lower, in_memory, written);
}

/* Returns the detached mount, and in *rights what Landlock allows there beyond reading. */
static int make_mount(const struct root_builder *builder, struct mount *mount, unsigned *rights)
{
    static const char *const pty_options[] = {"ptmxmode=0666", "mode=0620", "max=1024", NULL};

    *rights = LANDLOCK_WRITE;
    switch (mount->shared ? MOUNT_GRANT : mount->kind) {
    case MOUNT_OVERLAY:
        return overlay_mount(&builder->layers[mount->tree]);
    case MOUNT_IMAGE:
        *rights = mount->writable ? LANDLOCK_WRITE : 0;
        return image_mount_for_copy(builder->mounts, mount, builder->tmpfs);
    case MOUNT_SCRATCH:
        return mount->is_on_image
                   ? image_folder_mount(builder->mounts, mount, builder->images, builder->tmpfs,
                                        scratch_parent(builder, mount))
                   : mount_scratch(builder, mount);
    case MOUNT_PROC:
        return new_mount("proc", NULL, PLAIN | MOUNT_ATTR_NOEXEC);
    case MOUNT_PTYS:
        *rights |= LANDLOCK_DEVICE;
        return new_mount("devpts", pty_options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
    case MOUNT_DEVICE:
        *rights |= LANDLOCK_DEVICE;
        return copy_mount(AT_FDCWD, mount->source, MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY, -1);
    case MOUNT_SYSTEM:
        *rights = 0;
        return mount->writable ? mount_writable_system(builder, mount)
                               : copy_mount(AT_FDCWD, mount->source, READ_ONLY, -1);
    default:
        *rights = (mount->writable ? LANDLOCK_WRITE : 0) | (mount->socket ? LANDLOCK_CONNECT : 0);
        return take_fd(&mount->fd);
    }
}

/* Most mounts are in the same folder as the one before. */
struct last_folder {
    char *path;
    int fd;
};

static void last_folder_close(struct last_folder *last)
{
    free(take(&last->path));
    fd_close(&last->fd);
}

/* In a settled plan, nothing is mounted on or above a folder after something in it. */
static int open_parent_of(int root, const char *path, struct last_folder *last)
{
    AUTO_FREE char *parent = path_parent(path + 1);

    if (last->path && text_is(last->path, parent))
        return last->fd;
    last_folder_close(last);
    last->fd = open_beneath(root, parent, O_PATH | O_DIRECTORY, 0);
    if (last->fd < 0)
        last->fd = make_beneath(root, parent, 0755);
    last->path = take(&parent);
    return last->fd;
}

/*
 * A box that goes on has motte's files already. It keeps what it has made of them, such as of its
 * dotfiles, but for those that are renewed and those in /etc.
 */
static bool needs_place(const struct mount_plan *mounts, const struct mount *mount, int dir)
{
    const char *name = path_name(mount->path);
    AUTO_FREE char *parent = path_parent(mount->path);
    const struct mount *outer = mount_plan_find(mounts, parent);
    bool is_file = mount->kind == MOUNT_TEXT || mount->kind == MOUNT_LINK || mount->is_copy;

    if ((!is_file && mount->kind != MOUNT_FOLDER) || (outer && outer->kind == MOUNT_OWN))
        return true;
    if (!mount_is_renewed(mount) && !(is_file && path_within(mount->path, "/etc")))
        return dir >= 0 && faccessat(dir, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
    if (dir >= 0)
        remove_tree(dir, name);
    return true;
}

static int place_mount(const struct root_builder *builder, struct mount *mount,
                       struct last_folder *last)
{
    /* The kernel lets a command mount a /proc of its own only if nothing covers this one. */
    if (mount->kind == MOUNT_MASK && builder->nests && path_within(mount->path, "/proc"))
        return 0;
    if (mount_is_cover(mount))
        return place_cover(builder, mount);

    int dir = open_parent_of(builder->root, mount->path, last);
    const char *name = path_name(mount->path);
    unsigned rights;

    if (builder->mounts->goes_on && !needs_place(builder->mounts, mount, dir))
        return 0;
    if (dir < 0)
        return -1;
    if (mount->kind == MOUNT_FOLDER)
        return mkdirat(dir, name, 0755);
    if (mount->kind == MOUNT_TEXT)
        return make_file(dir, name, 0644, mount->source);
    if (mount->kind == MOUNT_LINK) /* a kept home may have it from another run */
        return symlinkat(mount->source, dir, name) < 0 && errno != EEXIST ? -1 : 0;
    if (mount->is_copy)
        return make_file(dir, name, mount->mode, "");

    int tree = make_mount(builder, mount, &rights);
    return attach(builder, tree, dir, name, rights);
}

static int fail_to_mount(const struct mount *mount)
{
    if (mount->kind == MOUNT_OVERLAY && !mount->shared)
        return fail("cannot mount the copy of %s: %s; the state folder must be on a file system "
                    "that overlayfs can write to, such as ext4, XFS or btrfs: set MOTTE_STATE_DIR",
                    mount->path, strerror(errno));
    if (mount->kind == MOUNT_SYSTEM && mount->writable)
        return fail("cannot put a scratch layer over %s: %s; `rootfs: scratch` needs system "
                    "folders with no mount beneath them",
                    mount->path, strerror(errno));
    if (errno == ELOOP || errno == ENOTDIR)
        return fail("cannot put %s in the box: a link or a file is in its way; if that is in a "
                    "kept home, `motte homes reset` empties it",
                    mount->path);
    return fail_errno("cannot put %s in the box", mount->path);
}

static int make_tmpfs(struct root_builder *builder, int image)
{
    uint64_t bytes = builder->scratch_bytes + SKELETON_BYTES;
    AUTO_FREE char *size = xformat("size=%ju", (uintmax_t)bytes);
    AUTO_FREE char *inodes =
        xformat("nr_inodes=%ju", (uintmax_t)(bytes / BYTES_PER_INODE + SKELETON_BYTES));
    int tmpfs = new_mount("tmpfs", (const char *const[]){size, inodes, "mode=0755", NULL}, PLAIN);

    builder->tmpfs = tmpfs;
    if (tmpfs < 0 || move_mount(tmpfs, "", AT_FDCWD, TMPFS_PATH, MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
        mkdirat(tmpfs, "root", 0755) < 0 || mkdirat(tmpfs, "blank-folder", 0555) < 0 ||
        mknodat(tmpfs, "blank-file", 0, 0) < 0 ||
        (image < 0 && (builder->root = mount_scratch(builder, NULL)) < 0))
        return fail_errno("cannot make the box's root");
    if (image >= 0 && (builder->root = image_root_mount(builder->mounts, image, tmpfs,
                                                        scratch_parent(builder, NULL))) < 0)
        return -1;
    if (move_mount(builder->root, "", tmpfs, "root", MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
        landlock_allow(builder->rules, builder->root,
                       LANDLOCK_READ | (builder->mounts->programs.count ? 0 : LANDLOCK_EXECUTE) |
                           (builder->mounts->writable_root ? LANDLOCK_WRITE : 0)) < 0)
        return fail_errno("cannot make the box's root");
    return 0;
}

/* With both arguments ".", the old root ends up on top of the new one, and is then detached. */
static int enter(const struct root_builder *builder)
{
    struct mount_attr final = {.attr_set = builder->mounts->writable_root ? PLAIN : READ_ONLY};

    if (mount_setattr(builder->root, "", AT_EMPTY_PATH, &final, sizeof final) < 0 ||
        fchdir(builder->root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
        umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return fail_errno("cannot change to the box's root");
    return 0;
}

static int open_saved_layers(struct mount_plan *mounts)
{
    mounts->saved_fds = xalloc((mounts->saved.count + 1) * sizeof *mounts->saved_fds);
    for (size_t i = 0; i < mounts->saved.count; i++)
        if ((mounts->saved_fds[i] = open(mounts->saved.items[i], O_PATH | O_CLOEXEC)) < 0)
            return fail_errno("cannot open %s", mounts->saved.items[i]);
    return 0;
}

int mounts_build(struct root_builder *builder)
{
    SCOPED(last_folder_close) struct last_folder last = {NULL, -1};
    struct mount_plan *mounts = builder->mounts;

    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return fail_errno("cannot detach the box's mounts from the host's");
    if (!builder->identity->from_root && mounts_open(mounts, builder->identity) < 0)
        return -1;
    /* The layers lie in the state folder, which root's box cannot enter as its own user. */
    for (size_t i = 0; i < builder->workspace->tree_count; i++)
        if (overlay_open(&builder->workspace->trees[i], &builder->layers[i]) < 0)
            return -1;
    FOREACH (mount, mounts)
        if (mount->kind == MOUNT_IMAGE && (mount->fd = image_open_store(mount->image)) < 0)
            return fail_errno("cannot open %s", mount->image->store);

    AUTO_FD int image = mounts->image ? image_open_store(mounts->image) : -1;
    if (mounts->image && (builder->images = image) < 0)
        return fail_errno("cannot open %s", mounts->image->store);

    AUTO_FD int disk = mounts->scratch ? open(mounts->scratch, O_PATH | O_CLOEXEC) : -1;
    if (mounts->scratch && (builder->disk = disk) < 0)
        return fail_errno("cannot open %s", mounts->scratch);
    if (open_saved_layers(mounts) < 0 || identity_assume(builder->identity) < 0)
        return -1;

    umask(0);
    if (make_tmpfs(builder, image) < 0)
        return -1;
    for (struct mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++) {
        if (!mount->is_done && place_mount(builder, mount, &last) < 0)
            return fail_to_mount(mount);
        if (whiteouts_mount(mounts, mount, builder->root, builder->tmpfs) < 0)
            return -1;
        if (mount->kind != MOUNT_OVERLAY || mount->shared)
            continue;

        /* Now, before anything else is mounted beneath it. */
        AUTO_FD int copy = open_beneath(builder->root, mount->path + 1, O_RDONLY | O_DIRECTORY, 0);
        if (copy < 0 || workspace_seed(builder->workspace, mount->tree, copy) < 0)
            return copy < 0 ? fail_to_mount(mount) : -1;
    }
    if (mounts->programs.count && execute_restrict(mounts, builder->root, builder->rules) < 0)
        return -1;
    return enter(builder);
}
