/*
 * Files, named by a directory descriptor and a path. These behave like system calls: -1 and errno,
 * with no message. Every descriptor is close-on-exec.
 */
#pragma once

#include "lib/base/strv.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>

#define OPAQUE_XATTR "user.overlay.opaque" /* "y" on a folder hides those in lower layers */

/* openat2(2). */
int open_resolved(int dir, const char *path, int flags, mode_t mode, uint64_t resolve);

/* Opens `path` without leaving `dir` and without following any link. "" is `dir` itself. */
int open_beneath(int dir, const char *path, int flags, mode_t mode);

/* Opens the folder `path` beneath `dir` in the same way, and makes the parts that are missing. */
int make_beneath(int dir, const char *path, mode_t mode);

/* Opens such a folder, and waits for a flock on it. Close the result to unlock. */
int lock_folder(int dir, const char *path, int how);

/* Opens `path` for reading if it leads to a regular file: to open a device may set it off. */
int open_if_regular(const char *path);

int write_all(int fd, const void *data, size_t length);

/* Reads to the end into a new NUL-ended buffer; EFBIG past `limit`. `length` may be NULL. */
int read_all(int fd, size_t limit, char **data, size_t *length);
int read_file(int dir, const char *path, size_t limit, char **data, size_t *length);

/* Writes `text` to a file that exists, as files in /proc and cgroups want it. */
int write_setting(int dir, const char *path, const char *text);

/* Replaces or creates `name` by rename, so that a reader sees all of it or none. */
int replace_file(int dir, const char *name, const void *data, size_t length);

/* A file in memory that holds `data`, to be read from its start. */
int memory_file(const void *data, size_t length);

/* The same with `head` and then two lists of NUL-ended words, and the way back as one list. */
int strings_file(const void *head, size_t size, char *const first[], char *const second[]);
int strings_read(int fd, size_t limit, void *head, size_t size, struct strv *words);

/* Adds the names in the folder `path` beneath `dir`, but for . and .., sorted by bytes. */
int list_dir(int dir, const char *path, struct strv *names);

/* Removes `name` and all beneath it, at any depth and with any modes. Absent is success. */
int remove_tree(int dir, const char *name);

void close_all_but(const int *keep, size_t count);

/* "/proc/self/fd/N", for the calls that take no descriptor. */
struct fd_path {
    char text[32];
};
struct fd_path fd_path(int fd);
