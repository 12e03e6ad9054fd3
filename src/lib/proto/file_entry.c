#include "lib/proto/file_entry.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <string.h>
#include <sys/xattr.h>

static bool take_name(char *name, const char *bytes, size_t length)
{
    *(char *)mempcpy(name, bytes, length) = '\0';
    return strlen(name) == length;
}

static size_t texts_length(const struct entry_head *head)
{
    return (size_t)head->path_length + head->target_length + head->resolved_length +
           head->metadata_length;
}

ssize_t entry_parse(const void *bytes, size_t length, struct entry *entry)
{
    struct entry_head *head = &entry->head;
    const char *names = (const char *)bytes + sizeof *head;

    if (length < sizeof *head)
        return 0;
    memcpy(head, bytes, sizeof *head);
    errno = EBADMSG;
    if (head->path_length >= PATH_MAX || head->target_length >= PATH_MAX ||
        head->resolved_length >= PATH_MAX || head->metadata_length >= METADATA_MAX)
        return fail("the box has sent a name that is too long");

    size_t whole = sizeof *head + texts_length(head);
    if (length < whole)
        return 0;
    if (!take_name(entry->path, names, head->path_length) ||
        !take_name(entry->target, names += head->path_length, head->target_length) ||
        !take_name(entry->resolved, names += head->target_length, head->resolved_length) ||
        !take_name(entry->metadata, names + head->resolved_length, head->metadata_length))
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
        size_t names = length < sizeof *head ? 0 : texts_length(head);
        ssize_t got = read(fd, bytes + length, sizeof *head + names - length);

        errno = EPIPE;
        if (got <= 0)
            return fail("the copy was interrupted");
        length += (size_t)got;
    }
    return used < 0 ? -1 : 0;
}

static int write_entry(int fd, const char *name, const char *real, const struct stat *status,
                       enum entry_change change, const char *resolved, const char *metadata)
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
    head.resolved_length = (uint32_t)strnlen(resolved, PATH_MAX - 1);
    head.metadata_length = (uint32_t)strlen(metadata);
    memcpy(mempcpy(end + head.target_length, resolved, head.resolved_length), metadata,
           head.metadata_length);
    memcpy(bytes, &head, sizeof head);
    if (write_all(fd, bytes, sizeof head + texts_length(&head)) < 0)
        return fail_errno("cannot describe %s", name);
    return 0;
}

int entry_write(int fd, const char *name, const char *real, const struct stat *status,
                enum entry_change change)
{
    return write_entry(fd, name, real, status, change, "", "");
}

/* A link that leads nowhere gives the path that it names. */
static char *resolve_link(const char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    char target[PATH_MAX] = "";

    return realpath(path, NULL)
               ?: readlink(path, target, sizeof target - 1) < 0 ? NULL
                                                                : path_absolute(folder, target);
}

/* What does not fit, or is not one line of text, is left out. */
static void read_metadata(const char *path, char lines[METADATA_MAX])
{
    static char names[XATTR_LIST_MAX];
    ssize_t size = listxattr(path, names, sizeof names);
    size_t used = 0;

    for (const char *name = names; size > 0 && name < names + size; name += strlen(name) + 1) {
        const char *key = text_after(name, METADATA_XATTR);
        char value[METADATA_MAX] = "";
        ssize_t length = key ? getxattr(path, name, value, sizeof value - 1) : -1;

        if (length >= 0 && strcspn(value, "\n") == (size_t)length && !strpbrk(key, "=\n") &&
            used + strlen(key) + (size_t)length + strlen("=\n") < METADATA_MAX)
            used += (size_t)sprintf(lines + used, "%s=%s\n", key, value);
    }
}

int entry_describe(int fd, const char *name, const char *real, const struct stat *status,
                   enum entry_change change)
{
    AUTO_FREE char *resolved = S_ISLNK(status->st_mode) ? resolve_link(real) : NULL;
    char metadata[METADATA_MAX] = "";

    read_metadata(real, metadata);
    return write_entry(fd, name, real, status, change, resolved ?: "", metadata);
}
