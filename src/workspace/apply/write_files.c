/*
 * Every path is opened beneath the tree's descriptor and through no link, and no file is ever
 * written in place. Each step has a temporary name, in the nearest folder that outlasts the
 * transaction. First the new file is written there, checked against its hash and flushed, which is
 * the only part that takes time or space. Then the two names are exchanged. The old file stays
 * intact, so rolling back is the same exchange again.
 */
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/walk.h"
#include "workspace/apply/attributes.h"
#include "workspace/apply/write.h"
#include "workspace/changeset/writers.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* Past this many steps, flushing the whole file system is quicker than flushing each. */
enum { FLUSH_EACH_MAX = 32 };

/* Where one step happens. The functions that take it give -1 and errno. */
struct step_target {
    const struct step_writer *writer;
    const struct change *step;
    int dir, temp_dir;
    const char *name;
    char temp[48];
};

static bool flushes_each(const struct step_writer *writer)
{
    return writer->mode != WRITE_INTO_COPY && writer->steps->count <= FLUSH_EACH_MAX;
}

static bool is_dir(const struct node *node)
{
    return node->kind == KIND_DIR;
}

static bool swaps_folder(const struct change *step)
{
    return is_dir(&step->before) != is_dir(&step->after);
}

static int open_temp_dir(const struct step_writer *writer, const struct change *step)
{
    AUTO_FREE char *path = xstrdup(step->path);
    const struct change *above;

    do {
        *(strrchr(path, '/') ?: path) = '\0';
        above = changes_find(writer->steps, step->tree, path);
    } while (above && swaps_folder(above));
    return open_beneath(writer->roots[step->tree], path, O_PATH | O_DIRECTORY, 0);
}

static void target_close(struct step_target *target)
{
    fd_close(&target->dir);
    fd_close(&target->temp_dir);
}

static bool has(int dir, const char *name, const struct node *wanted, const struct signature *known)
{
    struct node node = {0};
    struct stat status = {0};

    if (dir >= 0 && node_stat(dir, name, &node, &status) < 0)
        return false;
    if (node.kind != wanted->kind || !node_has_content(&node))
        return node.kind == wanted->kind;

    struct signature signature = signature_of(&status);
    if (known && signature_equal(known, &signature) && !signature_is_racy(known))
        return true;
    return node_read(dir, name, &node, &status) == 0 && node_equal(&node, wanted);
}

static bool has_old(const struct step_target *target)
{
    return target->writer->mode == WRITE_INTO_COPY ||
           has(target->dir, target->name, &target->step->before, &target->step->signature);
}

static bool is_free(const struct step_target *target)
{
    return has(target->dir, target->name, &(struct node){0}, NULL);
}

/* A rollback leaves alone any file that has changed since the transaction wrote it. */
static int changed_meanwhile(const struct step_target *target)
{
    errno = ESTALE;
    return target->writer->mode == WRITE_BACK ? 0 : -1;
}

static int set_folder_mode(const struct step_target *target, mode_t mode)
{
    AUTO_FD int fd = open_beneath(target->dir, target->name, O_PATH | O_DIRECTORY, 0);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EBADF ? 0 : -1;
    if ((status.st_mode & ACCESSPERMS) == mode)
        return 0;
    return chmod(fd_path(fd).text, (status.st_mode & (S_ISGID | S_ISVTX)) | mode);
}

static int make_folder_writable(struct step_target *target)
{
    const struct change *step = target->step;

    if (!is_dir(&step->before) || (step->before.mode & S_IRWXU) == S_IRWXU)
        return 0;
    return set_folder_mode(target, step->before.mode | S_IRWXU);
}

static int restore_folder_mode(struct step_target *target)
{
    return is_dir(&target->step->after) ? set_folder_mode(target, target->step->after.mode) : 0;
}

static int set_attributes(const struct step_target *target, int dir, const char *name, int fd)
{
    return attributes_write(dir, name, fd, json_object_get(target->step->details, "new"));
}

/* A time of 0 leaves the present one. */
static int time_set(int dir, const char *name, int64_t time_ns)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {time_ns / NS_PER_S, time_ns % NS_PER_S}};

    if (time_ns <= 0 || utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    return errno == EPERM || errno == EOPNOTSUPP ? 0 : -1; /* as on a share with one owner */
}

static int prepare_file(const struct step_target *target)
{
    const struct node *after = &target->step->after;
    struct node copied = *after;
    AUTO_FD int from = content_open_file(&target->writer->set->content, after);
    AUTO_FD int to =
        from < 0 ? -1
                 : open_beneath(target->temp_dir, target->temp, O_RDWR | O_CREAT | O_EXCL, 0600);

    if (to < 0 || content_copy(from, to, &copied) < 0)
        return -1;
    errno = EBADMSG;
    if (!node_equal(&copied, after) ||
        set_attributes(target, target->temp_dir, target->temp, to) < 0 ||
        fchmod(to, after->mode) < 0 ||
        time_set(target->temp_dir, target->temp, target->step->time_ns) < 0)
        return -1;
    return flushes_each(target->writer) ? fsync(to) : 0;
}

