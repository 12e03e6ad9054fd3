#include "helpers/unpack/folder.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/walk.h"
#include "lib/proto/image.h"

#include <limits.h>
#include <string.h>

struct folder_copy {
    struct tree *tree;
    struct sha256_ctx context;
    json_t *hard_links;
    uint8_t block[1 << 16];
};

static void hash_text(struct folder_copy *copy, const char *text)
{
    sha256_update(&copy->context, strlen(text) + 1, (const uint8_t *)text);
}

static int unreadable(const char *path)
{
    return fail("cannot read %.200s: %s; use a tar of the folder", path, strerror(errno));
}

/* A hard link has nothing to write, but its content counts in the digest. */
static int copy_content(struct folder_copy *copy, int dir, const struct tree_entry *entry, int file)
{
    AUTO_FD int source = open_beneath(dir, path_name(entry->name), O_RDONLY | O_NONBLOCK, 0);
    uint64_t left = entry->size;

    while (source >= 0 && left) {
        ssize_t got =
            read(source, copy->block, left < sizeof copy->block ? left : sizeof copy->block);

        if (got <= 0)
            return got ? unreadable(entry->name) : fail("%.200s has just changed", entry->name);
        sha256_update(&copy->context, (size_t)got, copy->block);
        if (file >= 0 && write_all(file, copy->block, (size_t)got) < 0)
            return fail_errno("cannot write %.200s", entry->name);
        left -= (uint64_t)got;
    }
    return left ? unreadable(entry->name) : 0;
}

static int copy_entry(void *context, const struct walk_entry *source)
{
    struct folder_copy *copy = context;
    const struct stat *status = &source->status;
    const char *path = source->path;
    AUTO_FREE char *target = xalloc(PATH_MAX);
    AUTO_FD int file = -1;

    if (!source->depth)
        return 0;
    if (S_ISLNK(status->st_mode) && readlinkat(source->dir, source->name, target, PATH_MAX - 1) < 0)
        return unreadable(path);

    const struct tree_entry entry = {path,
                                     status->st_mode,
                                     target,
                                     tree_hard_link(copy->hard_links, path, status),
                                     S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0,
                                     status->st_mtim};
    AUTO_FREE char *line = xformat("%o %ju %s", entry.mode, (uintmax_t)entry.size, target);
    hash_text(copy, path);
    hash_text(copy, line);
    if (tree_add(copy->tree, &entry, &file) < 0 ||
        (entry.size && copy_content(copy, source->dir, &entry, file) < 0) ||
        (file >= 0 && tree_close(&entry, &file) < 0))
        return -1;
    return 0;
}

/* A mount point, such as /proc, is no part of an image and stays empty. */
static int refuse_unless_mount(void *context __attribute__((unused)),
                               const struct walk_entry *entry)
{
    return errno == EXDEV ? 0 : unreadable(entry->path);
}

int folder_copy(int folder, struct tree *tree, struct hash *digest)
{
    AUTO_FREE struct folder_copy *copy = xalloc(sizeof *copy);
    json_auto_t *hard_links = json_object();

    copy->tree = tree;
    copy->hard_links = hard_links;
    sha256_init(&copy->context);
    if (walk_at(&(struct walk){copy_entry, copy, IMAGE_DEPTH_MAX + 1, .error = refuse_unless_mount,
                               .stays_on_mount = true},
                folder, ".", "") < 0)
        return -1;
    *digest = hash_finish(&copy->context);
    return 0;
}
