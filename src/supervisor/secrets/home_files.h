/* Files in a kept home, which a box has written. None is reached through a link. */
#pragma once

#include "lib/base/json.h"

struct home_files {
    int fd;
    const char *path;
};

/* A JSON object. It is empty if there is no such file, or if a link is on the way. */
int home_files_read(const struct home_files *home, const char *path, json_t **document);

/* Replaces the file, for the home's owner alone. An empty object removes it. */
int home_files_write(const struct home_files *home, const char *path, const json_t *document);

/* Opens the file of a descriptor again, whatever mode a box has left it with. Sets errno. */
int reopen_despite_mode(int fd, int flags);

/* Visits each regular file, which is open for reading. A visitor fails as a system call does. */
typedef int home_visitor(void *context, int fd, const char *path);
int home_files_walk(const struct home_files *home, home_visitor *visit, void *context);

/* Writes asterisks over each of `values` in such a file, in place. */
int home_file_overwrite(int fd, const struct strv *values);