static int prepare_link(const struct step_target *target)
{
    const struct node *after = &target->step->after;
    AUTO_FREE char *link_target = NULL;

    if (content_read(&target->writer->set->content, after, PATH_MAX, &link_target, NULL) < 0)
        return -1;

    struct node read = node_of_text(KIND_LINK, 0, link_target);
    errno = EBADMSG;
    if (!node_equal(&read, after) || symlinkat(link_target, target->temp_dir, target->temp) < 0 ||
        set_attributes(target, target->temp_dir, target->temp, -1) < 0)
        return -1;
    return time_set(target->temp_dir, target->temp, target->step->time_ns);
}

static int give_to_owner(void *context __attribute__((unused)), const struct walk_entry *entry)
{
    return attributes_write(entry->dir, entry->name, -1, NULL);
}

static int stop_walk(void *context __attribute__((unused)),
                     const struct walk_entry *entry __attribute__((unused)))
{
    return -1;
}

static int prepare_git_folder(const struct step_target *target)
{
    const struct checkout *checkout =
        changes_checkout(target->writer->steps, target->step->checkout);

    if (git_folder_make(target->temp_dir, target->temp, checkout->format,
                        checkout->main != target->step->checkout) < 0)
        return -1;
    return walk_at(&(struct walk){give_to_owner, NULL, TREE_DEPTH_MAX, .error = stop_walk},
                   target->temp_dir, target->temp, "");
}

static bool needs_temporary(const struct change *step)
{
    return node_has_content(&step->after) || (step->git == GIT_FOLDER && is_dir(&step->after));
}

static int make_temporary(const struct step_target *target)
{
    if (remove_tree(target->temp_dir, target->temp) < 0)
        return -1;
    return target->step->after.kind == KIND_FILE   ? prepare_file(target)
           : target->step->after.kind == KIND_LINK ? prepare_link(target)
                                                   : prepare_git_folder(target);
}

/* In a rollback the temporary name usually holds the old file, so it is written only if needed. */
static int prepare_new(struct step_target *target)
{
    return needs_temporary(target->step) && target->writer->mode != WRITE_BACK
               ? make_temporary(target)
               : 0;
}

static int rename_if_free(int from_dir, const char *from, int to_dir, const char *to)
{
    if (renameat2(from_dir, from, to_dir, to, RENAME_NOREPLACE) == 0)
        return 0;
    return errno == EINVAL ? renameat(from_dir, from, to_dir, to) : -1; /* NFS has no such flag */
}

static int exchange(const struct step_target *target)
{
    AUTO_FREE char *third = xformat("%s~", target->temp);

    if (renameat2(target->temp_dir, target->temp, target->dir, target->name, RENAME_EXCHANGE) == 0)
        return 0;
    if (errno != EINVAL || linkat(target->dir, target->name, target->temp_dir, third, 0) < 0)
        return errno == EPERM ? renameat(target->temp_dir, target->temp, target->dir, target->name)
                              : -1;
    if (renameat(target->temp_dir, target->temp, target->dir, target->name) < 0)
        return -1;
    return renameat(target->temp_dir, third, target->temp_dir, target->temp);
}

/*
 * A write can slip in between the last check and the rename. After the rename no new writer can
 * find the file, so this check is final.
 */
static bool old_is_intact(const struct step_target *target, const struct stat *looked)
{
    struct stat status;
    AUTO_FD int fd = open_regular(target->temp_dir, target->temp, &status);

    return fd < 0 ||
           ((target->writer->ignores_writers || !is_being_written(fd)) && fstat(fd, &status) == 0 &&
            status.st_ino == looked->st_ino && status.st_size == looked->st_size &&
            memcmp(&status.st_mtim, &looked->st_mtim, sizeof status.st_mtim) == 0);
}

static int move_old_aside(const struct step_target *target, bool is_replaced)
{
    struct stat looked;

    if (fstatat(target->dir, target->name, &looked, AT_SYMLINK_NOFOLLOW) < 0 || !has_old(target))
        return changed_meanwhile(target);
    if (is_replaced ? exchange(target) < 0
                    : remove_tree(target->temp_dir, target->temp) < 0 ||
                          renameat(target->dir, target->name, target->temp_dir, target->temp) < 0)
        return -1;
    if (old_is_intact(target, &looked))
        return 0;
    if ((is_replaced
             ? exchange(target)
             : rename_if_free(target->temp_dir, target->temp, target->dir, target->name)) < 0)
        return -1;
    return changed_meanwhile(target);
}

/* Removes what a step deletes, or turns from a file into a folder or the reverse. */
static int remove_old(struct step_target *target)
{
    const struct change *step = target->step;

    if (step->before.kind == KIND_NONE || (step->after.kind != KIND_NONE && !swaps_folder(step)))
        return 0;
    if (target->writer->mode == WRITE_INTO_COPY)
        return remove_tree(target->dir, target->name);
    if (!is_dir(&step->before) || step->git == GIT_FOLDER)
        return move_old_aside(target, false);
    if (unlinkat(target->dir, target->name, AT_REMOVEDIR) == 0 || errno == ENOENT)
        return 0;
    return errno == ENOTEMPTY || errno == ENOTDIR || errno == EBADF ? changed_meanwhile(target)
                                                                    : -1;
}

