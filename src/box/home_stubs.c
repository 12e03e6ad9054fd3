/*
 * A box has written the home, so nothing in it is reached through a link. Each box holds a lock on
 * the list: a shared one, or an exclusive one if the home has a copy of a granted file, which no
 * other box may read or replace.
 */
#include "box/home_stubs.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/base/walk.h"
#include "workspace/changeset/node.h"
#include "workspace/home.h"

/* A file's mount point is a link to this, so a box without that mount finds no file there. */
#define NO_FILE "/.motte/not-granted"

/* The list has two words for each path. The second is a link's target, or one of these. */
#define COPY "//copy"
#define FOLDER "//folder"
#define MOVED_ASIDE "//aside"

enum { LIST_BYTES_MAX = 16 << 20, OLD_STUB_DEPTH_MAX = 5 };
enum { BYTE_TURN, BYTE_USE }; /* the locks on the list */

static char *aside_name(const char *path)
{
    return xformat(".motte-aside-%.16s", hash_bytes(path, strlen(path)).hex);
}

static int make_parent(int home, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);

    return home_make_folder(home, parent);
}

static void undo(int home, const char *path, const char *what)
{
    bool is_aside = text_is(what, MOVED_ASIDE);
    AUTO_FD int dir = is_aside ? make_parent(home, path) : open_parent(home, path);
    AUTO_FREE char *aside = aside_name(path), *target = read_link(dir, path_name(path));

    if (is_aside)
        renameat(home, aside, dir, path_name(path));
    else if (text_is(what, FOLDER))
        unlinkat(dir, path_name(path), AT_REMOVEDIR);
    else if (text_is(what, COPY) || (target && text_is(what, target)))
        unlinkat(dir, path_name(path), 0);
}

static int undo_all(const struct home_stubs *stubs)
{
    AUTO_STRV struct strv words = {0};

    if (lseek(stubs->list, 0, SEEK_SET) < 0 ||
        strings_read(stubs->list, LIST_BYTES_MAX, &(char){0}, 0, &words) < 0)
        return -1;
    for (size_t i = words.count / 2; i-- > 0;)
        undo(stubs->home, words.items[2 * i], words.items[2 * i + 1]);
    return words.count ? ftruncate(stubs->list, 0) : 0;
}

/*
 * Before there was a list, the grant of a file left an empty one, and that of a link left the link.
 * Only what is at the path of such a file or link of the user's can be one of them.
 */
static int remove_old_stub(void *context, const struct walk_entry *entry)
{
    const struct home_stubs *stubs = context;
    const struct stat *own = &entry->status;
    AUTO_FREE char *path = path_join(stubs->path, entry->path);
    struct stat users;

    if (stat(path, &users) < 0)
        return WALK_SKIP;

    AUTO_FREE char *target = read_link(entry->dir, entry->name), *same = read_link(AT_FDCWD, path);
    bool is_stub = target ? same && text_is(target, same) && S_ISREG(users.st_mode)
                          : S_ISREG(users.st_mode) && users.st_size && !own->st_size &&
                                (own->st_mode == (S_IFREG | 0644) || own->st_mode == S_IFREG);
    if (is_stub && unlinkat(entry->dir, entry->name, 0) == 0)
        say("removed the %s ~/%s from the kept home '%s', where an earlier grant had left it",
            target ? "link" : "empty file", entry->path, path_name(stubs->folder));
    return 0;
}

static int lock_byte(const struct home_stubs *stubs, int byte, short type)
{
    return fcntl(stubs->list, byte == BYTE_TURN ? F_OFD_SETLKW : F_OFD_SETLK,
                 &(struct flock){type, SEEK_SET, byte, 1});
}

bool home_stubs_reserve(const struct home_stubs *stubs)
{
    return lock_byte(stubs, BYTE_USE, F_WRLCK) == 0;
}

