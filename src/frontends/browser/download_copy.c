#include "frontends/browser/download_copy.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <poll.h>

enum { RANDOM_LETTERS = 6, ID_LENGTH = 36, PIECE_BYTES = 64 << 10 };

bool download_copy_is_folder(const char *path)
{
    const char *random = text_after(path_name(path), "playwright-artifacts-");

    return *path == '/' && random && strlen(random) == RANDOM_LETTERS;
}

static int open_folder(const char *path)
{
    AUTO_FD int folder = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (folder < 0 || fstat(folder, &status) < 0)
        return fail_errno("the host has no folder %s", path);
    if (status.st_uid != getuid() || status.st_mode & (S_IWGRP | S_IWOTH)) {
        errno = EPERM;
        return fail("%s belongs to another user, or others can write to it", path);
    }
    return take_fd(&folder);
}

int download_copy_begin(struct download_copy *copy, const char *path)
{
    const char *name = path_name(path);
    AUTO_FREE char *folder = xstrndup(path, name > path ? (size_t)(name - path) - 1 : 0);
    int ends[2];

    (void)download_copy_end(copy, false);
    errno = EINVAL;
    if (!download_copy_is_folder(folder) || strlen(name) != ID_LENGTH ||
        strspn(name, "0123456789abcdef-") != ID_LENGTH)
        return fail("a download is copied only to Playwright's temporary folder, under its id");
    snprintf(copy->name, sizeof copy->name, "%s", name);
    if ((copy->folder = open_folder(folder)) < 0)
        return -1;
    copy->file = open_beneath(copy->folder, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (copy->file < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("cannot make %s", path);
    copy->pipe = ends[0];
    copy->error = 0;
    return ends[1];
}

void download_copy_run(struct download_copy *copy, int stop)
{
    struct pollfd waits[] = {{copy->pipe, POLLIN}, {stop, POLLIN}};
    char piece[PIECE_BYTES];

    for (ssize_t got = 1; copy->pipe >= 0 && got && !copy->error;)
        if (TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), -1)) < 0 || waits[1].revents)
            copy->error = EINTR;
        else if ((got = read(copy->pipe, piece, sizeof piece)) < 0)
            copy->error = errno;
        else if ((copy->total += (size_t)got) > DOWNLOAD_COPIES_MAX)
            copy->error = EDQUOT;
        else
            copy->error = write_all(copy->file, piece, (size_t)got) < 0 ? errno : 0;
    fd_close(&copy->pipe);
}

int download_copy_end(struct download_copy *copy, bool was_sent)
{
    if (copy->file >= 0 && (copy->error || !was_sent || copy->pipe >= 0))
        unlinkat(copy->folder, copy->name, 0);
    fd_close(&copy->pipe);
    fd_close(&copy->file);
    fd_close(&copy->folder);
    errno = copy->error;
    return copy->error ? fail_errno("cannot write the copy") : 0;
}
