#include "lib/base/walk.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"

#include <linux/openat2.h>
#include <string.h>
#include <sys/param.h>

static int call(const struct walk *walk, walk_callback *callback, const struct walk_entry *entry)
{
    return callback ? callback(walk->context, entry) : 0;
}

static int walk_one(const struct walk *walk, struct walk_entry *entry);

/* The children share one entry and one path: making those for each file would slow every start. */
static int walk_children(const struct walk *walk, int fd, const struct walk_entry *folder)
{
    size_t longest = 0;

    STRV_FOREACH (name, &folder->names)
        longest = MAX(longest, strlen(name));

    AUTO_FREE char *path = xalloc(strlen(folder->path) + longest + sizeof "/");
    char *tail = stpcpy(path, folder->path);
    struct walk_entry child = {fd, .path = path, .depth = folder->depth + 1};
    if (tail > path && tail[-1] != '/')
        *tail++ = '/';
    STRV_FOREACH (name, &folder->names) {
        stpcpy(tail, name);
        child.name = name;
        if (walk_one(walk, &child) < 0)
            return -1;
    }
    return 0;
}

static int walk_folder(const struct walk *walk, struct walk_entry *folder)
{
    errno = ENAMETOOLONG;

    AUTO_FD int fd =
        folder->depth >= walk->depth_max
            ? -1
            : open_resolved(folder->dir, folder->name, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0,
                            walk->stays_on_mount ? RESOLVE_NO_XDEV : 0);
    if (fd < 0 || list_dir(fd, "", &folder->names) < 0)
        return call(walk, walk->error, folder);

    int result = call(walk, walk->listed, folder);
    if (result != 0)
        return result;
    return walk_children(walk, fd, folder) < 0 ? -1 : call(walk, walk->leave, folder);
}

static int walk_one(const struct walk *walk, struct walk_entry *entry)
{
    if (fstatat(entry->dir, entry->name, &entry->status, AT_SYMLINK_NOFOLLOW) < 0) {
        entry->status = (struct stat){0};
        return call(walk, walk->error, entry);
    }

    int result = walk->enter(walk->context, entry);
    if (result != 0 || !S_ISDIR(entry->status.st_mode))
        return result;
    result = walk_folder(walk, entry);
    strv_free(&entry->names);
    return result;
}

int walk_at(const struct walk *walk, int dir, const char *name, const char *path)
{
    return walk_one(walk, &(struct walk_entry){dir, name, path}) < 0 ? -1 : 0;
}
