#include "workspace/copy.h"

#include "base/error.h"
#include "base/fs.h"
#include "workspace/scan.h"

static int keep_attributes(int top, const struct entry *entry)
{
    const struct stat *status = &entry->status;

    if ((!S_ISLNK(status->st_mode) &&
         fchmodat(top, entry->path, status->st_mode & ALLPERMS, 0) < 0) ||
        utimensat(top, entry->path, (struct timespec[]){status->st_atim, status->st_mtim},
                  AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno("cannot copy %s", entry->path);
    return 0;
}

static int copy_file(int top, const struct entry *entry)
{
    AUTO_FD int from = open_beneath(entry->dir, entry->name, O_RDONLY, 0);
    AUTO_FD int to =
        from < 0 ? -1 : open_beneath(top, entry->path, O_WRONLY | O_CREAT | O_EXCL, 0600);

    for (off_t left = entry->status.st_size; to >= 0 && left > 0;) {
        ssize_t copied = copy_file_range(from, NULL, to, NULL, (size_t)left, 0);

        if (copied <= 0)
            return -1;
        left -= copied;
    }
    return to < 0 ? -1 : 0;
}

static int copy_entry(void *context, const struct entry *entry)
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

static int leave_folder(void *context, const struct entry *folder)
{
    return folder->depth ? keep_attributes(*(const int *)context, folder) : 0;
}

int copy_tree(const char *from, const char *to)
{
    AUTO_FD int top = open_folder(-1, to);
    AUTO_SURVEY struct survey survey = {0};

    if (top < 0)
        return fail_errno("cannot open %s", to);
    if (scan(&(struct scope){from}, &(struct visitor){copy_entry, leave_folder, &top}, &survey) < 0)
        return -1;
    /* What is missing from the copy would later pass for deleted. */
    return survey.unreadable ? fail("cannot read all of %s", from) : 0;
}
