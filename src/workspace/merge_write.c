/*
 * Writing changes into a tree. Every path is opened beneath the tree's descriptor and through no
 * link, and no file is ever written in place: a draft is made beside it, checked against its hash,
 * flushed, and renamed over it. So at any moment each path holds its old self or its new, whole.
 *
 * The order of the phases keeps that true of the tree too. A renamed file has its new name before
 * it loses the old, git's objects come before the refs that name them, and a folder is closed only
 * when it is full.
 */
#include "base/alloc.h"
#include "base/error.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/refs.h"
#include "workspace/site.h"
#include "workspace/times.h"

/* Past this many changes, flushing the whole file system is quicker than flushing each. */
enum { FLUSH_EACH_MAX = 32 };

static int rename_if_free(int dir, const char *from, const char *to)
{
    if (renameat2(dir, from, dir, to, RENAME_NOREPLACE) == 0)
        return 0;
    return errno == EINVAL ? renameat(dir, from, dir, to) : -1; /* NFS has no such flag */
}

/* Sets the permissions of a folder, and leaves its setgid and sticky bits. */
static int set_folder_mode(int dir, const char *name, mode_t mode)
{
    AUTO_FD int fd = open_folder(dir, name);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    return fchmod(fd, (status.st_mode & (S_ISGID | S_ISVTX)) | mode);
}

static int overtaken(const struct site *site)
{
    site->step->verdict = VERDICT_CONFLICT;
    site->step->why = "you changed it just now";
    return 0;
}

static int finish_file(const struct site *site, int fd, mode_t mode)
{
    if (fchmod(fd, mode) < 0 || time_set(site->dir, site->draft, site->step->time_ns) < 0)
        return -1;
    return site->writer->flush == FLUSH_EACH ? fsync(fd) : 0;
}

/* The loose file alone will not do: the packed value would show again. */
static int unpack_ref(const struct site *site)
{
    AUTO_FREE char *folder = change_git_folder(site->change), *text = NULL;
    AUTO_FD int dir = open_folder(site->writer->root, folder);
    struct stat status;

    if (dir < 0 || read_regular(dir, "packed-refs", PACKED_REFS_MAX, &text) < 0)
        return errno == ENOENT ? 0 : -1;

    AUTO_FREE char *rest = refs_remove_packed(text, site->change->path + site->change->git_offset);
    if (text_is(rest, text))
        return 0;
    if (fstatat(dir, "packed-refs", &status, 0) < 0 || remove_tree(dir, site->draft) < 0)
        return -1;

    AUTO_FD int fd = open_beneath(dir, site->draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd < 0 || write_all(fd, rest, strlen(rest)) < 0 ||
        own_like(dir, site->draft, &status) < 0 || fchmod(fd, status.st_mode & ACCESSPERMS) < 0 ||
        (site->writer->flush != FLUSH_NOTHING && fsync(fd) < 0))
        return -1;
    return renameat(dir, site->draft, dir, "packed-refs");
}

static int remove_old(struct site *site)
{
    struct stat status;
    bool is_deletion = site->change->after.kind == KIND_NONE;

    if (site->step->seen.kind == KIND_DIR) {
        if (unlinkat(site->dir, site->name, AT_REMOVEDIR) < 0 && errno != ENOENT)
            return errno == ENOTEMPTY || errno == ENOTDIR ? overtaken(site) : -1;
    } else if (!site_is_as_judged(site, &status))
        return overtaken(site);
    else if ((site->change->git == GIT_REF && unpack_ref(site) < 0) ||
             (status.st_mode && !S_ISDIR(status.st_mode) && unlinkat(site->dir, site->name, 0) < 0))
        return -1;
    site->step->seen = (struct node){0};
    site->step->signature = (struct signature){0};
    site->step->verdict = is_deletion ? VERDICT_WRITTEN : VERDICT_WRITE;
    return 0;
}

static int make_folder(struct site *site)
{
    if (mkdirat(site->dir, site->draft, S_IRWXU) < 0 ||
        own_like_folder(site->dir, site->draft, &site->folder) < 0 ||
        set_folder_mode(site->dir, site->draft, site->change->after.mode | S_IRWXU) < 0)
        return -1;
    if (rename_if_free(site->dir, site->draft, site->name) == 0)
        return 0;
    return errno == EEXIST ? overtaken(site) : -1;
}

