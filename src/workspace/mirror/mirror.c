/*
 * A mirror is updated by merging two sorted streams: the scan of the host's folder, and the index,
 * which says what the copy holds and how each original looked when it was copied. While they agree
 * the copy is not even opened, so an unchanged folder costs one stat for each file.
 *
 * The index is only a cache. It is removed before the first change to the copy and written again
 * after the last, so a killed motte leaves a mirror that will be rebuilt, never a wrong one.
 * Nothing is flushed to disk. Only a crash of the machine can lose writes, so the first use after a
 * boot hashes the copy again.
 *
 * Other threads read folders ahead of the merge, and write small files behind it. Every decision is
 * made on the caller's thread, and the others have ended when a pass returns.
 *
 * A file of the copy is replaced and never rewritten, since finalized runs may hold hard links to
 * it.
 *
 * A delta comes from the same merge, using the index of its base. What would be copied into the
 * base goes into the delta, and what would be removed from the base becomes a whiteout there.
 */
#include "workspace/mirror/mirror.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/pool.h"
#include "lib/base/text.h"
#include "workspace/changeset/writers.h"
#include "workspace/mirror/index.h"
#include "workspace/mirror/lower.h"
#include "workspace/mirror/progress.h"
#include "workspace/mirror/writer.h"
#include "workspace/secrets/scan.h"

#include <sys/xattr.h>

enum {
    /* Each run makes its delta again, so past this size another mirror, which lasts, costs less. */
    DELTA_BYTES_MAX = 32 << 20,
    DELTA_ENTRY_BYTES = 4096,
};

struct mirror_pass {
    const struct mirror *mirror;
    struct scan_result *scanned;
    bool may_change, differs;
    struct scan_scope scope;
    struct thread_pool pool;
    struct index_header header; /* what a new index gets */
    struct index_reader old;
    struct index_writer new; /* open from the first difference on; a delta has only its digest */
    /* The copy's folder at each depth of the walk, open only if something in it has changed. */
    int folders[TREE_DEPTH_MAX + 1];
    struct writer writer;
    uid_t owner;         /* to give the copies, or -1 if they are this user's */
    bool lacks_reflinks; /* as the latest copy showed */
    struct copy_progress progress;

    const struct mirror *base; /* if `mirror` is a delta */
    uint64_t delta_bytes;
    int git_depth; /* of the outermost git folder that a delta's walk is in, or -1 */
};

static bool is_in_git_folder(const struct mirror_pass *pass, int depth)
{
    return pass->git_depth >= 0 && depth > pass->git_depth;
}

