#include "workspace/site.h"

#include "base/fs.h"
#include "base/path.h"
#include "workspace/refs.h"

enum { FOLDER_MODE = 0755 };

int own_like(int dir, const char *name, const struct stat *like)
{
    if (fchownat(dir, name, like->st_uid, like->st_gid, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    return errno == EPERM || errno == EINVAL ? 0 : -1;
}

int own_like_folder(int dir, const char *name, const struct stat *folder)
{
    return geteuid() == 0 ? own_like(dir, name, folder) : 0;
}

/* Opens a folder. One that the user removed meanwhile, or that git packed away, is made again. */
static int reach_folder(int root, const char *path)
{
    int fd = open_folder(root, path);
    struct stat status;

    if (fd >= 0 || errno != ENOENT || !*path)
        return fd;

    AUTO_FREE char *above = path_parent(path);
    AUTO_FD int dir = reach_folder(root, above);
    if (dir < 0 || fstat(dir, &status) < 0 || mkdirat(dir, path_name(path), FOLDER_MODE) < 0 ||
        own_like_folder(dir, path_name(path), &status) < 0)
        return -1;
    return open_folder(dir, path_name(path));
}

/*
 * To change a read-only folder, the box made it writable for a moment, and so must we. Meanwhile a
 * note with the draft's name lies in the content store, for the next try if this one is killed.
 */
static void unlock(struct site *site)
{
    if (site->folder.st_mode & S_IWUSR)
        return;
    if (site->writer->flush != FLUSH_NOTHING)
        mknodat(site->writer->merge->content.fd, site->draft, S_IFREG | 0600, 0);
    fchmod(site->dir, (site->folder.st_mode & ALLPERMS) | S_IWUSR);
    site->is_unlocked = true;
}

static int enter(struct site *site, int (*open_dir)(int root, const char *path))
{
    const struct merge *merge = site->writer->merge;
    AUTO_FREE char *parent = path_parent(site->change->path);

    site->step = step_of(merge, site->change);
    site->name = path_name(site->change->path);
    snprintf(site->draft, sizeof site->draft, ".motte-%s-%td", merge->id,
             site->change - merge->changes.items);
    site->dir = open_dir(site->writer->root, parent);
    return site->dir < 0 ? -1 : fstat(site->dir, &site->folder);
}

int site_enter(struct site *site)
{
    if (enter(site, reach_folder) < 0)
        return -1;
    unlock(site);
    return 0;
}

void site_leave(struct site *site)
{
    int saved = errno;

    if (site->is_unlocked) {
        fchmod(site->dir, site->folder.st_mode & ALLPERMS & ~(mode_t)S_IWUSR);
        if (site->writer->flush != FLUSH_NOTHING)
            unlinkat(site->writer->merge->content.fd, site->draft, 0);
    }
    fd_close(&site->dir);
    errno = saved;
}

bool site_is_as_judged(const struct site *site, struct stat *status)
{
    AUTO_REF_READER struct ref_reader refs = {site->writer->root};
    struct node now;

    if (node_stat(site->dir, site->name, &now, status) < 0)
        return false;

    struct signature signature = signature_of(status);
    if (signature_equal(&signature, &site->step->signature))
        return true;
    if (site->change->git == GIT_REF ? ref_read(&refs, site->change, &now) < 0
                                     : node_read(site->dir, site->name, &now, status) < 0)
        return false;
    return node_equal(&now, &site->step->seen);
}

static void sweep_site(struct site *site)
{
    struct stat draft;

    if (enter(site, open_folder) < 0)
        return;
    site->is_unlocked = faccessat(site->writer->merge->content.fd, site->draft, F_OK, 0) == 0;
    if (fstatat(site->dir, site->draft, &draft, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    unlock(site);
    unlinkat(site->dir, site->draft, S_ISDIR(draft.st_mode) ? AT_REMOVEDIR : 0);
}

void merge_sweep(const struct merge *merge, size_t tree, int root)
{
    struct writer writer = {merge, tree, root, FLUSH_EACH};

    for (size_t i = 0; i < merge->changes.count; i++) {
        AUTO_SITE struct site site = {&writer, &merge->changes.items[i], .dir = -1};

        if (site.change->tree == tree && site.change->is_pending &&
            merge->steps[i].verdict != VERDICT_WRITTEN)
            sweep_site(&site);
    }
}
