#include "helpers/unpack/tree.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/mode.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/image.h"

#include <limits.h>
#include <sys/xattr.h>

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

uint64_t unpacked_bytes_max = IMAGE_BYTES_MAX;

int count_bytes(uint64_t *total, uint64_t more)
{
    if (more > unpacked_bytes_max - *total)
        return fail("the image unpacks to more than %s", text_size(unpacked_bytes_max).text);
    *total += more;
    return 0;
}

int count_entry(struct tree *tree)
{
    if (++tree->entries > IMAGE_ENTRIES_MAX)
        return fail("the image has more than %d files", IMAGE_ENTRIES_MAX);
    return 0;
}

mode_t tree_mode(mode_t given)
{
    return S_ISDIR(given) ? (given & (ACCESSPERMS | S_ISVTX)) | S_IRWXU
                          : (given & ACCESSPERMS) | S_IRUSR;
}

const char *tree_hard_link(json_t *seen, const char *path, const struct stat *status)
{
    if (!S_ISREG(status->st_mode) || status->st_nlink < 2 || path_within(path, ".motte"))
        return NULL;

    AUTO_FREE char *key = xformat("%ju:%ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
    const char *first = json_string_value(json_object_get(seen, key));
    if (!first)
        json_object_set_new(seen, key, json_string_nocheck(path));
    return first;
}

/* An absolute name starts at the image's root, as it does for tar and for Docker. */
static int clean_name(const struct tree *tree, const char *name, char **path)
{
    AUTO_STRV struct strv parts = {0}, kept = {0};

    if (strlen(name) >= PATH_MAX)
        return fail("its name is longer than %d bytes", PATH_MAX - 1);
    strv_split(&parts, tree->folder ?: "", "/");
    strv_split(&parts, name, "/");
    if (strv_has(&parts, ".."))
        return fail("a name with .. could lead out of the image");
    STRV_FOREACH (part, &parts)
        if (!text_is(part, "."))
            strv_add(&kept, part);
    if (kept.count > IMAGE_DEPTH_MAX)
        return fail("it is more than %d folders deep", IMAGE_DEPTH_MAX);
    *path = strv_join(&kept, "/");
    return 0;
}

static int mark_opaque(int dir, const char *name)
{
    AUTO_FD int folder = open_beneath(dir, name, O_RDONLY | O_DIRECTORY, 0);

    return folder < 0 ? -1 : fsetxattr(folder, OPAQUE_XATTR, "y", 1, 0);
}

/* One that replaces a whiteout or a file hides the folders of lower layers, as that did. */
static int add_folder(const struct tree *tree, int dir, const char *name, mode_t mode)
{
    AUTO_FD int old = open_beneath(dir, name, O_RDONLY | O_DIRECTORY, 0);
    bool replaces = old < 0 && errno != ENOENT;

    if (old >= 0)
        return fchmod(old, mode);
    if (remove_tree(dir, name) < 0 || mkdirat(dir, name, mode) < 0)
        return -1;
    return tree->is_overlay && replaces ? mark_opaque(dir, name) : 0;
}

/* A tar need not list the folders that hold its files. */
static int open_folder(struct tree *tree, const char *path)
{
    int folder = open_in_root(tree->root, path, O_PATH | O_DIRECTORY);

    if (folder >= 0)
        return folder;
    if ((errno != ENOENT && errno != ENOTDIR) || !*path)
        return fail_errno("cannot enter %s", path);

    AUTO_FREE char *above = path_parent(path);
    AUTO_FD int parent = open_folder(tree, above);
    if (parent < 0 || count_entry(tree) < 0)
        return -1;

    struct stat old;
    if (fstatat(parent, path_name(path), &old, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISCHR(old.st_mode))
        return S_ISLNK(old.st_mode) ? fail("the link %s leads to nothing in the image", path)
                                    : fail("%s is a file, and not a folder", path);
    if (add_folder(tree, parent, path_name(path), 0755) < 0)
        return fail_errno("cannot make %s", path);
    folder = open_beneath(parent, path_name(path), O_PATH | O_DIRECTORY, 0);
    return folder < 0 ? fail_errno("cannot enter %s", path) : folder;
}

static void mark_fresh(struct tree *tree, const char *path)
{
    if (!tree->fresh || !*path || json_object_get(tree->fresh, path))
        return;

    AUTO_FREE char *parent = path_parent(path);
    if (json_object_set_new_nocheck(tree->fresh, path, json_true()) < 0)
        allocated(NULL);
    mark_fresh(tree, parent);
}

/* Removes what earlier layers have put at `only` in a folder, or at every name if that is NULL. */
static int white_out(const struct tree *tree, int dir, const char *folder, const char *only)
{
    AUTO_STRV struct strv names = {0};

    if (only)
        strv_add(&names, only);
    else if (list_dir(dir, "", &names) < 0)
        return fail_errno("cannot list %s", folder);
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *path = path_join(folder, name);
        bool is_fresh = json_object_get(tree->fresh, path);
        AUTO_FD int inner = is_fresh ? open_beneath(dir, name, O_PATH | O_DIRECTORY, 0) : -1;

        if (!is_fresh && remove_tree(dir, name) < 0)
            return fail_errno("cannot remove %s", path);
        if (inner >= 0 && white_out(tree, inner, path, NULL) < 0)
            return -1;
    }
    return 0;
}

/* A whiteout applies only to lower layers, so what this one has at that name stays. */
static int keep_whiteout(struct tree *tree, const char *folder, const char *name)
{
    const char *removed = text_after(name, WHITEOUT);
    AUTO_FD int dir = open_folder(tree, folder);

    if (dir < 0)
        return -1;
    if (text_is(name, OPAQUE) ? mark_opaque(dir, "") == 0
                              : mknodat(dir, removed, S_IFCHR, 0) == 0 ||
                                    (errno == EEXIST && (mark_opaque(dir, removed) == 0 ||
                                                         errno == ENOTDIR || errno == ELOOP)))
        return 0;
    return fail("cannot keep this whiteout: %s; the state folder must be on a file system that "
                "overlayfs can write to, such as ext4, XFS or btrfs: set MOTTE_STATE_DIR",
                strerror(errno));
}

static int apply_whiteout(struct tree *tree, const char *folder, const char *name)
{
    const char *removed = text_after(name, WHITEOUT);
    AUTO_FD int dir = open_in_root(tree->root, folder, O_PATH | O_DIRECTORY);

    if (!*removed || text_is(removed, ".") || text_is(removed, ".."))
        return fail("this whiteout names no file");
    if (tree->is_overlay)
        return keep_whiteout(tree, folder, name);
    if (dir < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : fail_errno("cannot enter %s", folder);
    return white_out(tree, dir, folder, text_is(name, OPAQUE) ? NULL : removed);
}

static int add_hard_link(const struct tree *tree, const char *hard_link, int dir, const char *name)
{
    AUTO_FREE char *path = NULL;

    if (clean_name(tree, hard_link, &path) < 0)
        return fail_context("its hard link to %s", hard_link);

    AUTO_FREE char *folder = path_parent(path);
    AUTO_FD int from = open_in_root(tree->root, folder, O_PATH | O_DIRECTORY);
    if (from < 0 || linkat(from, path_name(path), dir, name, 0) < 0)
        return fail_errno("it is a hard link to %s, which is not a file in the image", hard_link);
    return 0;
}

/* What was there goes first, so that nothing is ever written through a link of either kind. */
static int add_leaf(struct tree *tree, const struct tree_entry *entry, int dir, const char *name,
                    int *file)
{
    if (remove_tree(dir, name) < 0)
        return fail_errno("cannot replace it");
    if (entry->hard_link)
        return add_hard_link(tree, entry->hard_link, dir, name);
    if (S_ISLNK(entry->mode))
        return symlinkat(entry->target ?: "", dir, name) < 0 ? fail_errno("cannot make it") : 0;
    if (!S_ISREG(entry->mode))
        return 0; /* a device, a pipe or a socket */
    if (count_bytes(&tree->bytes, entry->size) < 0)
        return -1;
    *file = open_beneath(dir, name, O_WRONLY | O_CREAT | O_EXCL, tree_mode(entry->mode));
    return *file < 0 ? fail_errno("cannot make it") : 0;
}

static bool is_folder_there(const struct tree *tree, const char *path, bool follows_link)
{
    AUTO_FD int folder =
        open_in_root(tree->root, path, O_PATH | O_DIRECTORY | (follows_link ? 0 : O_NOFOLLOW));

    return folder >= 0;
}

static int add_entry(struct tree *tree, const struct tree_entry *entry, int *file)
{
    AUTO_FREE char *path = NULL;

    if (count_entry(tree) < 0 || clean_name(tree, entry->name, &path) < 0)
        return -1;
    if (!*path || path_within(path, ".motte"))
        return 0;

    AUTO_FREE char *folder = path_parent(path);
    const char *name = path_name(path);
    if (tree_is_layer(tree) && text_after(name, WHITEOUT))
        return apply_whiteout(tree, folder, name);

    AUTO_FD int dir = open_folder(tree, folder);
    if (dir < 0)
        return -1;
    if (tree->merges && is_folder_there(tree, path, S_ISDIR(entry->mode)))
        return S_ISDIR(entry->mode) ? 0 : fail("a file cannot replace the folder that is there");
    mark_fresh(tree, path);
    if (!S_ISDIR(entry->mode) || entry->hard_link)
        return add_leaf(tree, entry, dir, name, file);
    return add_folder(tree, dir, name, tree_mode(entry->mode)) < 0 ? fail_errno("cannot make it")
                                                                   : 0;
}

int tree_add(struct tree *tree, const struct tree_entry *entry, int *file)
{
    struct tree_entry given = *entry;

    *file = -1;
    if (tree->mode && !mode_change(tree->mode, &given.mode))
        return fail("'%.32s' is not a mode; write one like 755 or u=rwX,go=rX", tree->mode);
    return add_entry(tree, &given, file) < 0 ? fail_context("%.200s", entry->name) : 0;
}

/* Sets the size, in case the file ends in a hole, and the time, which Python's cache checks. */
int tree_close(const struct tree_entry *entry, int *file)
{
    AUTO_FD int fd = take_fd(file);

    if (ftruncate(fd, (off_t)entry->size) < 0 ||
        futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, entry->modified}) < 0)
        return fail_errno("cannot write %.200s", entry->name);
    return 0;
}