static int make_draft(struct site *site)
{
    const struct node *after = &site->change->after;
    struct node copied = *after;
    struct stat status;

    if (after->kind == KIND_LINK)
        return symlinkat(site->change->target, site->dir, site->draft)
                   ?: time_set(site->dir, site->draft, site->step->time_ns);

    AUTO_FD int from = open_regular(site->writer->merge->content.fd, after->hash.hex, &status);
    AUTO_FD int to =
        from < 0 ? -1 : open_beneath(site->dir, site->draft, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (to < 0 || content_copy(from, to, &copied) < 0)
        return -1;
    errno = EBADMSG;
    return node_equal(&copied, after) ? finish_file(site, to, after->mode) : -1;
}

/* Deleting the refs beneath a name leaves their folders where a ref of that name must go. */
static int remove_empty_folders(int dir, const char *name)
{
    AUTO_FD int fd = open_folder(dir, name);
    AUTO_STRV struct strv names = {0};

    if (fd < 0 || list_dir(fd, "", &names) < 0)
        return -1;
    STRV_FOREACH (inner, &names)
        if (remove_empty_folders(fd, inner) < 0)
            return -1;
    return unlinkat(dir, name, AT_REMOVEDIR);
}

static int place_draft(struct site *site)
{
    struct stat old;

    if (site->change->git == GIT_REF)
        remove_empty_folders(site->dir, site->name);
    if (!site_is_as_judged(site, &old) || S_ISDIR(old.st_mode))
        return overtaken(site);
    if (old.st_mode) {
        if (own_like(site->dir, site->draft, &old) < 0 ||
            renameat(site->dir, site->draft, site->dir, site->name) < 0)
            return -1;
    } else if (own_like_folder(site->dir, site->draft, &site->folder) < 0 ||
               rename_if_free(site->dir, site->draft, site->name) < 0)
        return errno == EEXIST ? overtaken(site) : -1;
    site->step->verdict = VERDICT_WRITTEN;
    return 0;
}

static int close_folder(struct site *site)
{
    site->step->verdict = VERDICT_WRITTEN;
    return set_folder_mode(site->dir, site->name, site->change->after.mode);
}

static bool swaps_folder(const struct change *change, const struct step *step)
{
    return step->seen.kind != KIND_NONE && change->after.kind != KIND_NONE &&
           (step->seen.kind == KIND_DIR) != (change->after.kind == KIND_DIR);
}

static bool is_in_the_way(const struct merge *merge, const struct change *change)
{
    AUTO_FREE char *path = xstrdup(change->path);

    if (change->after.kind != KIND_NONE)
        return swaps_folder(change, step_of(merge, change));
    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = '\0';

        const struct change *above = changes_find(&merge->changes, change->tree, path);
        if (above && node_has_content(&above->after))
            return true;
    }
    return changes_nest(&merge->changes, change, change + 1) && change[1].after.kind != KIND_NONE;
}

static bool is_new_folder(const struct merge *merge, const struct change *change)
{
    return change->after.kind == KIND_DIR && step_of(merge, change)->seen.kind == KIND_NONE;
}

static bool needs_draft(const struct merge *merge, const struct change *change)
{
    (void)merge;
    return node_has_content(&change->after);
}

static bool is_file(const struct merge *merge, const struct change *change)
{
    return needs_draft(merge, change) && change->git != GIT_REF && change->git != GIT_HEAD &&
           change->git != GIT_INDEX;
}

static bool is_ref(const struct merge *merge, const struct change *change)
{
    return needs_draft(merge, change) && change->git == GIT_REF;
}

static bool is_deletion(const struct merge *merge, const struct change *change)
{
    return change->after.kind == KIND_NONE &&
           (!change->partner || step_of(merge, change->partner)->verdict != VERDICT_CONFLICT);
}

static bool is_folder(const struct merge *merge, const struct change *change)
{
    (void)merge;
    return change->after.kind == KIND_DIR;
}

static const struct phase {
    bool (*takes)(const struct merge *merge, const struct change *change);
    int (*act)(struct site *site);
    bool is_deepest_first, then_flushes;
} phases[] = {
    {is_in_the_way, remove_old, .is_deepest_first = true},
    {is_new_folder, make_folder},
    {needs_draft, make_draft, .then_flushes = true},
    {is_file, place_draft},
    {is_ref, place_draft},
    {needs_draft, place_draft}, /* what is left: HEAD and the index */
    {is_deletion, remove_old, .is_deepest_first = true},
    {is_folder, close_folder, .is_deepest_first = true, .then_flushes = true},
};

static int run_step(const struct writer *writer, const struct phase *phase,
                    const struct change *change)
{
    AUTO_SITE struct site site = {writer, change, .dir = -1};

    if (site_enter(&site) == 0 && phase->act(&site) == 0 &&
        (writer->flush != FLUSH_EACH || site.step->verdict != VERDICT_WRITTEN ||
         fsync(site.dir) == 0 || errno == EINVAL))
        return 0;

    AUTO_FREE char *label = change_label(&writer->merge->changes, change);
    if (errno == EBADMSG)
        return fail("cannot write %s: motte's copy of it is damaged", label);
    return fail_errno("cannot write %s", label);
}

static int run_phase(const struct writer *writer, const struct phase *phase)
{
    const struct merge *merge = writer->merge;
    size_t count = merge->changes.count;

    for (size_t i = 0; i < count; i++) {
        const struct change *change =
            &merge->changes.items[phase->is_deepest_first ? count - 1 - i : i];

        if (change->tree == writer->tree && step_of(merge, change)->verdict == VERDICT_WRITE &&
            phase->takes(merge, change) && run_step(writer, phase, change) < 0)
            return -1;
    }
    if (phase->then_flushes && writer->flush == FLUSH_ALL && syncfs(writer->root) < 0)
        return fail_errno("cannot flush the changes to disk");
    return 0;
}

int merge_write(const struct merge *merge, size_t tree, int root, bool is_durable)
{
    struct writer writer = {merge, tree, root};
    size_t count = 0;
    int result = 0;

    for (size_t i = 0; i < merge->changes.count; i++)
        count += merge->changes.items[i].tree == tree && merge->steps[i].verdict == VERDICT_WRITE;
    if (is_durable)
        writer.flush = count > FLUSH_EACH_MAX ? FLUSH_ALL : FLUSH_EACH;
    for (size_t i = 0; i < COUNT(phases) && result == 0; i++)
        result = run_phase(&writer, &phases[i]);
    if (is_durable)
        merge_sweep(merge, tree, root);
    return result;
}
