/*
 * Keeping a mirror is a merge of two sorted streams: the scan of the host's folder, and the index,
 * which says what the copy holds and how each original looked when it was copied. While they agree
 * the copy is not even opened, so an unchanged folder costs one stat a file.
 *
 * The index is only a cache. It is removed before the first change to the copy and comes back after
 * the last, so a killed motte leaves a mirror that is rebuilt, never one that lies. Nothing is
 * flushed to disk either: only a crash of the machine can lose writes, so the first use after a
 * boot hashes the copy again.
 *
 * A file of the copy is replaced and never rewritten, since sealed runs hold hard links to it.
 * So mirrors can share files too: one that is needed, and that the donor's index lists with the
 * same signature, is taken from the donor. That index is a third sorted stream.
 */
#include "workspace/mirror.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/say.h"
#include "base/text.h"
#include "workspace/index.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

enum { PROGRESS_SECONDS = 2 };

struct donor {
    bool is_tried, lacks_reflinks;
    int tree;
    struct index_reader index; /* empty if there is none to use */
};

struct pass {
    const struct mirror *mirror;
    struct survey *survey;
    bool may_change, differs;
    struct index_header header; /* what a new index gets */
    struct index_reader old;
    struct index_writer new; /* open from the first difference on */
    /* The copy's folder at each depth of the walk, open only if something in it has changed. */
    int folders[TREE_DEPTH_MAX + 1];
    struct donor donor;
    int64_t next_progress;
};

/* Called before each change. The items that agreed so far open the new index. */
static int begin_change(struct pass *pass)
{
    uint64_t agreed = pass->old.position;

    pass->differs = true;
    if (!pass->may_change)
        return -1;
    if (pass->new.file)
        return 0;
    if (remove_tree(pass->mirror->fd, "index") < 0)
        return fail_errno("cannot remove an index in %s", pass->mirror->path);
    if (index_create(pass->mirror->fd, &pass->new) < 0 || (agreed && index_rewind(&pass->old) < 0))
        return -1;
    while (pass->old.position < agreed) {
        index_add(&pass->new, pass->old.path, pass->old.item);
        if (index_next(&pass->old) < 0)
            return -1;
    }
    return 0;
}

/* The copy of the folder `path`, writable until the walk leaves it. */
static int open_copy(struct pass *pass, const char *path, int depth)
{
    int *fd = &pass->folders[depth];

    if (*fd >= 0)
        return *fd;

    AUTO_FREE char *inside = path_join("tree", path);
    *fd = open_folder(pass->mirror->fd, inside);
    return *fd < 0 || fchmod(*fd, S_IRWXU) < 0 ? -1 : *fd;
}

static int open_copy_above(struct pass *pass, const char *path, int depth)
{
    AUTO_FREE char *parent = path_parent(path);

    return open_copy(pass, parent, depth - 1);
}

/* Removes the index's present item, which lies at `depth`, from the copy. */
static int drop_item(struct pass *pass, int depth)
{
    if (begin_change(pass) < 0)
        return -1;

    AUTO_FREE char *path = xstrdup(pass->old.path);
    int dir = open_copy_above(pass, path, depth);
    if (dir < 0 || remove_tree(dir, path_name(path)) < 0)
        return fail_errno("cannot remove the copy of %s", path);
    while (index_has_item(&pass->old) && path_within(pass->old.path, path))
        if (index_next(&pass->old) < 0)
            return -1;
    return 0;
}

/* Whoever runs motte must be able to read the copy, though they read the original as a stranger. */
static struct node node_of_copy(const struct stat *status)
{
    struct node node = node_of(status);

    if (node.kind != KIND_LINK && (node.mode & 0500) != 0500 && geteuid() != 0)
        node.mode |= node.kind == KIND_DIR ? S_IRUSR | S_IXUSR : S_IRUSR;
    return node;
}