static int make_folder(const struct step_target *target)
{
    if (mkdirat(target->dir, target->name, S_IRWXU) < 0)
        return errno != EEXIST ? -1
               : has(target->dir, target->name, &target->step->after, NULL)
                   ? 0
                   : changed_meanwhile(target);

    AUTO_FD int fd = open_folder(target->dir, target->name);
    if (fd < 0 || set_attributes(target, target->dir, target->name, fd) < 0)
        return -1;
    return set_folder_mode(target, target->step->after.mode | S_IRWXU);
}

static int put_new(struct step_target *target)
{
    const struct change *step = target->step;
    bool replaces = node_has_content(&step->before) && node_has_content(&step->after);

    if (step->after.kind == KIND_NONE || (is_dir(&step->before) && is_dir(&step->after)))
        return 0;
    if (target->dir < 0)
        return changed_meanwhile(target);
    if (!needs_temporary(step))
        return make_folder(target);
    if (target->writer->mode == WRITE_INTO_COPY)
        return renameat(target->temp_dir, target->temp, target->dir, target->name);
    if (target->writer->mode == WRITE_BACK) {
        if (!(replaces ? has_old(target) : is_free(target)))
            return 0;
        if (!has(target->temp_dir, target->temp, &step->after, NULL) && make_temporary(target) < 0)
            return -1;
    }
    if (replaces)
        return move_old_aside(target, true);
    if (rename_if_free(target->temp_dir, target->temp, target->dir, target->name) == 0)
        return 0;
    return errno == EEXIST ? changed_meanwhile(target) : -1;
}

static int flush_folder(struct step_target *target)
{
    AUTO_FD int dir = flushes_each(target->writer) ? open_folder(target->dir, "") : -1;

    return dir < 0 || fsync(dir) == 0 || errno == EINVAL ? 0 : -1;
}

static int remove_temporary(struct step_target *target)
{
    AUTO_FREE char *third = xformat("%s~", target->temp);

    if (target->temp_dir < 0)
        return 0;
    unlinkat(target->temp_dir, third, 0);
    return remove_tree(target->temp_dir, target->temp);
}

static int run_step(const struct step_writer *writer, const struct change *step,
                    int (*act)(struct step_target *))
{
    SCOPED(target_close)
    struct step_target target = {writer, step, open_parent(writer->roots[step->tree], step->path),
                                 open_temp_dir(writer, step), path_name(step->path)};

    snprintf(target.temp, sizeof target.temp, ".motte-%.*s%c%td", RUN_ID_LENGTH, writer->set->id,
             writer->is_into_box ? '_' : '-', step - writer->steps->items);
    if (act(&target) == 0)
        return 0;

    AUTO_FREE char *label = change_label(writer->steps, step);
    if (errno == ESTALE || errno == EBADF)
        return fail("%s was changed, or opened for writing, just now", label);
    if (errno == EBADMSG)
        return fail("cannot write %s: motte's copy of it is damaged", label);
    return fail_errno("cannot write %s", label);
}

enum order { TOP_FIRST, DEEPEST_FIRST };

static int run_phase(const struct step_writer *writer, int (*act)(struct step_target *),
                     enum order order)
{
    const struct changes *steps = writer->steps;

    for (size_t i = 0; i < steps->count; i++) {
        const struct change *step =
            &steps->items[order == DEEPEST_FIRST ? steps->count - 1 - i : i];

        if (writer->roots[step->tree] >= 0 && !change_is_git_value(step) &&
            run_step(writer, step, act) < 0)
            return -1;
    }
    return 0;
}

static int flush_all(const struct step_writer *writer)
{
    bool has_files[CHANGE_TREES_MAX] = {0};

    if (writer->mode == WRITE_INTO_COPY || flushes_each(writer))
        return 0;
    CHANGES_FOREACH (step, writer->steps)
        if (!change_is_git_value(step) && !has_files[step->tree]) {
            AUTO_FD int dir = open_temp_dir(writer, step), folder = open_folder(dir, "");

            has_files[step->tree] = true;
            if (folder >= 0 && syncfs(folder) < 0)
                return fail_errno("cannot flush the changes to disk");
        }
    return 0;
}

int files_write(const struct step_writer *writer)
{
    if (run_phase(writer, make_folder_writable, TOP_FIRST) < 0 ||
        run_phase(writer, prepare_new, TOP_FIRST) < 0 || flush_all(writer) < 0 ||
        run_phase(writer, remove_old, DEEPEST_FIRST) < 0 ||
        run_phase(writer, put_new, TOP_FIRST) < 0)
        return -1;
    return flushes_each(writer) ? run_phase(writer, flush_folder, TOP_FIRST) : flush_all(writer);
}

int files_finish(const struct step_writer *writer)
{
    if (writer->mode != WRITE_INTO_COPY && run_phase(writer, remove_temporary, TOP_FIRST) < 0)
        return -1;
    return run_phase(writer, restore_folder_mode, DEEPEST_FIRST);
}
