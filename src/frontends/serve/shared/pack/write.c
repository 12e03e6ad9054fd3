/* The same files always give the same bytes, so that a layer is stored only once. */
#include "frontends/serve/shared/pack/pack.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/json.h"
#include "lib/base/walk.h"
#include "workspace/changeset/node.h"

#include <archive.h>
#include <archive_entry.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>

enum { BLOCK_BYTES = 1 << 20 };

struct packer {
    struct archive *archive;
    json_t *linked; /* the first path of each file that has several, by its inode */
};

static int fail_to_read(void *context __attribute__((unused)), const struct walk_entry *entry)
{
    return fail_errno("cannot read %.200s", entry->path);
}

static int fail_to_write(const struct packer *packer)
{
    return fail("cannot write the archive: %s", strerror(archive_errno(packer->archive)));
}

static int describe_attributes(int fd, struct archive_entry *header)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t length = flistxattr(fd, names, sizeof names);

    for (char *name = names; name < names + length; name += strlen(name) + 1) {
        if (!pack_keeps_attribute(name))
            continue;

        ssize_t size = fgetxattr(fd, name, value, sizeof value);
        if (size < 0)
            return -1;
        archive_entry_xattr_add_entry(header, name, value, (size_t)size);
    }
    return 0;
}

static void describe_holes(int fd, const struct stat *status, struct archive_entry *header)
{
    if (status->st_blocks * S_BLKSIZE + BLOCK_BYTES > status->st_size)
        return;
    for (off_t start, end = 0;
         (start = lseek(fd, end, SEEK_DATA)) >= 0 && (end = lseek(fd, start, SEEK_HOLE)) > start;)
        archive_entry_sparse_add_entry(header, start, end - start);
    if (!archive_entry_sparse_count(header))
        archive_entry_sparse_add_entry(header, 0, 0);
}

/* A path that is too long to open could not be linked to, so such a file is stored again. */
static const char *find_first_name(const struct packer *packer, const struct walk_entry *entry)
{
    if (!S_ISREG(entry->status.st_mode) || entry->status.st_nlink < 2)
        return NULL;

    AUTO_FREE char *inode = xformat("%jx", (uintmax_t)entry->status.st_ino);
    const char *first = json_string_value(json_object_get(packer->linked, inode));
    if (!first && strlen(entry->path) < PATH_MAX)
        json_object_set_new(packer->linked, inode, json_string_nocheck(entry->path));
    return first;
}

/* libarchive wants bytes for a hole too, but does not look at them. */
static int write_contents(const struct packer *packer, const struct walk_entry *entry, int fd,
                          bool has_holes)
{
    static char block[BLOCK_BYTES];
    off_t size = entry->status.st_size, data = 0;

    for (off_t at = 0; at < size;) {
        if (has_holes && at >= data && (data = lseek(fd, at, SEEK_DATA)) < 0)
            data = size;

        ssize_t got = at < data ? MIN(data - at, BLOCK_BYTES)
                                : pread(fd, block, (size_t)MIN(size - at, BLOCK_BYTES), at);
        if (got <= 0)
            return got < 0 ? fail_to_read(NULL, entry) : fail("%.200s has changed", entry->path);
        if (archive_write_data(packer->archive, block, (size_t)got) < 0)
            return fail_to_write(packer);
        at += got;
    }
    return 0;
}

static int write_entry(const struct packer *packer, const struct walk_entry *entry,
                       struct archive_entry *header)
{
    const struct stat *status = &entry->status;
    const char *first = find_first_name(packer, entry);
    bool is_file = S_ISREG(status->st_mode) && !first,
         is_opened = is_file || S_ISDIR(status->st_mode);
    AUTO_FD int fd =
        is_opened ? open_beneath(entry->dir, entry->name, O_RDONLY | O_NONBLOCK, 0) : -1;
    AUTO_FREE char *target = S_ISLNK(status->st_mode) ? read_link(entry->dir, entry->name) : NULL;

    if ((is_opened && (fd < 0 || describe_attributes(fd, header) < 0)) ||
        (S_ISLNK(status->st_mode) && !target))
        return fail_to_read(NULL, entry);
    archive_entry_copy_pathname(header, entry->path);
    archive_entry_set_mode(header, status->st_mode);
    archive_entry_set_mtime(header, status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
    archive_entry_set_size(header, is_file ? status->st_size : 0);
    if (target)
        archive_entry_copy_symlink(header, target);
    if (first)
        archive_entry_copy_hardlink(header, first);
    if (is_file)
        describe_holes(fd, status, header);
    if (archive_write_header(packer->archive, header) < ARCHIVE_WARN)
        return fail("cannot pack %.200s: %s", entry->path, archive_error_string(packer->archive));
    return is_file ? write_contents(packer, entry, fd, archive_entry_sparse_count(header)) : 0;
}

static int pack_entry(void *packer, const struct walk_entry *entry)
{
    if (S_ISSOCK(entry->status.st_mode))
        return 0;

    struct archive_entry *header = allocated(archive_entry_new());
    int result = write_entry(packer, entry, header);
    archive_entry_free(header);
    return result;
}

static int write_archive(struct packer *packer, const struct strv *names)
{
    const struct walk walk = {pack_entry, packer, PACK_DEPTH_MAX, .error = fail_to_read,
                              .stays_on_mount = true};
    struct archive *archive = packer->archive;

    if (archive_write_set_format_pax(archive) || archive_write_add_filter_zstd(archive) ||
        archive_write_set_options(archive, "hdrcharset=BINARY,compression-level=1") ||
        archive_write_open_fd(archive, PACK_ARCHIVE))
        return fail("libarchive cannot write a tar with Zstandard: %s",
                    archive_error_string(archive));
    STRV_FOREACH (name, names)
        if (walk_at(&walk, PACK_FOLDER, name, name) < 0)
            return -1;
    return archive_write_close(archive) ? fail_to_write(packer) : 0;
}

int pack_write(const struct strv *names)
{
    json_auto_t *linked = json_object();
    struct packer packer = {allocated(archive_write_new()), linked};
    int result = write_archive(&packer, names);

    archive_write_free(packer.archive);
    return result;
}