/* The times matter: make and git judge files by them. */
static int dress(const struct pass *pass, int dir, const char *name, const struct stat *status)
{
    const struct mirror *mirror = pass->mirror;
    struct timespec times[] = {status->st_atim, status->st_mtim};

    if (mirror->uid != geteuid() &&
        fchownat(dir, name, mirror->uid, mirror->gid, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    if (utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    return S_ISLNK(status->st_mode) ? 0 : fchmodat(dir, name, node_of_copy(status).mode, 0);
}

static void count_item(struct pass *pass, const char *path, const struct index_item *item)
{
    if (pass->new.file)
        index_add(&pass->new, path, *item);
    pass->survey->files += node_has_content(&item->node);
    pass->survey->bytes += item->node.size;
}

static void show_progress(struct pass *pass)
{
    if (clock_ns() < pass->next_progress)
        return;
    say("copying the workspace: %ju files and %s so far; later runs copy only what has changed",
        (uintmax_t)pass->survey->files, text_size(pass->survey->bytes).text);
    pass->next_progress = clock_ns() + (int64_t)PROGRESS_SECONDS * NS_PER_S;
}

/* After a boot, a copy is of no use to others until it has been hashed again. */
static void open_donor(struct pass *pass)
{
    struct donor *donor = &pass->donor;
    const struct index_header *ours = &pass->header, *theirs = &donor->index.header;
    AUTO_FD int dir = pass->mirror->donor ? open_folder(-1, pass->mirror->donor) : -1;

    donor->is_tried = true;
    if (dir < 0 || (donor->tree = open_folder(dir, "tree")) < 0 ||
        index_open(dir, "index", &donor->index) < 0 || theirs->uid != ours->uid ||
        theirs->gid != ours->gid || !*ours->boot ||
        memcmp(theirs->boot, ours->boot, sizeof ours->boot) != 0)
        index_reader_close(&donor->index);
}

/* The donor's item for the file `source`, if its copy there is a true one. */
static const struct index_item *find_in_donor(struct pass *pass, const struct entry *entry,
                                              int source)
{
    struct index_reader *index = &pass->donor.index;
    struct signature signature = signature_of(&entry->status);
    struct node node = node_of(&entry->status);

    if (!pass->donor.is_tried)
        open_donor(pass);
    while (index_has_item(index) && path_compare(index->path, entry->path) < 0)
        if (index_next(index) < 0)
            index_reader_close(index);
    if (!index_has_item(index) || !text_is(index->path, entry->path) ||
        !signature_equal(&signature, &index->item.signature))
        return NULL;
    if (index->item.is_racy &&
        (content_copy(source, -1, &node) < 0 || !text_is(node.hash.hex, index->item.node.hash.hex)))
        return NULL;
    return &index->item;
}

static int clone_from_donor(const struct pass *pass, const struct entry *entry, int dir)
{
    AUTO_FD int from = open_beneath(pass->donor.tree, entry->path, O_RDONLY, 0);
    AUTO_FD int to =
        from < 0 ? -1 : open_beneath(dir, entry->name, O_WRONLY | O_CREAT | O_EXCL, 0600);

    if (to >= 0 && ioctl(to, FICLONE, from) == 0 &&
        dress(pass, dir, entry->name, &entry->status) == 0)
        return 0;
    unlinkat(dir, entry->name, 0);
    return -1;
}

/* A reflink is better than a hard link, which a box can see in the file's link count. */
static bool take_from_donor(struct pass *pass, const struct entry *entry, int source, int dir,
                            struct node *node)
{
    struct donor *donor = &pass->donor;
    const struct index_item *item = find_in_donor(pass, entry, source);

    if (!item)
        return false;
    donor->lacks_reflinks = donor->lacks_reflinks || clone_from_donor(pass, entry, dir) < 0;
    if (donor->lacks_reflinks && linkat(donor->tree, entry->path, dir, entry->name, 0) < 0)
        return false;
    *node = item->node;
    return true;
}

static int make_copy(struct pass *pass, const struct entry *entry, int source, const char *target,
                     struct node *node)
{
    int dir = open_copy_above(pass, entry->path, entry->depth);

    if (dir < 0)
        return -1;
    if (node->kind == KIND_DIR) /* it is dressed when the walk leaves it */
        return mkdirat(dir, entry->name, S_IRWXU) < 0 ? -1
                                                      : open_copy(pass, entry->path, entry->depth);
    if (!target && take_from_donor(pass, entry, source, dir, node))
        return 0;
    if (target) {
        *node = node_of_text(KIND_LINK, 0, target);
        if (symlinkat(target, dir, entry->name) < 0)
            return -1;
    } else {
        AUTO_FD int fd = open_beneath(dir, entry->name, O_RDWR | O_CREAT | O_EXCL, 0600);

        if (fd < 0 || content_copy(source, fd, node) < 0)
            return -1;
    }
    return dress(pass, dir, entry->name, &entry->status);
}

static int add_entry(struct pass *pass, struct entry entry)
{
    enum kind kind = node_of(&entry.status).kind;
    /* The signature is taken before the content, so a write in between shows next time. */
    AUTO_FD int source =
        kind == KIND_FILE ? open_regular(entry.dir, entry.name, &entry.status) : -1;
    AUTO_FREE char *target = kind == KIND_LINK ? read_link(entry.dir, entry.name) : NULL;
    struct index_item item = {signature_of(&entry.status), node_of_copy(&entry.status)};

    if (kind != KIND_DIR && source < 0 && !target) {
        survey_miss(pass->survey);
        return 0;
    }
    item.is_racy = kind != KIND_DIR && signature_is_racy(&item.signature);
    if (begin_change(pass) < 0)
        return -1;
    if (make_copy(pass, &entry, source, target, &item.node) < 0)
        return fail_errno("cannot copy %s to %s", entry.absolute, pass->mirror->path);
    count_item(pass, entry.path, &item);
    show_progress(pass);
    return 0;
}

static bool is_unchanged(const struct pass *pass, const struct entry *entry)
{
    const struct index_item *item = &pass->old.item;
    struct signature signature = signature_of(&entry->status);
    struct node node;
    struct stat status;

    if (!signature_equal(&signature, &item->signature))
        return false;
    if (!item->is_racy)
        return true;
    /* Copying it anew clears the doubt for good; a mirror in use can only be compared. */
    return !pass->may_change && node_read(entry->dir, entry->name, &node, &status) == 0 &&
           text_is(node.hash.hex, item->node.hash.hex);
}

static int keep_item(struct pass *pass, const struct entry *entry)
{
    struct index_item item = pass->old.item;

    if (item.node.kind == KIND_DIR && item.signature.mode != entry->status.st_mode) {
        item = (struct index_item){signature_of(&entry->status), node_of_copy(&entry->status)};
        if (begin_change(pass) < 0)
            return -1;
        if (open_copy(pass, entry->path, entry->depth) < 0)
            return fail_errno("cannot open the copy of %s", entry->absolute);
    }
    count_item(pass, entry->path, &item);
    return index_next(&pass->old);
}

static int visit(void *context, const struct entry *entry)
{
    struct pass *pass = context;
    int order;

    if (entry->depth == 0)
        return 0;
    while (index_has_item(&pass->old) && (order = path_compare(pass->old.path, entry->path)) <= 0) {
        bool both_folders = pass->old.item.node.kind == KIND_DIR && S_ISDIR(entry->status.st_mode);

        if (order == 0 && (both_folders || is_unchanged(pass, entry)))
            return keep_item(pass, entry);
        if (drop_item(pass, entry->depth) < 0)
            return -1;
    }
    return add_entry(pass, *entry);
}

static int leave(void *context, const struct entry *folder)
{
    struct pass *pass = context;

    while (index_has_item(&pass->old) && path_within(pass->old.path, folder->path))
        if (drop_item(pass, folder->depth + 1) < 0)
            return -1;

    AUTO_FD int fd = take_fd(&pass->folders[folder->depth]);
    if (fd >= 0 && dress(pass, fd, ".", &folder->status) < 0)
        return fail_errno("cannot finish the copy of %s", folder->absolute);
    return 0;
}

static int digest_copy(void *digest, const struct entry *entry)
{
    struct node node;
    struct stat status;

    if (node_read(entry->dir, entry->name, &node, &status) < 0)
        return -1;
    if (entry->depth)
        digest_add(digest, entry->path, &node, node.hash.hex);
    return 0;
}

/* Whether the copy, and the index too, still come to the hash that the index states. */
static bool survived_boot(struct pass *pass)
{
    AUTO_FREE char *root = path_join(pass->mirror->path, "tree");
    AUTO_SURVEY struct survey survey = {0};
    struct index_reader *old = &pass->old;
    struct sha256_ctx copy, listed;

    sha256_init(&copy);
    sha256_init(&listed);
    while (index_has_item(old)) {
        digest_add(&listed, old->path, &old->item.node, old->item.node.hash.hex);
        if (index_next(old) < 0)
            return false;
    }
    return text_is(hash_finish(&listed).hex, old->header.hash.hex) &&
           scan(&(struct scope){root}, &(struct visitor){digest_copy, NULL, &copy}, &survey) == 0 &&
           text_is(hash_finish(&copy).hex, old->header.hash.hex) && index_rewind(old) == 0;
}

static int start_over(struct pass *pass)
{
    int dir = pass->mirror->fd;

    index_reader_close(&pass->old);
    if (begin_change(pass) < 0)
        return -1;
    if (remove_tree(dir, "tree") < 0 || mkdirat(dir, "tree", S_IRWXU) < 0 ||
        open_copy(pass, "", 0) < 0)
        return fail_errno("cannot make a mirror in %s", pass->mirror->path);
    return 0;
}

static int open_index(struct pass *pass)
{
    const struct mirror *mirror = pass->mirror;
    const struct index_header *old = &pass->old.header;
    struct index_header *new = &pass->header;
    AUTO_FREE char *boot = NULL;

    *new = (struct index_header){.uid = mirror->uid, .gid = mirror->gid};
    if (read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", sizeof new->boot, &boot, NULL) == 0)
        snprintf(new->boot, sizeof new->boot, "%s", boot);
    if (index_open(mirror->fd, "index", &pass->old) < 0 || old->uid != new->uid ||
        old->gid != new->gid || faccessat(mirror->fd, "tree", F_OK, 0) < 0)
        return start_over(pass);
    if (boot && memcmp(old->boot, new->boot, sizeof new->boot) == 0)
        return 0;
    return pass->may_change && survived_boot(pass) ? begin_change(pass) : start_over(pass);
}

static int merge(struct pass *pass, const struct scope *scope)
{
    if (open_index(pass) < 0 ||
        scan(scope, &(struct visitor){visit, leave, pass}, pass->survey) < 0)
        return -1;
    if (pass->differs && index_commit(&pass->new, &pass->header, pass->mirror->fd, "index") < 0)
        return -1;
    pass->survey->hash = pass->differs ? pass->header.hash : pass->old.header.hash;
    return 0;
}

static int run_pass(struct pass *pass, const struct scope *scope)
{
    survey_free(pass->survey);
    memset(pass->folders, -1, sizeof pass->folders);
    pass->donor.tree = -1;
    pass->next_progress = clock_ns() + NS_PER_S;

    int result = merge(pass, scope);
    for (size_t i = 0; i < COUNT(pass->folders); i++)
        fd_close(&pass->folders[i]);
    index_reader_close(&pass->old);
    index_writer_close(&pass->new);
    index_reader_close(&pass->donor.index);
    fd_close(&pass->donor.tree);
    return result;
}

int mirror_update(const struct mirror *mirror, const struct scope *scope, struct survey *survey)
{
    struct pass pass = {mirror, survey, .may_change = true};

    if (run_pass(&pass, scope) == 0)
        return 0;
    if (!pass.old.header.version || remove_tree(mirror->fd, "index") < 0)
        return -1;
    /* The index may be what failed, and a cache must never stop a run. */
    pass = (struct pass){mirror, survey, .may_change = true};
    return run_pass(&pass, scope);
}

bool mirror_is_current(const struct mirror *mirror, const struct scope *scope,
                       struct survey *survey)
{
    struct pass pass = {mirror, survey};

    return run_pass(&pass, scope) == 0;
}
