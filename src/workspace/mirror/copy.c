#include "workspace/mirror/copy.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "workspace/mirror/scan.h"

#include <sys/param.h>
#include <sys/sendfile.h>

/* copy_file_range can make a reflink, but only sendfile works between any two file systems. */
static int copy_range(int from, int to, off_t start, off_t end)
{
    while (start < end) {
        ssize_t copied = copy_file_range(from, &start, to, NULL, (size_t)(end - start), 0);

        if (copied < 0 && (errno == EXDEV || errno == EOPNOTSUPP || errno == EINVAL))
            copied = sendfile(to, from, &start, (size_t)(end - start));
        if (copied == 0)
            errno = ENODATA;
        if (copied <= 0)
            return -1;
    }
    return 0;
}

int copy_data(int from, int to, const struct stat *status)
{
    off_t size = status->st_size;

    if (status->st_blocks * S_BLKSIZE >= size)
        return copy_range(from, to, 0, size);
    for (off_t start, end = 0; end < size;) {
        start = lseek(from, end, SEEK_DATA);
        if (start < 0 && errno == ENXIO) /* only a hole is left */
            break;
        if (start < 0 || (end = lseek(from, start, SEEK_HOLE)) < 0 ||
            lseek(to, start, SEEK_SET) < 0 || copy_range(from, to, start, MIN(end, size)) < 0)
            return -1;
    }
    return ftruncate(to, size);
}

static int keep_attributes(int top, const struct scan_entry *entry)
{
    const struct stat *status = &entry->status;

    if ((!S_ISLNK(status->st_mode) &&
         fchmodat(top, entry->path, status->st_mode & ALLPERMS, 0) < 0) ||
        utimensat(top, entry->path, (struct timespec[]){status->st_atim, status->st_mtim},
                  AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno("cannot copy %s", entry->path);
    return 0;
}

static int copy_file(int top, const struct scan_entry *entry)
{
    AUTO_FD int from = open_beneath(entry->dir, entry->name, O_RDONLY, 0);
    AUTO_FD int to =
        from < 0 ? -1 : open_beneath(top, entry->path, O_WRONLY | O_CREAT | O_EXCL, 0600);

    return to < 0 ? -1 : copy_data(from, to, &entry->status);
}

static int copy_entry(void *context, const struct scan_entry *entry)
{
    int top = *(const int *)context;
    mode_t mode = entry->status.st_mode;
    AUTO_FREE char *target = S_ISLNK(mode) ? read_link(entry->dir, entry->name) : NULL;

    if (!entry->depth)
        return 0;
    if ((S_ISDIR(mode) ? mkdirat(top, entry->path, 0700)
         : target      ? symlinkat(target, top, entry->path)
                       : copy_file(top, entry)) < 0)
        return fail_errno("cannot copy %s", entry->path);
    return S_ISDIR(mode) ? 0 : keep_attributes(top, entry);
}

static int leave_folder(void *context, const struct scan_entry *folder)
{
    return folder->depth ? keep_attributes(*(const int *)context, folder) : 0;
}

int copy_tree(const char *from, const char *to)
{
    AUTO_FD int top = open_folder(-1, to);
    AUTO_SCAN_RESULT struct scan_result scanned = {0};

    if (top < 0)
        return fail_errno("cannot open %s", to);
    if (scan_tree(&(struct scan_scope){from},
                  &(struct scan_visitor){copy_entry, leave_folder, &top}, &scanned) < 0)
        return -1;
    /* What is missing from the copy would later pass for deleted. */
    return scanned.unreadable ? fail("cannot read all of %s", from) : 0;
}
