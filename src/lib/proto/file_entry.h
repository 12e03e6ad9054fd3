/* How a file operation (lib/proto/file_op.h) describes a file. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

enum entry_change {
    CHANGE_WATCHING = 1,
    CHANGE_CREATED,
    CHANGE_WRITTEN,
    CHANGE_REMOVED,
    CHANGE_MOVED_AWAY, /* the new name, if it is watched, is CHANGE_CREATED */
    CHANGE_ATTRIBUTES,
    CHANGE_CAUGHT_UP, /* for each byte on stdin, after all the changes that came before it */
};

/* A file's metadata is its extended attributes whose names begin so. */
#define METADATA_XATTR "user.e2b."

enum { METADATA_MAX = 4096 };

/* In the stream, the four texts of the entry follow, with no NULs. */
struct entry_head {
    uint64_t size;
    int64_t changed_s;
    uint32_t changed_ns;
    uint32_t mode;        /* with the kind, of a link itself */
    uint32_t target_mode; /* of what a link leads to, or 0 */
    uint32_t uid, gid;
    uint32_t change;
    uint32_t path_length, target_length, resolved_length, metadata_length;
};

struct entry {
    struct entry_head head;
    char path[PATH_MAX], target[PATH_MAX];
    /* Only entry_describe gives these two. */
    char resolved[PATH_MAX];     /* the absolute path that a link leads to */
    char metadata[METADATA_MAX]; /* lines of KEY=VALUE */
};

enum { ENTRY_BYTES_MAX = sizeof(struct entry) };

/* Reads what a box has sent. Returns the bytes that it used, 0 if it needs more, or fails. */
ssize_t entry_parse(const void *bytes, size_t length, struct entry *entry);

/* Waits for the next on `fd`. */
int entry_read(int fd, struct entry *entry);

/* Writes one called `name`. `real` is where the file is, if `status` is of a link. */
int entry_write(int fd, const char *name, const char *real, const struct stat *status,
                enum entry_change change);
int entry_describe(int fd, const char *name, const char *real, const struct stat *status,
                   enum entry_change change);