/* Called before each change. The items that agreed so far open the new index. */
static int begin_change(struct mirror_pass *pass)
{
    uint64_t agreed = pass->old.position;

    if (pass->base)
        return (pass->delta_bytes += DELTA_ENTRY_BYTES) > DELTA_BYTES_MAX ? -1 : 0;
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

static int open_copy_above(struct mirror_pass *pass, const char *path, int depth);

/* The copy of the folder `path`, writable until the walk leaves it. */
static int open_copy(struct mirror_pass *pass, const char *path, int depth)
{
    int *fd = &pass->folders[depth];

    if (*fd >= 0)
        return *fd;
    if (pass->base && depth &&
        mkdirat(open_copy_above(pass, path, depth), path_name(path), S_IRWXU) < 0 &&
        errno != EEXIST)
        return -1;

    AUTO_FREE char *inside = path_join("tree", path);
    *fd = open_folder(pass->mirror->fd, inside);
    return *fd < 0 || fchmod(*fd, S_IRWXU) < 0 ? -1 : *fd;
}

static int open_copy_above(struct mirror_pass *pass, const char *path, int depth)
{
    AUTO_FREE char *parent = path_parent(path);

    return open_copy(pass, parent, depth - 1);
}

static int remove_copy(struct mirror_pass *pass, const char *path, int depth)
{
    if (is_in_git_folder(pass, depth))
        return 0;

    int dir = open_copy_above(pass, path, depth);
    if (dir < 0)
        return -1;
    return pass->base ? mknodat(dir, path_name(path), S_IFCHR, 0)
                      : remove_tree(dir, path_name(path));
}

/* Removes the index's present item, which lies at `depth`, from the copy. */
static int drop_item(struct mirror_pass *pass, int depth)
{
    if (begin_change(pass) < 0)
        return -1;

    AUTO_FREE char *path = xstrdup(pass->old.path);
    if (remove_copy(pass, path, depth) < 0)
        return fail_errno("cannot remove the copy of %s", path);
    while (index_has_item(&pass->old) && path_within(pass->old.path, path))
        if (index_next(&pass->old) < 0)
            return -1;
    return 0;
}

/*
 * The user owns the copy and must be able to read it, even if they read the original only through
 * its group or other bits.
 */
static struct node node_of_copy(const struct stat *status)
{
    struct node node = node_of(status);

    if (node.kind != KIND_LINK && (node.mode & 0500) != 0500 && geteuid() != 0)
        node.mode |= node.kind == KIND_DIR ? S_IRUSR | S_IXUSR : S_IRUSR;
    return node;
}

/* The times matter: make and git compare them. */
static struct copy_attributes attributes_of(const struct mirror_pass *pass,
                                            const struct stat *status)
{
    return (struct copy_attributes){pass->owner,
                                    pass->mirror->gid,
                                    node_of_copy(status).mode,
                                    {status->st_atim, status->st_mtim}};
}

static void count_item(struct mirror_pass *pass, const char *path, const struct index_item *item)
{
    if (pass->base)
        index_digest_add(&pass->new.digest, path, &item->node, item->node.hash.hex);
    else if (pass->new.file)
        index_add(&pass->new, path, *item);
    pass->progress.done++;
    pass->scanned->files += node_has_content(&item->node);
    pass->scanned->bytes += item->node.size;
}

static int copy_link(const struct mirror_pass *pass, int dir, const struct scan_entry *entry,
                     const char *target)
{
    struct copy_attributes wanted = attributes_of(pass, &entry->status);

    if (symlinkat(target, dir, entry->name) < 0 ||
        (wanted.uid != (uid_t)-1 &&
         fchownat(dir, entry->name, wanted.uid, wanted.gid, AT_SYMLINK_NOFOLLOW) < 0))
        return -1;
    return utimensat(dir, entry->name, wanted.times, AT_SYMLINK_NOFOLLOW);
}

static int copy_file(struct mirror_pass *pass, int dir, const struct scan_entry *entry, int source,
                     struct node *node)
{
    AUTO_FD int fd = open_beneath(dir, entry->name, O_RDWR | O_CREAT | O_EXCL, 0600);
    struct copy_attributes wanted = attributes_of(pass, &entry->status);
    int result = fd < 0 ? -1 : content_copy(source, fd, node);

    if (node->size)
        pass->lacks_reflinks = result != CONTENT_CLONED;
    return result < 0 ? -1 : copy_attributes_set(fd, &wanted);
}

/* Reads at most node->size bytes, and stores their size and hash. Returns NULL on failure. */
static char *read_small(int source, struct node *node)
{
    AUTO_FREE char *bytes = xalloc(node->size);
    size_t done = 0;

    for (ssize_t got = 1; got > 0 && done < node->size; done += (size_t)got)
        if ((got = TEMP_FAILURE_RETRY(read(source, bytes + done, node->size - done))) < 0)
            return NULL;
    node->size = done;
    node->hash = hash_bytes(bytes, done);
    return take(&bytes);
}

static bool suits_writer(const struct mirror_pass *pass, const struct stat *status)
{
    return pass->lacks_reflinks && status->st_size <= WRITER_FILE_MAX &&
           status->st_blocks * S_BLKSIZE >= status->st_size;
}

/* For a file that is left to the writer, this only sets `bytes`. */
static int make_copy(struct mirror_pass *pass, const struct scan_entry *entry, int source,
                     const char *target, struct node *node, char **bytes)
{
    int dir = open_copy_above(pass, entry->path, entry->depth);

    if (dir < 0)
        return -1;
    if (pass->base) /* the whiteout of what it replaces */
        unlinkat(dir, entry->name, 0);
    if (node->kind == KIND_DIR) /* it gets its mode and times when the scan leaves it */
        return mkdirat(dir, entry->name, S_IRWXU) < 0 ? -1
                                                      : open_copy(pass, entry->path, entry->depth);
    if (target) {
        *node = node_of_text(KIND_LINK, 0, target);
        return copy_link(pass, dir, entry, target);
    }
    if (entry->text) {
        *node = node_of_text(KIND_FILE, node->mode, entry->text);
        *bytes = xstrdup(entry->text);
    } else if (suits_writer(pass, &entry->status))
        *bytes = read_small(source, node);
    else
        return copy_file(pass, dir, entry, source, node);
    return *bytes ? 0 : -1;
}

/* The scan checked the file by a status that it read ahead. If that is out of date, check again. */
static bool is_still_admitted(const struct mirror_pass *pass, struct scan_entry *entry,
                              const struct signature *checked)
{
    struct signature now = signature_of(&entry->status);

    return signature_equal(&now, checked) || !pass->scope.secret_scan ||
           secret_scan_admits(pass->scope.secret_scan, entry);
}

static int add_entry(struct mirror_pass *pass, struct scan_entry entry)
{
    enum kind kind = node_of(&entry.status).kind;
    struct signature checked = signature_of(&entry.status);
    /* The signature is taken before the content, so a write in between shows next time. */
    AUTO_FD int source =
        kind == KIND_FILE && !entry.text ? open_regular(entry.dir, entry.name, &entry.status) : -1;
    AUTO_FREE char *target = kind == KIND_LINK ? read_link(entry.dir, entry.name) : NULL;
    struct index_item item = {signature_of(&entry.status), node_of_copy(&entry.status)};
    char *bytes = NULL;

    if (kind != KIND_DIR && source < 0 && !target && !entry.text) {
        scan_count_unreadable(pass->scanned);
        return 0;
    }
    if (source >= 0 && !is_still_admitted(pass, &entry, &checked))
        return 0;
    item.is_racy = source >= 0 ? !file_settle(source, &entry.status)
                               : kind != KIND_DIR && signature_is_racy(&item.signature);
    pass->delta_bytes += (uint64_t)entry.status.st_blocks * S_BLKSIZE;
    if (begin_change(pass) < 0)
        return -1;
    copy_progress_show(&pass->progress, item.node.size);
    if (make_copy(pass, &entry, source, target, &item.node, &bytes) < 0)
        return fail_errno("cannot copy %s to %s", entry.absolute, pass->mirror->path);
    count_item(pass, entry.path, &item);
    if (!bytes)
        return 0;
    return writer_add_file(&pass->writer, pass->folders[entry.depth - 1],
                           (struct written_file){xstrdup(entry.absolute), bytes, item.node.size,
                                                 attributes_of(pass, &entry.status)});
}

static bool is_unchanged(const struct mirror_pass *pass, const struct scan_entry *entry)
{
    const struct index_item *item = &pass->old.item;
    struct signature signature = signature_of(&entry->status);
    struct node node;
    struct stat status;

    if (!signature_equal(&signature, &item->signature))
        return false;
    if (entry->text) /* it depends on the policy and on git's index too */
        return text_is(hash_bytes(entry->text, strlen(entry->text)).hex, item->node.hash.hex);
    if (!item->is_racy)
        return true;
    /* Copying a racy file again settles it, but a mirror that is in use can only be compared. */
    return !pass->may_change && node_read(entry->dir, entry->name, &node, &status) == 0 &&
           text_is(node.hash.hex, item->node.hash.hex);
}

static int link_from_base(struct mirror_pass *pass, const struct scan_entry *entry)
{
    AUTO_FREE char *inside = path_join("tree", entry->path);
    int dir = open_copy_above(pass, entry->path, entry->depth);

    if (dir < 0 || linkat(pass->base->fd, inside, dir, entry->name, 0) < 0)
        return fail_errno("cannot link to the copy of %s", entry->absolute);
    return 0;
}

static int keep_item(struct mirror_pass *pass, const struct scan_entry *entry)
{
    struct index_item item = pass->old.item;
    bool is_needed = is_in_git_folder(pass, entry->depth);

    if (item.node.kind != KIND_DIR && is_needed) {
        if (!is_object_name(entry->name) && !text_is(entry->name, "index"))
            return add_entry(pass, *entry) < 0 ? -1 : index_next(&pass->old);
        if (link_from_base(pass, entry) < 0)
            return -1;
    } else if (item.node.kind == KIND_DIR &&
               (is_needed || item.signature.mode != entry->status.st_mode)) {
        item = (struct index_item){signature_of(&entry->status), node_of_copy(&entry->status)};
        if (begin_change(pass) < 0)
            return -1;
        if (open_copy(pass, entry->path, entry->depth) < 0)
            return fail_errno("cannot open the copy of %s", entry->absolute);
    }
    count_item(pass, entry->path, &item);
    return index_next(&pass->old);
}

static int merge_entry(struct mirror_pass *pass, const struct scan_entry *entry)
{
    int order;

    while (index_has_item(&pass->old) && (order = path_compare(pass->old.path, entry->path)) <= 0) {
        bool both_folders = pass->old.item.node.kind == KIND_DIR && S_ISDIR(entry->status.st_mode);

        if (order == 0 && (both_folders || is_unchanged(pass, entry)))
            return keep_item(pass, entry);
        if (drop_item(pass, entry->depth) < 0)
            return -1;
    }
    return add_entry(pass, *entry);
}

static int sync_entry(void *context, const struct scan_entry *entry)
{
    struct mirror_pass *pass = context;

    if (entry->depth && merge_entry(pass, entry) < 0)
        return -1;
    if (!pass->base)
        return 0;
    if (!entry->is_git_folder || pass->git_depth >= 0) /* the top needs its owner in any case */
        return open_copy(pass, "", 0) < 0 ? -1 : 0;
    pass->git_depth = entry->depth;
    if (fsetxattr(open_copy(pass, entry->path, entry->depth), OPAQUE_XATTR, "y", 1, 0) < 0)
        return fail_errno("cannot mark the copy of %s", entry->absolute);
    return 0;
}

static int finish_folder(void *context, const struct scan_entry *folder)
{
    struct mirror_pass *pass = context;

    while (index_has_item(&pass->old) && path_within(pass->old.path, folder->path))
        if (drop_item(pass, folder->depth + 1) < 0)
            return -1;
    if (folder->depth && folder->depth == pass->git_depth)
        pass->git_depth = -1;

    if (pass->folders[folder->depth] < 0)
        return 0;
    return writer_end_folder(
        &pass->writer, take_fd(&pass->folders[folder->depth]),
        (struct written_file){xstrdup(folder->absolute),
                              .attributes = attributes_of(pass, &folder->status)});
}

static int digest_copy(void *digest, const struct scan_entry *entry)
{
    struct node node;
    struct stat status;

    if (node_read(entry->dir, entry->name, &node, &status) < 0)
        return -1;
    if (entry->depth)
        index_digest_add(digest, entry->path, &node, node.hash.hex);
    return 0;
}

/* Whether both the copy and the index still have the hash that the index's header states. */
static bool is_intact_after_boot(struct mirror_pass *pass)
{
    AUTO_FREE char *root = path_join(pass->mirror->path, "tree");
    AUTO_SCAN_RESULT struct scan_result scanned = {0};
    struct index_reader *old = &pass->old;
    struct sha256_ctx copy, listed;

    sha256_init(&copy);
    sha256_init(&listed);
    while (index_has_item(old)) {
        index_digest_add(&listed, old->path, &old->item.node, old->item.node.hash.hex);
        if (index_next(old) < 0)
            return false;
    }
    return text_is(hash_finish(&listed).hex, old->header.hash.hex) &&
           scan_tree(&(struct scan_scope){root}, &(struct scan_visitor){digest_copy, NULL, &copy},
                     &scanned) == 0 &&
           text_is(hash_finish(&copy).hex, old->header.hash.hex) && index_rewind(old) == 0;
}

static int start_over(struct mirror_pass *pass)
{
    int dir = pass->mirror->fd;

    index_reader_close(&pass->old);
    if (!pass->may_change || begin_change(pass) < 0)
        return -1;
    if (remove_tree(dir, "tree") < 0 || mkdirat(dir, "tree", S_IRWXU) < 0 ||
        open_copy(pass, "", 0) < 0)
        return fail_errno("cannot make a mirror in %s", pass->mirror->path);
    return 0;
}

static int open_index(struct mirror_pass *pass)
{
    const struct mirror *mirror = pass->base ?: pass->mirror;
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
    return pass->may_change && is_intact_after_boot(pass) ? begin_change(pass) : start_over(pass);
}

static int merge(struct mirror_pass *pass)
{
    if (open_index(pass) < 0)
        return -1;
    pass->progress.total = pass->old.header.count;

    int result = scan_tree(&pass->scope, &(struct scan_visitor){sync_entry, finish_folder, pass},
                           pass->scanned);
    if (writer_finish(&pass->writer) < 0 || result < 0)
        return -1;
    if (pass->differs && index_commit(&pass->new, &pass->header, pass->mirror->fd, "index") < 0)
        return -1;
    pass->scanned->hash = pass->differs ? pass->header.hash : pass->old.header.hash;
    return 0;
}

static int run_pass(struct mirror_pass *pass, const struct scan_scope *scope)
{
    scan_result_free(pass->scanned);
    memset(pass->folders, -1, sizeof pass->folders);
    pass->pool = POOL_EMPTY;
    pass->scope = *scope;
    pass->scope.pool = &pass->pool;
    pass->git_depth = -1;
    pass->writer = (struct writer){&pass->pool, pass->mirror->path};
    pass->owner = pass->mirror->uid != geteuid() ? pass->mirror->uid : (uid_t)-1;
    copy_progress_start(&pass->progress, &pass->scope, pass->scanned);

    int result = merge(pass);
    copy_progress_end(&pass->progress);
    pool_close(&pass->pool);
    for (size_t i = 0; i < COUNT(pass->folders); i++)
        fd_close(&pass->folders[i]);
    index_reader_close(&pass->old);
    index_writer_close(&pass->new);
    return result;
}

int mirror_update(const struct mirror *mirror, const struct scan_scope *scope,
                  struct scan_result *scanned)
{
    struct mirror_pass pass = {mirror, scanned, .may_change = true};

    if (run_pass(&pass, scope) == 0)
        return 0;
    if (!pass.old.header.version || remove_tree(mirror->fd, "index") < 0)
        return -1;
    /* The index may be what failed, and a cache must never stop a run. */
    pass = (struct mirror_pass){mirror, scanned, .may_change = true};
    return run_pass(&pass, scope);
}

bool mirror_is_current(const struct mirror *mirror, const struct scan_scope *scope,
                       struct scan_result *scanned)
{
    struct mirror_pass pass = {mirror, scanned};

    return run_pass(&pass, scope) == 0;
}

int mirror_make_delta(const struct mirror *delta, const struct mirror *base,
                      const struct scan_scope *scope, struct scan_result *scanned, bool *needs_base)
{
    struct mirror_pass pass = {delta, scanned, .base = base};

    sha256_init(&pass.new.digest);
    if (mkdirat(delta->fd, "tree", S_IRWXU) < 0 || run_pass(&pass, scope) < 0)
        return -1;
    scanned->hash = hash_finish(&pass.new.digest);
    *needs_base = pass.git_depth < 0; /* an overlay ignores the mark on the top of a layer */
    return 0;
}

int mirror_remove(int dir, const char *name)
{
    AUTO_FD int fd = open_folder(dir, name);

    /* The index goes first, so that it never describes half a copy. */
    return fd >= 0 && remove_tree(fd, "index") < 0 ? -1 : remove_tree(dir, name);
}
