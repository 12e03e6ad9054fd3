/*
 * Entries must come in the order of a walk. Each is made by one new name in a folder that is held
 * open, so nothing is replaced and no link is followed, whatever the archive says.
 */
#include "frontends/serve/shared/pack/pack.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "state/space.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/xattr.h>

struct tar_reader {
    struct archive *archive;
    const struct strv *names;
    uid_t uid;
    gid_t gid;
    struct archive_entry *next; /* NULL at the end */
    char *path;                 /* of that */
};

static int fail_as_damaged(const struct tar_reader *reader)
{
    return fail("the archive is damaged: %s",
                archive_error_string(reader->archive) ?: "it ends early");
}

static int advance(struct tar_reader *reader)
{
    int result = archive_read_next_header(reader->archive, &reader->next);

    free(take(&reader->path));
    if (result != ARCHIVE_OK && result != ARCHIVE_WARN) {
        reader->next = NULL;
        return result == ARCHIVE_EOF ? 0 : fail_as_damaged(reader);
    }

    const char *path = archive_entry_pathname(reader->next) ?: "";
    size_t length = strlen(path);
    reader->path = xstrndup(path, length - (length && path[length - 1] == '/'));
    return 0;
}

static int set_attributes(int fd, struct archive_entry *header)
{
    const char *name;
    const void *value;
    size_t size;

    archive_entry_xattr_reset(header);
    while (archive_entry_xattr_next(header, &name, &value, &size) == ARCHIVE_OK)
        if (pack_keeps_attribute(name) && fsetxattr(fd, name, value, size, 0) < 0)
            return -1;
    return 0;
}

/* The owner comes first, since to change it clears a set-user-ID bit. Root's files get none. */
static int set_status(const struct tar_reader *reader, struct archive_entry *header, int dir,
                      const char *name)
{
    mode_t mode = archive_entry_mode(header);
    const struct timespec modified = {archive_entry_mtime(header),
                                      archive_entry_mtime_nsec(header)};

    if ((reader->uid != geteuid() &&
         fchownat(dir, name, reader->uid, reader->gid, AT_SYMLINK_NOFOLLOW) < 0) ||
        (!S_ISLNK(mode) &&
         fchmodat(dir, name, mode & (reader->uid ? ALLPERMS : ACCESSPERMS), 0) < 0))
        return -1;
    return utimensat(dir, name, (struct timespec[]){modified, modified}, AT_SYMLINK_NOFOLLOW);
}

static int make_file(const struct tar_reader *reader, int dir, const char *name)
{
    AUTO_FD int fd = open_beneath(dir, name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    const void *block;
    size_t size;
    la_int64_t offset;
    int result;

    if (fd < 0)
        return -1;
    while ((result = archive_read_data_block(reader->archive, &block, &size, &offset)) ==
           ARCHIVE_OK)
        if (!space_has_room(fd, size) || lseek(fd, offset, SEEK_SET) < 0 ||
            write_all(fd, block, size) < 0)
            return -1;
    errno = EBADMSG;
    if (result != ARCHIVE_EOF || ftruncate(fd, archive_entry_size(reader->next)) < 0)
        return -1;
    return set_attributes(fd, reader->next);
}

static int make_hard_link(const char *first, int dir, const char *name)
{
    AUTO_FREE char *parent = path_parent(first);
    AUTO_FD int from = open_beneath(PACK_FOLDER, parent, O_PATH | O_DIRECTORY, 0);

    return from < 0 ? -1 : linkat(from, path_name(first), dir, name, 0);
}

/* The only device is a whiteout. */
static int make_leaf(const struct tar_reader *reader, int dir, const char *name)
{
    struct archive_entry *header = reader->next;
    mode_t type = archive_entry_filetype(header);

    if (archive_entry_hardlink(header))
        return make_hard_link(archive_entry_hardlink(header), dir, name);
    errno = EBADMSG;
    if ((type == S_IFREG   ? make_file(reader, dir, name)
         : type == S_IFLNK ? symlinkat(archive_entry_symlink(header) ?: "", dir, name)
         : type == S_IFIFO || (type == S_IFCHR && !archive_entry_rdev(header))
             ? mknodat(dir, name, type, 0)
             : -1) < 0)
        return -1;
    return set_status(reader, header, dir, name);
}

static int read_entries(struct tar_reader *reader, int dir, const char *within, int depth);

/* Its mode, its time and the ACL that it hands down would each disturb the making of its files. */
static int make_folder(struct tar_reader *reader, int dir, const char *name, int depth)
{
    AUTO_FREE char *within = xformat("%s/", reader->path);
    AUTO_FD int fd =
        mkdirat(dir, name, S_IRWXU) < 0 ? -1 : open_beneath(dir, name, O_RDONLY | O_DIRECTORY, 0);

    if (fd < 0)
        return fail_errno("cannot make %.200s", within);

    struct archive_entry *header = allocated(archive_entry_clone(reader->next));
    int result = advance(reader) < 0 ? -1 : read_entries(reader, fd, within, depth + 1);
    if (result == 0 &&
        (set_attributes(fd, header) < 0 || set_status(reader, header, dir, name) < 0))
        result = fail_errno("cannot make %.200s", within);
    archive_entry_free(header);
    return result;
}

static int read_entries(struct tar_reader *reader, int dir, const char *within, int depth)
{
    while (reader->next && text_after(reader->path, within)) {
        AUTO_FREE char *name = xstrdup(text_after(reader->path, within));
        bool is_folder = archive_entry_filetype(reader->next) == S_IFDIR;

        if (!*name || strchr(name, '/') || depth > PACK_DEPTH_MAX ||
            (!depth && !strv_has(reader->names, name)))
            return fail("the archive has %.200s, which does not belong there", reader->path);
        if (!space_has_room(dir, 0) || (!is_folder && make_leaf(reader, dir, name) < 0))
            return fail_errno("cannot make %.200s", reader->path);
        if ((is_folder ? make_folder(reader, dir, name, depth) : advance(reader)) < 0)
            return -1;
    }
    return 0;
}

int pack_read(const struct strv *names, uid_t uid, gid_t gid)
{
    enum { BLOCK_BYTES = 1 << 16 };
    struct tar_reader reader = {allocated(archive_read_new()), names, uid, gid};

    archive_read_support_filter_zstd(reader.archive);
    archive_read_support_format_tar(reader.archive);

    int result = archive_read_open_fd(reader.archive, PACK_ARCHIVE, BLOCK_BYTES)
                     ? fail_as_damaged(&reader)
                 : advance(&reader) < 0 ? -1
                                        : read_entries(&reader, PACK_FOLDER, "", 0);
    archive_read_free(reader.archive);
    free(reader.path);
    return result;
}