static int take_turn(const struct home_stubs *stubs)
{
    if (lock_byte(stubs, BYTE_TURN, F_WRLCK) < 0)
        return -1;
    return home_stubs_reserve(stubs) ? undo_all(stubs) : 0;
}

int home_stubs_open(struct home_stubs *stubs, const char *folder, const char *path)
{
    if (!folder)
        return 0;

    AUTO_FREE char *list = home_stubs_path(folder);
    bool is_first = access(list, F_OK) < 0;

    *stubs = (struct home_stubs){xstrdup(folder), xstrdup(path),
                                 open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC),
                                 open(list, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600)};
    if (stubs->home < 0 || stubs->list < 0 || take_turn(stubs) < 0)
        return fail_errno("cannot prepare the home %s", folder);
    if (is_first && home_stubs_reserve(stubs))
        walk_at(&(struct walk){remove_old_stub, stubs, OLD_STUB_DEPTH_MAX}, stubs->home, ".", "");
    if (lock_byte(stubs, BYTE_USE, F_RDLCK) < 0)
        return fail("another run is using the home '%s' with a `write` grant of a file in it; "
                    "wait until that run has ended, or choose another `filesystem.home`",
                    path_name(folder));
    return 0;
}

static int add_to_list(const struct home_stubs *stubs, const char *path, const char *what)
{
    AUTO_FREE char *entry = xformat("%s%c%s", path, 0, what);

    return write_all(stubs->list, entry, strlen(path) + strlen(what) + 2);
}

static int place_one(const struct home_stubs *stubs, const struct mount *mount)
{
    const char *path = path_within(mount->path, stubs->path);
    AUTO_FD int dir = make_parent(stubs->home, path);
    AUTO_FREE char *aside = aside_name(path);
    struct stat status;

    if (dir < 0) /* then the mount fails too, and says why */
        return 0;

    bool exists = fstatat(dir, path_name(path), &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (mount->is_copy && exists)
        return add_to_list(stubs, path, MOVED_ASIDE)
                   ?: renameat(dir, path_name(path), stubs->home, aside);
    if (exists)
        return 0;
    if (mount->is_copy || mount->kind == MOUNT_LINK)
        return add_to_list(stubs, path, mount->is_copy ? COPY : mount->source);
    if ((mount->kind != MOUNT_GRANT && mount->kind != MOUNT_OWN) ||
        stat(mount->source, &status) < 0)
        return 0;
    if (S_ISDIR(status.st_mode))
        return add_to_list(stubs, path, FOLDER);
    return add_to_list(stubs, path, NO_FILE) ?: symlinkat(NO_FILE, dir, path_name(path));
}

int home_stubs_add(const struct home_stubs *stubs, const struct mount *grant)
{
    if (stubs->folder && path_within(grant->path, stubs->path) && place_one(stubs, grant) < 0)
        return fail_errno("cannot make a place for %s in the kept home", grant->path);
    return 0;
}

int home_stubs_place(struct home_stubs *stubs, const struct mount_plan *mounts)
{
    for (size_t i = 0; stubs->folder && i < mounts->count; i++) {
        const struct mount *mount = &mounts->items[i];
        AUTO_FREE char *parent = path_parent(mount->path);
        const struct mount *outer =
            path_within(parent, stubs->path) ? mount_plan_find(mounts, parent) : NULL;

        if (!outer || !text_is(outer->source, stubs->folder) || mount_is_cover(mount))
            continue;
        if (home_stubs_add(stubs, mount) < 0)
            return -1;
    }
    return stubs->folder ? lock_byte(stubs, BYTE_TURN, F_UNLCK) : 0;
}

void home_stubs_close(struct home_stubs *stubs)
{
    if (!stubs->folder)
        return;
    if (stubs->home >= 0 && stubs->list >= 0)
        take_turn(stubs);
    fd_close(&stubs->list);
    fd_close(&stubs->home);
    free(take(&stubs->folder));
    free(stubs->path);
}
