/*
 * The box has chosen every name, mode and file type here. So a confined child walks by descriptor,
 * follows no link, opens nothing but files and folders, and stops at fixed limits. It fills a
 * draft, which gets its name only once the child has finished.
 *
 * The source is left as it was: a kept home keeps what the box wrote in it.
 */
#include "box/beside.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/confine.h"
#include "lib/os/spawn.h"
#include "state/space.h"
#include "workspace/changeset/collect.h"
#include "workspace/mirror/copy.h"

#include <signal.h>

enum { NAMED_MAX = 100, REPORTED_MAX = 10, LIST_BYTES_MAX = 4 << 20, LIST_FORMAT = 1 };

static const char draft_name[] = RUN_BESIDE ".new";

struct copier {
    const struct beside *beside;
    int draft;
    uint64_t budget; /* as for sparse_bytes_fit */
    json_t *left_out;
    json_int_t left_out_count;
};

/* One name of the source. */
struct item {
    struct item *above; /* NULL for the root */
    int dir;
    const char *name, *path;
    int depth;
    struct stat status;
    bool has_moved; /* all beneath it is new at its path, whatever its times say */
    int fd;
    bool is_unlocked;
    int copy; /* of a folder, made only once something needs it */
};

/* Which files to keep */

static bool leads_to_any(const char *path, const struct strv *paths)
{
    STRV_FOREACH (other, paths)
        if (path_within(other, path))
            return true;
    return false;
}

static bool is_in_scope(const struct beside *beside, const char *path)
{
    const char *rest = path_within(path, beside->top);

    return rest && !(beside->skips_dot_names && *rest == '.');
}

/* A link of motte's, the empty file on which it mounted another, or a granted file's copy. */
static bool is_placed_file(const struct beside *beside, const char *path, const struct stat *status)
{
    return strv_has(
        S_ISLNK(status->st_mode) || !status->st_size ? &beside->placed : &beside->copies, path);
}

