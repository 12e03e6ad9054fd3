/*
 * Only bytes cross, and no link is followed on either side. Both files are written in place: the
 * host's keeps its owner, mode and other names, and nothing is ever created in its folder.
 */
#include "supervisor/grants/file_copies.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "supervisor/secrets/home_files.h"
#include "workspace/changeset/node.h"
#include "workspace/hide.h"
#include "workspace/mirror/copy.h"

#include <fnmatch.h>
#include <linux/openat2.h>
#include <sys/inotify.h>
#include <sys/param.h>

enum {
    START_BYTES_MAX = 1 << 20,     /* a larger file is mounted */
    FOLLOWED_BYTES_MAX = 32 << 20, /* one that has grown larger crosses only at the end */
    FIRST_POLL_MS = 30,            /* inotify is slow to close, so a short run does without */
    POLL_MS = 500,                 /* for the changes that inotify misses */
    PAUSE_FACTOR = 10,             /* times as long as a comparison took, before the next */
};

/* The file on the host, or in the box. */
struct file_side {
    char *folder; /* absolute: / on the host, the mount in the box, or the run's folder */
    int dir;
    uint64_t resolve;
    struct strv paths; /* the first that is a regular file counts: a save may replace a link */
    struct signature seen;
};

struct file_copy {
    char *path;
    bool writable, is_mounted, has_warned;
    struct file_side host, box;
    struct hash agreed; /* what both last held */
    int handle;         /* of a grant to a running box, or 0; borrowed */
};

/* Planning */

/* Programs share these through locks and appends, which work only on the file itself. */
static bool is_shared_in_place(const char *path)
{
    return fnmatch("*.@(log|jsonl|lock|pid|db|sqlite|sqlite3)", path_name(path), FNM_EXTMATCH) == 0;
}

static bool suits_a_copy(const struct mount *grant, struct stat *status)
{
    AUTO_FREE char *text = NULL;
    size_t length;

    if (lstat(grant->path, status) < 0 || !S_ISREG(status->st_mode) || (status->st_mode & 0111) ||
        status->st_size > START_BYTES_MAX || is_shared_in_place(grant->path) ||
        path_within(grant->path, "/sys") || path_within(grant->path, "/dev") ||
        (grant->writable && access(grant->path, W_OK) < 0))
        return false;
    return read_file(AT_FDCWD, grant->path, START_BYTES_MAX, &text, &length) == 0 &&
           strlen(text) == length;
}

static struct mount *mount_above(struct mount_plan *mounts, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);

    return (struct mount *)mount_plan_find(mounts, parent);
}

static bool is_copied(struct mount_plan *mounts, const struct mount *mount, struct stat *status)
{
    const struct mount *outer =
        mount->kind == MOUNT_GRANT ? mount_above(mounts, mount->path) : NULL;

    /* In one of the host's own folders, a rename would detach the mount of a copy too. */
    return mount->kind == MOUNT_GRANT &&
           (!outer || (outer->kind != MOUNT_GRANT && outer->kind != MOUNT_SYSTEM)) &&
           suits_a_copy(mount, status);
}

static bool holds_only_grants(const struct mount_plan *mounts, const char *folder)
{
    FOREACH (mount, mounts)
        if (path_within(mount->path, folder) && mount->kind != MOUNT_GRANT &&
            mount->kind != MOUNT_OVERLAY && mount->kind != MOUNT_LINK)
            return false;
    return true;
}

/* A save by rename first writes another file in the same folder. */
static int add_scratch_folders(struct mount_plan *mounts)
{
    AUTO_STRV struct strv folders = {0};
    struct stat status;

    FOREACH (mount, mounts) {
        AUTO_FREE char *parent = mount->writable ? path_parent(mount->path) : NULL;

        if (parent && is_copied(mounts, mount, &status) && !mount_plan_find(mounts, parent) &&
            holds_only_grants(mounts, parent))
            strv_add_once(&folders, parent);
    }
    STRV_FOREACH (folder, &folders)
        mount_plan_add(mounts, MOUNT_SCRATCH, folder, NULL)->mode = 0755;
    return folders.count ? mount_plan_settle(mounts) : 0;
}

