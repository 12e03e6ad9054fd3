#include "lib/base/walk.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/pool.h"
#include "lib/base/text.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/param.h>

/* These bound the memory and the descriptors that reading ahead takes. */
enum { BATCH = 128, FOLDERS_AHEAD = 12, DEPTH_AHEAD_MAX = 12 };

/* An open folder and its names. */
struct walk_listing {
    struct pool_task task;
    const struct walk *walk;
    int dir, fd;
    const char *name;  /* in `dir` */
    char *entries;     /* as the kernel gave them */
    struct strv names; /* which point into those */
    /* With a pool, what is known of the present batch of names. What failed is left as zeroes. */
    struct known_child {
        struct stat status;
        struct walk_listing *listing;
    } * batch;
    size_t looked_at, ahead; /* the names that read_ahead has passed; the listings in `batch` */
};

static int call(const struct walk *walk, walk_callback *callback, const struct walk_entry *entry)
{
    return callback ? callback(walk->context, entry) : 0;
}

static void stat_batch(struct walk_listing *listing, size_t first)
{
    for (size_t i = 0; i < BATCH && first + i < listing->names.count; i++)
        if (fstatat(listing->fd, listing->names.items[first + i], &listing->batch[i].status,
                    AT_SYMLINK_NOFOLLOW) < 0)
            listing->batch[i].status = (struct stat){0};
}

/* As list_dir, but one allocation holds all names: one for each took a tenth of a walk's time. */
static int read_names(struct walk_listing *listing)
{
    AUTO_FD int fd = open_beneath(listing->fd, "", O_RDONLY | O_DIRECTORY, 0);
    char buffer[16384];
    size_t length = 0, room = 0;
    ssize_t got = -1;

    for (; fd >= 0 && (got = getdents64(fd, buffer, sizeof buffer)) > 0; length += (size_t)got) {
        if (length + (size_t)got > room)
            listing->entries =
                allocated(realloc(listing->entries, room = 2 * length + (size_t)got));
        memcpy(listing->entries + length, buffer, (size_t)got);
    }
    for (size_t at = 0; got == 0 && at < length;) {
        struct dirent64 *entry = (void *)(listing->entries + at);

        if (!text_is(entry->d_name, ".") && !text_is(entry->d_name, ".."))
            strv_take(&listing->names, entry->d_name);
        at += entry->d_reclen;
    }
    strv_sort(&listing->names);
    return got < 0 ? -1 : 0;
}

/* On failure it leaves `fd` negative, and sets errno. */
static void read_listing(struct pool_task *task)
{
    struct walk_listing *listing = (struct walk_listing *)task;

    listing->fd = open_resolved(listing->dir, listing->name, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0,
                                listing->walk->stays_on_mount ? RESOLVE_NO_XDEV : 0);
    if (listing->fd < 0 || read_names(listing) < 0)
        fd_close(&listing->fd);
    else if (listing->walk->pool) {
        listing->batch = xalloc(MIN(listing->names.count, BATCH) * sizeof *listing->batch);
        stat_batch(listing, 0);
    }
}

static struct walk_listing *listing_new(const struct walk *walk, const struct walk_entry *folder)
{
    struct walk_listing *listing = xalloc(sizeof *listing);

    *listing = (struct walk_listing){{read_listing}, walk, folder->dir, -1, folder->name};
    return listing;
}

static void listing_free(struct walk_listing **pointer)
{
    AUTO_FREE struct walk_listing *listing = take(pointer);

    if (!listing)
        return;
    if (listing->walk->pool)
        pool_wait(listing->walk->pool, &listing->task);
    for (size_t i = 0; listing->ahead && i < MIN(listing->names.count, BATCH); i++)
        listing_free(&listing->batch[i].listing);
    fd_close(&listing->fd);
    free(listing->entries);
    free(listing->names.items);
    free(listing->batch);
}

/* Gives the pool the next few folders in the batch of name number `at`. It overwrites `child`. */
static void read_ahead(struct walk_listing *listing, size_t at, struct walk_entry *child,
                       char *tail)
{
    const struct walk *walk = listing->walk;
    size_t end = MIN(at - at % BATCH + BATCH, listing->names.count);

    if (at && at % BATCH == 0)
        stat_batch(listing, at);
    for (; listing->looked_at < end && listing->ahead < FOLDERS_AHEAD; listing->looked_at++) {
        struct known_child *known = &listing->batch[listing->looked_at % BATCH];

        if (!S_ISDIR(known->status.st_mode) ||
            child->depth >= MIN(DEPTH_AHEAD_MAX, walk->depth_max))
            continue;
        child->name = listing->names.items[listing->looked_at];
        child->status = known->status;
        stpcpy(tail, child->name);
        if (call(walk, walk->before_reading, child) != 0)
            continue;
        known->listing = listing_new(walk, child);
        listing->ahead++;
        pool_add(walk->pool, &known->listing->task);
    }
}

static int walk_one(const struct walk *walk, struct walk_entry *entry, struct known_child *known);

/* The children share one entry and one path: making those for each file would slow every start. */
static int walk_children(struct walk_listing *listing, const struct walk_entry *folder)
{
    size_t longest = 0;

    STRV_FOREACH (name, &listing->names)
        longest = MAX(longest, strlen(name));

    AUTO_FREE char *path = xalloc(strlen(folder->path) + longest + sizeof "/");
    char *tail = stpcpy(path, folder->path);
    struct walk_entry child = {listing->fd, .path = path, .depth = folder->depth + 1};
    if (tail > path && tail[-1] != '/')
        *tail++ = '/';
    for (size_t i = 0; i < listing->names.count; i++) {
        struct known_child *known = listing->batch ? &listing->batch[i % BATCH] : NULL;

        if (known)
            read_ahead(listing, i, &child, tail);
        child.name = listing->names.items[i];
        stpcpy(tail, child.name);
        if (walk_one(listing->walk, &child, known) < 0)
            return -1;
        if (known && known->listing) {
            listing_free(&known->listing);
            listing->ahead--;
        }
    }
    return 0;
}

static int walk_folder(const struct walk *walk, struct walk_entry *folder,
                       struct walk_listing *listing)
{
    SCOPED(listing_free) struct walk_listing *own = NULL;

    if (listing)
        pool_wait(walk->pool, &listing->task);
    else
        listing = own = listing_new(walk, folder);
    errno = ENAMETOOLONG;
    if (listing->fd < 0 && folder->depth < walk->depth_max)
        read_listing(&listing->task);
    if (listing->fd < 0)
        return call(walk, walk->error, folder);
    folder->names = listing->names;

    int result = call(walk, walk->listed, folder);
    if (result == 0)
        result = walk_children(listing, folder) < 0 ? -1 : call(walk, walk->leave, folder);
    folder->names = (struct strv){0};
    return result;
}

static int walk_one(const struct walk *walk, struct walk_entry *entry, struct known_child *known)
{
    if (known && known->status.st_mode)
        entry->status = known->status;
    else if (fstatat(entry->dir, entry->name, &entry->status, AT_SYMLINK_NOFOLLOW) < 0) {
        entry->status = (struct stat){0};
        return call(walk, walk->error, entry);
    }

    int result = walk->enter(walk->context, entry);
    if (result != 0 || !S_ISDIR(entry->status.st_mode))
        return result;
    return walk_folder(walk, entry, known ? known->listing : NULL);
}

int walk_at(const struct walk *walk, int dir, const char *name, const char *path)
{
    return walk_one(walk, &(struct walk_entry){dir, name, path}, NULL) < 0 ? -1 : 0;
}