/* The usual case. It opens only names that motte chose, so it needs no confinement. */
static bool holds_only_placed(const struct beside *beside, int dir, const char *name,
                              const char *path)
{
    AUTO_STRV struct strv names = {0};
    struct stat status;

    if (!leads_to_any(path, &beside->placed) ||
        fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    if (!S_ISDIR(status.st_mode))
        return is_placed_file(beside, path, &status);

    AUTO_FD int fd = open_beneath(dir, name, O_PATH | O_DIRECTORY, 0);
    if (fd < 0 || list_dir(fd, "", &names) < 0)
        return false;
    STRV_FOREACH (inner, &names) {
        AUTO_FREE char *inner_path = path_join(path, inner);

        if (is_in_scope(beside, inner_path) && !holds_only_placed(beside, fd, inner, inner_path))
            return false;
    }
    return true;
}

static bool has_changed(const struct copier *copier, const struct item *item)
{
    return item->has_moved || timespec_ns(item->status.st_ctim) >= copier->beside->since_ns;
}

/* A folder's change time also moves with the names in it, so this goes by its birth time. */
static bool is_new_folder(const struct copier *copier, const struct item *folder)
{
    struct statx status;

    if (!has_changed(copier, folder) || leads_to_any(folder->path, &copier->beside->placed) ||
        path_within_any(folder->path, &copier->beside->forbidden))
        return false;
    return folder->has_moved || statx(folder->fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) < 0 ||
           !(status.stx_mask & STATX_BTIME) ||
           status.stx_btime.tv_sec * NS_PER_S + status.stx_btime.tv_nsec >=
               copier->beside->since_ns;
}

/* To rename a folder moves its change time and not its modification time. */
static bool may_have_moved(const struct copier *copier, const struct item *folder)
{
    return has_changed(copier, folder) && !leads_to_any(folder->path, &copier->beside->placed) &&
           timespec_ns(folder->status.st_ctim) != timespec_ns(folder->status.st_mtim);
}

static bool has_room(const struct copier *copier, const struct item *item)
{
    return space_has_room(copier->draft, (uint64_t)item->status.st_blocks * S_BLKSIZE);
}

static const char *why_left_out(struct copier *copier, const struct item *item)
{
    const struct strv *forbidden = &copier->beside->forbidden;

    if (path_within_any(item->path, forbidden) || leads_to_any(item->path, forbidden))
        return "it is at the path of the workspace or of motte's state folder";
    if (!S_ISREG(item->status.st_mode) && !S_ISLNK(item->status.st_mode))
        return "it is not a file, a folder or a link";
    if (!sparse_bytes_fit(&item->status, &copier->budget))
        return "it is mostly holes or hard links";
    return has_room(copier, item) ? NULL : strerror(ENOSPC);
}

/* Copying */

static void leave_out(struct copier *copier, const char *path, const char *why)
{
    if (copier->left_out_count++ < NAMED_MAX)
        json_array_append_new(copier->left_out, json_pack("{so so}", "path", json_bytes(path),
                                                          "why", json_bytes(why)));
}

static int item_open(struct item *item)
{
    bool is_folder = S_ISDIR(item->status.st_mode);
    mode_t mode = item->status.st_mode, needed = is_folder ? S_IRUSR | S_IXUSR : S_IRUSR;

    if ((mode & needed) != needed && geteuid() != 0) {
        AUTO_FD int locked = open_beneath(item->dir, item->name, O_PATH, 0);

        if (locked < 0 || chmod(fd_path(locked).text, mode | needed) < 0)
            return -1;
        item->is_unlocked = true;
    }
    item->fd = is_folder ? open_folder(item->dir, item->name)
                         : open_regular(item->dir, item->name, &(struct stat){0});
    return item->fd;
}

static void item_close(struct item *item)
{
    if (item->is_unlocked)
        fchmod(item->fd, item->status.st_mode);
    fd_close(&item->fd);
    fd_close(&item->copy);
}

static int copy_of_folder(const struct copier *copier, struct item *folder)
{
    if (folder->copy >= 0)
        return folder->copy;

    int above = folder->above ? copy_of_folder(copier, folder->above) : copier->draft;
    if (above >= 0)
        folder->copy =
            make_beneath(above, folder->above ? folder->name : folder->path + 1, S_IRWXU);
    return folder->copy;
}

static int keep_attributes(int copy, const struct stat *status)
{
    return fchmod(copy, status->st_mode & ACCESSPERMS) < 0
               ? -1
               : futimens(copy, (struct timespec[]){status->st_atim, status->st_mtim});
}

static int copy_link(const struct item *item, int dir)
{
    AUTO_FREE char *target = read_link(item->dir, item->name);

    if (!target || symlinkat(target, dir, item->name) < 0)
        return -1;
    return utimensat(dir, item->name,
                     (struct timespec[]){item->status.st_atim, item->status.st_mtim},
                     AT_SYMLINK_NOFOLLOW);
}

static int copy_file(struct item *item, int dir)
{
    AUTO_FD int copy =
        item_open(item) < 0 ? -1 : open_beneath(dir, item->name, O_WRONLY | O_CREAT | O_EXCL, 0600);

    if (copy < 0 || copy_data(item->fd, copy, &item->status) < 0)
        return -1;
    return keep_attributes(copy, &item->status);
}

static void keep_file(struct copier *copier, struct item *item)
{
    /* The only device that a box can make is the whiteout of a file that it removed. */
    if (!has_changed(copier, item) || S_ISCHR(item->status.st_mode) ||
        is_placed_file(copier->beside, item->path, &item->status))
        return;

    const char *why = why_left_out(copier, item);
    int dir = why ? -1 : copy_of_folder(copier, item->above);
    if (dir >= 0 &&
        (S_ISLNK(item->status.st_mode) ? copy_link(item, dir) : copy_file(item, dir)) == 0)
        return;
    leave_out(copier, item->path, why ?: strerror(errno));
    if (dir >= 0)
        unlinkat(dir, item->name, 0);
}

static void keep_item(struct copier *copier, struct item item);

static int keep_folder(struct copier *copier, struct item *folder)
{
    AUTO_STRV struct strv names = {0};

    if (item_open(folder) < 0 || list_dir(folder->fd, "", &names) < 0)
        return -1;
    folder->has_moved |= may_have_moved(copier, folder);
    if (is_new_folder(copier, folder) &&
        (!has_room(copier, folder) || copy_of_folder(copier, folder) < 0))
        return -1;
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *path = path_join(folder->path, name);

        if (is_in_scope(copier->beside, path))
            keep_item(copier, (struct item){folder, folder->fd, name, path, folder->depth + 1,
                                            .has_moved = folder->has_moved});
    }
    /* The folders above the workspace are motte's, and stay open whatever the box did to them. */
    if (folder->copy < 0 || leads_to_any(folder->path, &copier->beside->placed))
        return 0;
    return keep_attributes(folder->copy, &folder->status);
}

static void keep_item(struct copier *copier, struct item item)
{
    item.fd = item.copy = -1;
    if (fstatat(item.dir, item.name, &item.status, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno != ENOENT) /* another box may be at work in a kept home */
            leave_out(copier, item.path, strerror(errno));
    } else if (item.depth > TREE_DEPTH_MAX || strlen(item.path) > TREE_PATH_MAX) {
        if (has_changed(copier, &item))
            leave_out(copier, item.path, "its path is too long");
    } else if (!S_ISDIR(item.status.st_mode))
        keep_file(copier, &item);
    else if (keep_folder(copier, &item) < 0)
        leave_out(copier, item.path, strerror(errno));
    item_close(&item);
}