/* Adds the links that the policy names in place of the file, as with many dotfiles. */
static void add_links(struct file_copy *copy, const struct file_copies_request *request)
{
    struct mount_plan *mounts = request->mounts;
    const struct policy *policy = request->policy;
    AUTO_HIDE struct hide hide = {0};

    STRV_FOREACH (pattern, &policy->hide)
        hide_add(&hide, pattern, request->run->workspace);
    STRV_FOREACH (named, copy->writable ? &policy->write : &policy->read) {
        AUTO_FREE char *real = realpath(named, NULL), *parent = path_parent(named);
        AUTO_FREE char *folder = real && text_is(real, copy->path) ? realpath(parent, NULL) : NULL;
        AUTO_FREE char *link = folder ? path_join(folder, path_name(named)) : NULL;
        struct mount *mount = link ? (struct mount *)mount_plan_find(mounts, link) : NULL;

        if (!mount || mount->kind != MOUNT_LINK || hide_matches(&hide, link, false))
            continue;
        strv_add(&copy->host.paths, link + 1);
        if (copy->is_mounted ||
            !text_is(copy->box.folder, (mount_above(mounts, link) ?: mount)->path))
            continue;
        strv_add(&copy->box.paths, path_within(link, copy->box.folder));
        mount->is_copy = true;
    }
}

static int make_mounted_copy(struct file_copies *copies, struct file_copy *copy,
                             struct mount *grant)
{
    const struct file_copies_request *request = &copies->request;
    AUTO_FREE char *folder = xformat(RUN_SCRATCH "/files/%zu", copies->count);
    AUTO_FD int dir = make_beneath(request->run->fd, folder, S_IRWXU);
    AUTO_FD int file = open_beneath(dir, "copy", O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);

    copy->box.folder = path_join(copies->run_folder, folder);
    free(grant->source);
    grant->source = path_join(copy->box.folder, "copy");
    grant->is_idmapped = false;
    if (file < 0 || fchmod(file, grant->mode) < 0 ||
        (request->uid != geteuid() && fchown(file, request->uid, request->gid) < 0))
        return fail_errno("cannot make a copy of %s", grant->path);
    return 0;
}

static bool can_hold_copy(const struct mount *outer, const struct mount *grant,
                          const struct home_stubs *home)
{
    if (!outer || !home->folder || !text_is(outer->source, home->folder))
        return outer && outer->kind == MOUNT_SCRATCH;
    if (home_stubs_reserve(home))
        return true;
    say("another run is using the kept home, so this box can write %s only in place", grant->path);
    return false;
}

static int add_copy(struct file_copies *copies, struct mount *grant, mode_t mode, bool has_room)
{
    struct mount *outer = mount_above(copies->request.mounts, grant->path);

    grant->mode = (mode & ACCESSPERMS) | S_IRUSR;
    grant->is_copy =
        grant->writable && has_room && can_hold_copy(outer, grant, copies->request.home);
    copies->items = xgrow(copies->items, copies->count, sizeof *copies->items);

    struct file_copy *copy = &copies->items[copies->count++];
    *copy = (struct file_copy){xstrdup(grant->path),
                               grant->writable,
                               !grant->is_copy,
                               .host = {xstrdup("/"), -1},
                               .box = {NULL, -1, RESOLVE_NO_XDEV},
                               .agreed = hash_bytes("", 0)};
    if (grant->is_copy) {
        outer->is_watched = true;
        copy->box.folder = xstrdup(outer->path);
    } else if (make_mounted_copy(copies, copy, grant) < 0)
        return -1;
    add_links(copy, &copies->request);
    strv_add(&copy->host.paths, grant->path + 1);
    strv_add(&copy->box.paths, path_within(grant->source, copy->box.folder));
    return 0;
}

int file_copies_plan(struct file_copies *copies, struct file_copies_request request)
{
    struct stat status;

    *copies = (struct file_copies){
        request, .run_folder = xformat("%s/runs/%s", request.state->path, request.run->id),
        .events = -1};
    if (add_scratch_folders(request.mounts) < 0)
        return -1;
    FOREACH (mount, request.mounts)
        if (is_copied(request.mounts, mount, &status) &&
            add_copy(copies, mount, status.st_mode, true) < 0)
            return -1;
    return 0;
}

/* If the box has a file of its own in that place, a mount covers it until the grant ends. */
int file_copies_plan_late(struct file_copies *copies, struct mount *grant, int root)
{
    AUTO_FD int own = open_beneath(root, grant->path + 1, O_PATH | O_NOFOLLOW, 0);
    struct stat status;

    if (!suits_a_copy(grant, &status))
        return 0;
    return add_copy(copies, grant, status.st_mode, own < 0) < 0 ? -1 : 1;
}

/* Keeping the two sides equal */

