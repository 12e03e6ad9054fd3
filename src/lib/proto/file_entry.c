#include "lib/proto/file_entry.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"

#include <string.h>

static bool take_name(char *name, const char *bytes, size_t length)
{
    *(char *)mempcpy(name, bytes, length) = '\0';
    return strlen(name) == length;
}

ssize_t entry_parse(const void *bytes, size_t length, struct entry *entry)
{
    struct entry_head *head = &entry->head;
    const char *names = (const char *)bytes + sizeof *head;

    if (length < sizeof *head)
        return 0;
    memcpy(head, bytes, sizeof *head);
    errno = EBADMSG;
    if (head->path_length >= PATH_MAX || head->target_length >= PATH_MAX)
        return fail("the box has sent a name that is too long");

    size_t whole = sizeof *head + head->path_length + head->target_length;
    if (length < whole)
        return 0;
    if (!take_name(entry->path, names, head->path_length) ||
        !take_name(entry->target, names + head->path_length, head->target_length))
        return fail("the box has sent a name with a NUL in it");
    return (ssize_t)whole;
}

int entry_read(int fd, struct entry *entry)
{
    const struct entry_head *head = &entry->head;
    char bytes[ENTRY_BYTES_MAX];
    size_t length = 0;
    ssize_t used;

    while (!(used = entry_parse(bytes, length, entry))) {
        size_t names = length < sizeof *head ? 0 : head->path_length + head->target_length;
        ssize_t got = read(fd, bytes + length, sizeof *head + names - length);

        errno = EPIPE;
        if (got <= 0)
            return fail("the copy was interrupted");
        length += (size_t)got;
    }
    return used < 0 ? -1 : 0;
}

int entry_write(int fd, const char *name, const char *real, const struct stat *status,
                enum entry_change change)
{
    struct entry_head head = {(uint64_t)status->st_size,
                              status->st_mtim.tv_sec,
                              (uint32_t)status->st_mtim.tv_nsec,
                              status->st_mode,
                              0,
                              status->st_uid,
                              status->st_gid,
                              change,
                              (uint32_t)strlen(name)};
    char bytes[ENTRY_BYTES_MAX];
    struct stat target;

    errno = ENAMETOOLONG;
    if (head.path_length >= PATH_MAX)
        return fail_errno("%.200s...", name);

    char *end = mempcpy(bytes + sizeof head, name, head.path_length);
    if (S_ISLNK(head.mode)) {
        ssize_t length = readlink(real, end, PATH_MAX - 1);

        head.target_length = length < 0 ? 0 : (uint32_t)length;
        head.target_mode = stat(real, &target) < 0 ? 0 : target.st_mode;
    }
    memcpy(bytes, &head, sizeof head);
    if (write_all(fd, bytes, (size_t)(end - bytes) + head.target_length) < 0)
        return fail_errno("cannot describe %s", name);
    return 0;
}