/* The child */

struct copy_job {
    struct copier *copier;
    int dir, answer;
};

static json_t *describe_left_out(const struct copier *copier)
{
    return json_pack("{si sI sO}", "version", LIST_FORMAT, "count", copier->left_out_count, "paths",
                     copier->left_out);
}

static int copy_confined(void *context)
{
    const struct copy_job *job = context;
    struct copier *copier = job->copier;
    const char *name = path_name(copier->beside->source), *root = copier->beside->root;
    struct item item = {NULL, job->dir, name, root};
    AUTO_FD int source = open_beneath(job->dir, name, O_PATH | O_DIRECTORY, 0);

    /* By descriptor: the box's tmpfs is no longer beneath any folder that a rule could name. */
    if (confine_self(PROFILE_COPY_BESIDE,
                     PATH_RULES({LANDLOCK_READ, .fd = &source},
                                {LANDLOCK_READ | LANDLOCK_WRITE, .fd = &copier->draft})) < 0)
        return -1;
    for (const char *slash = root; (slash = strchr(slash, '/')) && *++slash;)
        item.depth++;
    keep_item(copier, item);

    json_auto_t *list = describe_left_out(copier);
    return json_dumpfd(list, job->answer, JSON_COMPACT);
}

/* Returns the list of what the child left out, or NULL. */
static json_t *fill_draft(struct copier *copier, int dir)
{
    AUTO_FD int answer = memory_file("", 0);
    int status = answer < 0
                     ? -1
                     : spawn_run(&(struct spawn){.function = copy_confined,
                                                 .context = &(struct copy_job){copier, dir, answer},
                                                 .keep = FDS(dir, copier->draft, answer)});

    if (status < 0)
        return NULL;
    errno = EIO;
    if (status || lseek(answer, 0, SEEK_SET) < 0)
        return NULL;
    return json_from_file(take_fd(&answer), LIST_BYTES_MAX);
}

static int write_left_out(int run, const json_t *list)
{
    return json_integer_value(json_object_get(list, "count"))
               ? json_write_at(run, RUN_BESIDE_LEFT_OUT, list)
               : 0;
}

static int copy_out(struct copier *copier, int dir)
{
    int run = copier->beside->run;
    AUTO_FD int draft =
        remove_tree(run, draft_name) < 0 ? -1 : make_beneath(run, draft_name, S_IRWXU);

    copier->draft = draft;

    json_auto_t *list = draft < 0 ? NULL : fill_draft(copier, dir);
    if (!list || write_left_out(run, list) < 0)
        return -1;
    /* An empty draft goes: nothing in a kept home was new, or all of it was left out. */
    return unlinkat(run, draft_name, AT_REMOVEDIR) == 0
               ? 0
               : renameat(run, draft_name, run, RUN_BESIDE);
}

void beside_keep(const struct beside *beside, int scratch)
{
    if (!beside || scratch < 0)
        return;

    AUTO_FREE char *parent = path_parent(beside->source);
    AUTO_FD int dir = open_folder(scratch, parent);
    if ((dir < 0 && errno == ENOENT) || /* it has been kept, and then removed */
        holds_only_placed(beside, dir, path_name(beside->source), beside->root) ||
        faccessat(beside->run, RUN_BESIDE, F_OK, 0) == 0)
        return;

    json_auto_t *left_out = allocated(json_array());
    struct copier copier = {beside, -1, SPARSE_BYTES_MAX, left_out};
    reserve_release_if_needed(beside->state);
    if (dir >= 0 && copy_out(&copier, dir) == 0)
        return;
    leave_out(&copier, beside->top, strerror(errno));
    remove_tree(beside->run, draft_name);

    json_auto_t *list = describe_left_out(&copier);
    write_left_out(beside->run, list);
}

void beside_report_left_out(const struct run *run)
{
    json_auto_t *list = NULL;

    if (json_read_at(run->fd, RUN_BESIDE_LEFT_OUT, LIST_FORMAT, &list) < 0)
        return;

    const json_t *paths = json_object_get(list, "paths");
    json_int_t unreported = json_integer_value(json_object_get(list, "count"));
    for (size_t i = 0; i < json_array_size(paths) && i < REPORTED_MAX; i++, unreported--) {
        const json_t *entry = json_array_get(paths, i);
        AUTO_FREE char *path = json_to_bytes(json_object_get(entry, "path"));

        say_problem("run %s: %s, which is outside the workspace, was not kept with the run: %s",
                    run->id, path ?: "", json_word(entry, "why"));
    }
    if (unreported > 0)
        say_problem("run %s: %jd more outside the workspace %s not kept either", run->id,
                    (intmax_t)unreported, unreported == 1 ? "is" : "are");
}