/* What one side holds at this moment. */
struct file_version {
    int place; /* as O_PATH, or -1 if there is no such file */
    struct stat status;
    char *bytes; /* NULL if it is too large, or cannot be read */
    size_t length;
    struct hash hash;
};

static void version_free(struct file_version *version)
{
    fd_close(&version->place);
    free(version->bytes);
}

static int open_in(const struct file_side *side, const char *path, int flags)
{
    return open_resolved(side->dir, *path ? path : ".", O_PATH | flags, 0,
                         RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | side->resolve);
}

/* Returns whether it may have changed. A folder is watched anew, since it may be a new one. */
static bool find_version(struct file_side *side, int events, struct file_version *version)
{
    STRV_FOREACH (path, &side->paths) {
        AUTO_FREE char *parent = path_parent(path);
        AUTO_FD int folder = open_in(side, parent, O_DIRECTORY);

        inotify_add_watch(events, fd_path(folder).text, IN_MODIFY | IN_MOVED_TO | IN_CREATE);
        if (version->place < 0 &&
            (fstat(version->place = open_in(side, path, 0), &version->status) < 0 ||
             !S_ISREG(version->status.st_mode)))
            fd_close(&version->place);
    }

    struct signature before = side->seen;
    side->seen = version->place < 0 ? (struct signature){0} : signature_of(&version->status);
    if (signature_equal(&before, &side->seen))
        return false;
    if (signature_is_racy(&side->seen))
        side->seen = (struct signature){.size = 1}; /* so that it is read again */
    return true;
}

/* The mode of the box's copy is motte's to override. That of the host's file is not. */
static int open_version(const struct file_version *version, bool is_copy, int flags)
{
    errno = ENOENT;
    if (version->place < 0)
        return -1;
    return is_copy ? reopen_despite_mode(version->place, flags)
                   : open(fd_path(version->place).text, flags | O_CLOEXEC);
}

static void read_version(struct file_version *version, bool is_copy)
{
    AUTO_FD int fd = open_version(version, is_copy, O_RDONLY);

    if (fd >= 0 && version->status.st_size <= FOLLOWED_BYTES_MAX &&
        read_all(fd, FOLLOWED_BYTES_MAX, &version->bytes, &version->length) == 0)
        version->hash = hash_bytes(version->bytes, version->length);
}

/* It is cut last, so that a reader never finds it empty. */
static int write_version(int taken, const struct file_version *version)
{
    AUTO_FD int to = taken, from = -1;

    if (to < 0)
        return -1;
    if (version->bytes)
        return write_all(to, version->bytes, version->length)
                   ?: ftruncate(to, (off_t)version->length);
    from = open_version(version, true, O_RDONLY);
    return from < 0 || ftruncate(to, 0) < 0 ? -1 : copy_data(from, to, &version->status);
}

/* For what the box wrote and the host's file cannot take. The last few are kept. */
static int keep_with_run(const struct file_copies *copies, const struct file_copy *copy,
                         const struct file_version *version, const char *why)
{
    enum { KEPT_MAX = 16 };
    static unsigned count;
    AUTO_FREE char *name = xformat("unsaved-%td-%u-%.200s", copy - copies->items,
                                   count++ % KEPT_MAX, path_name(copy->path));
    int result = write_version(
        open_beneath(copies->request.run->fd, name, O_WRONLY | O_CREAT, 0600), version);

    if (result < 0)
        say_problem("the box's version of %s was not saved: %s", copy->path, strerror(errno));
    else
        say_problem("the box's version of %s was not saved, because %s; it is in %s/%s", copy->path,
                    why, copies->run_folder, name);
    return result;
}

static int bring_in(struct file_copy *copy, const struct file_version *host,
                    const struct file_version *box)
{
    if (write_version(open_version(box, true, O_WRONLY), host) < 0)
        return fail_errno("cannot update the box's copy of %s", copy->path);
    utimensat(AT_FDCWD, fd_path(box->place).text,
              (struct timespec[]){host->status.st_atim, host->status.st_mtim}, 0);
    copy->agreed = host->hash;
    return 0;
}

