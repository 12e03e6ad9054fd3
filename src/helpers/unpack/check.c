#include "helpers/unpack/check.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/base/walk.h"
#include "lib/proto/image.h"

#include <linux/limits.h>
#include <sys/xattr.h>

struct layer_walk {
    struct tree *tree;
    struct sha256_ctx context;
    json_t *hard_links;
    char block[XATTR_LIST_MAX];
};

static void hash_line(struct layer_walk *walk, char *line)
{
    sha256_update(&walk->context, strlen(line) + 1, (const uint8_t *)line);
    free(line);
}

static int fail_to_check(void *context __attribute__((unused)), const struct walk_entry *entry)
{
    return fail_errno("cannot keep /%.200s", entry->path);
}

/* overlayfs obeys its own, and the others would be missing from the digest. */
static int drop_attributes(struct layer_walk *walk, int fd, bool is_folder)
{
    char value;
    bool is_opaque = is_folder && fgetxattr(fd, OPAQUE_XATTR, &value, 1) == 1 && value == 'y';
    ssize_t length = flistxattr(fd, walk->block, sizeof walk->block);

    hash_line(walk, xstrdup(is_opaque ? "opaque" : ""));
    for (const char *name = walk->block; name < walk->block + length; name += strlen(name) + 1)
        if ((text_after(name, "user.") || text_after(name, "system.posix_acl_")) &&
            !(is_opaque && text_is(name, OPAQUE_XATTR)) && fremovexattr(fd, name) < 0)
            return -1;
    return length < 0 && errno != ENOTSUP ? -1 : 0;
}

static int hash_content(struct layer_walk *walk, int fd)
{
    ssize_t got;

    while ((got = read(fd, walk->block, sizeof walk->block)) > 0)
        sha256_update(&walk->context, (size_t)got, (const uint8_t *)walk->block);
    return (int)got;
}

/* To remove an attribute takes the right to write. */
static int check_file_or_folder(struct layer_walk *walk, const struct walk_entry *entry)
{
    bool is_folder = S_ISDIR(entry->status.st_mode);
    mode_t mode = tree_mode(entry->status.st_mode), open_mode = mode | S_IWUSR;

    if ((entry->status.st_mode & ALLPERMS) != open_mode &&
        fchmodat(entry->dir, entry->name, open_mode, 0) < 0)
        return -1;

    AUTO_FD int fd = open_beneath(entry->dir, entry->name, O_RDONLY, 0);
    hash_line(walk, xformat("%s %o %jd", is_folder ? "folder" : "file", mode,
                            is_folder ? 0 : (intmax_t)entry->status.st_size));
    if (fd < 0 || drop_attributes(walk, fd, is_folder && entry->depth) < 0 ||
        (mode != open_mode && fchmod(fd, mode) < 0))
        return -1;
    return is_folder ? 0 : hash_content(walk, fd);
}

static int hash_link(struct layer_walk *walk, const struct walk_entry *entry)
{
    ssize_t length = readlinkat(entry->dir, entry->name, walk->block, sizeof walk->block);

    if (length >= 0)
        hash_line(walk, xformat("link %.*s", (int)length, walk->block));
    return length < 0 ? -1 : 0;
}

static bool is_kept(const struct walk_entry *entry)
{
    mode_t mode = entry->status.st_mode;

    return !text_is(entry->path, ".motte") && (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) ||
                                               (S_ISCHR(mode) && !entry->status.st_rdev));
}

static int check_entry(void *context, const struct walk_entry *entry)
{
    struct layer_walk *walk = context;
    const struct stat *status = &entry->status;
    const char *first = tree_hard_link(walk->hard_links, entry->path, status);

    if (!is_kept(entry))
        return remove_tree(entry->dir, entry->name) < 0 ? fail_to_check(NULL, entry) : WALK_SKIP;
    if (entry->depth > IMAGE_DEPTH_MAX)
        return fail("/%.200s is more than %d folders deep", entry->path, IMAGE_DEPTH_MAX);
    if ((entry->depth && count_entry(walk->tree) < 0) ||
        (S_ISREG(status->st_mode) && !first &&
         count_bytes(&walk->tree->bytes, (uint64_t)status->st_size) < 0))
        return -1;
    hash_line(walk, xstrdup(entry->path));
    if (first || S_ISCHR(status->st_mode))
        hash_line(walk, first ? xformat("same %s", first) : xstrdup("whiteout"));
    else if ((S_ISLNK(status->st_mode) ? hash_link : check_file_or_folder)(walk, entry) < 0)
        return fail_to_check(NULL, entry);
    return 0;
}

int layer_check(struct tree *tree, struct hash *digest)
{
    AUTO_FREE struct layer_walk *walk = xalloc(sizeof *walk);
    json_auto_t *hard_links = json_object();

    walk->tree = tree;
    walk->hard_links = hard_links;
    sha256_init(&walk->context);
    if (walk_at(&(struct walk){check_entry, walk, IMAGE_DEPTH_MAX + 1, .error = fail_to_check,
                               .stays_on_mount = true},
                tree->root, ".", "") < 0)
        return -1;
    *digest = hash_finish(&walk->context);
    return 0;
}
