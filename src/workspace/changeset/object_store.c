#include "workspace/changeset/object_store.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/mirror/scan.h"

static char *name_of(size_t repository)
{
    return xformat("git-%zu", repository);
}

static const char *if_there(const char *path)
{
    return access(path, F_OK) == 0 ? path : NULL;
}

void object_store_open(const struct changeset *set, size_t repository, struct object_store *store)
{
    const struct checkout *checkout = changes_checkout(&set->changes, repository);
    AUTO_FREE char *name = name_of(repository);
    AUTO_FREE char *folder = path_join(set->changes.trees.items[checkout->tree], checkout->folder);

    store->folder = path_join(set->path, name);
    store->base = path_join(store->folder, "base");
    store->index = path_join(store->folder, "index");
    store->users = path_join(folder, "objects");
    store->git = (struct git){store->folder, .borrowed = {store->base, if_there(store->users)},
                              .index = store->index, .is_own = true};
}

int object_store_make(const struct changeset *set, size_t repository, struct object_store *store)
{
    struct git_format format = {changes_checkout(&set->changes, repository)->format.is_sha256};

    object_store_open(set, repository, store);
    store->git.writable[0] = store->folder;
    if (if_there(store->base))
        return 0;
    if (git_folder_make_own(set->fd, path_name(store->folder), format) < 0 ||
        mkdir(store->base, S_IRWXU) < 0)
        return fail_errno("cannot make %s", store->folder);
    return 0;
}

void object_store_close(struct object_store *store)
{
    free(store->folder);
    free(store->base);
    free(store->users);
    free(store->index);
}

static int link_entry(void *context, const struct scan_entry *entry)
{
    int base = *(const int *)context;

    if (!entry->depth || S_ISLNK(entry->status.st_mode))
        return 0;
    if (text_is(entry->path, "info")) /* its alternates are reached through the user's own folder */
        return WALK_SKIP;
    if ((S_ISDIR(entry->status.st_mode)
             ? mkdirat(base, entry->path, S_IRWXU)
             : linkat(entry->dir, entry->name, base, entry->path, 0)) < 0)
        return fail_errno("cannot keep %s", entry->absolute);
    return 0;
}

int object_store_keep_base(const struct object_store *store, const char *objects)
{
    AUTO_FD int base = open_folder(-1, store->base), source = open_folder(-1, objects);
    AUTO_SCAN_RESULT struct scan_result scanned = {0};

    if (source < 0) /* a new repository has none */
        return 0;
    return scan_tree(&(struct scan_scope){objects}, &(struct scan_visitor){link_entry, NULL, &base},
                     &scanned);
}

int object_store_remove(const struct changeset *set, size_t repository)
{
    AUTO_FREE char *name = name_of(repository);

    return remove_tree(set->fd, name) < 0 ? fail_errno("cannot remove %s/%s", set->path, name) : 0;
}