static int compare(const struct file_copies *copies, struct file_copy *copy, bool is_last)
{
    SCOPED(version_free) struct file_version host = {-1}, box = {-1};

    if (copy->box.dir < 0) /* it has ended */
        return 0;

    bool host_moved = find_version(&copy->host, copies->events, &host);
    if ((!find_version(&copy->box, copies->events, &box) && !host_moved && !is_last) ||
        box.place < 0)
        return 0;
    read_version(&host, false);
    read_version(&box, true);

    bool host_changed = host.place >= 0 && !text_is(host.hash.hex, copy->agreed.hex);
    bool box_changed = copy->writable && !text_is(box.hash.hex, copy->agreed.hex);
    if (host.bytes && text_is(host.hash.hex, box.hash.hex)) {
        copy->agreed = host.hash;
        return 0;
    }
    if (box_changed && (box.bytes || is_last) && !host_changed) {
        if (write_version(open_version(&host, false, O_WRONLY), &box) == 0)
            copy->agreed = box.hash;
        else if (is_last)
            keep_with_run(copies, copy, &box, "your file cannot be written");
        return 0;
    }
    if (box_changed && (is_last || (box.bytes && host.bytes)))
        box_changed = keep_with_run(copies, copy, &box, "your file changed at the same time") < 0;
    if (!host_changed || box_changed || is_last)
        return 0;
    return host.bytes ? bring_in(copy, &host, &box)
                      : fail("cannot update the box's copy of %s, which is unreadable or larger "
                             "than %s; grant its folder instead",
                             copy->path, text_size(FOLLOWED_BYTES_MAX).text);
}

static int begin_copy(struct file_copies *copies, struct file_copy *copy, int root)
{
    copies->due_ns = clock_ns() + (int64_t)FIRST_POLL_MS * NS_PER_MS;
    copy->host.dir = open_folder(-1, "/");
    copy->box.dir = copy->is_mounted ? open_folder(-1, copy->box.folder)
                                     : open_folder(root, copy->box.folder + 1);
    if (copy->host.dir < 0 || copy->box.dir < 0)
        return fail_errno("cannot open the box's copy of %s", copy->path);
    return compare(copies, copy, false);
}

static void end_copy(const struct file_copies *copies, struct file_copy *copy)
{
    if (copy->writable)
        compare(copies, copy, true);
    fd_close(&copy->box.dir);
    fd_close(&copy->host.dir);
    copy->handle = 0;
}

int file_copies_begin(struct file_copies *copies, int root)
{
    FOREACH (copy, copies)
        if (begin_copy(copies, copy, root) < 0)
            return -1;
    return 0;
}

int file_copies_begin_late(struct file_copies *copies, int root, int handle)
{
    struct file_copy *copy = &copies->items[copies->count - 1];

    copy->handle = handle;
    return begin_copy(copies, copy, root);
}

bool file_copies_revoke(struct file_copies *copies, int handle)
{
    FOREACH (copy, copies) {
        if (copy->handle != handle)
            continue;

        AUTO_FD int dir = open_parent(copy->box.dir, *copy->box.paths.items);
        end_copy(copies, copy);
        if (!copy->is_mounted)
            unlinkat(dir, path_name(copy->path), 0);
        return copy->is_mounted;
    }
    return true;
}

static int on_turn(void *context, const struct pollfd *wait)
{
    struct file_copies *copies = context;
    int64_t start = clock_ns();
    char events[1 << 14];

    if (!wait->revents && start < copies->due_ns)
        return 0;
    if (copies->events < 0) /* without it, there is only polling */
        copies->events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    (void)!read(copies->events, events, sizeof events);
    FOREACH (copy, copies)
        if (compare(copies, copy, false) < 0 && !copy->has_warned) {
            say_problem("%s", error_text());
            copy->has_warned = true;
        }
    copies->pause_end_ns = start + (clock_ns() - start) * PAUSE_FACTOR;
    copies->due_ns = MAX(copies->pause_end_ns, start + (int64_t)POLL_MS * NS_PER_MS);
    return 0;
}

void file_copies_watch(struct file_copies *copies, struct poller *poller)
{
    if (!copies->count)
        return;

    bool pauses = clock_ns() < copies->pause_end_ns;
    *poller_add_group(poller, 1, on_turn, copies) =
        (struct pollfd){pauses ? -1 : copies->events, POLLIN};
    poller_deadline(poller, pauses ? copies->pause_end_ns : copies->due_ns);
}

void file_copies_finish(struct file_copies *copies)
{
    FOREACH (copy, copies)
        end_copy(copies, copy);
}

static void side_free(struct file_side *side)
{
    free(side->folder);
    fd_close(&side->dir);
    strv_free(&side->paths);
}

void file_copies_free(struct file_copies *copies)
{
    FOREACH (copy, copies) {
        free(copy->path);
        side_free(&copy->host);
        side_free(&copy->box);
    }
    if (copies->count)
        fd_close(&copies->events);
    free(copies->items);
    free(copies->run_folder);
}
