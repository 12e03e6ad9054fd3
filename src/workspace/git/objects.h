/* Questions about git's objects, and moving them between repositories. Ids are in hex. */
#pragma once

#include "workspace/git/program.h"

#include <stdint.h>

struct git_id {
    char hex[65];
};

bool git_is_id(const char *text);

/* For each name, adds "ID TYPE", or "" if it names no object that is there. */
int git_resolve(const struct git *git, const struct strv *names, struct strv *answers);

/* Whether the commit `ancestor` is `tip` or in its history. False if either is NULL. */
bool git_reaches(const struct git *git, const char *tip, const char *ancestor);

/* Revisions for a command's --stdin: all that `wanted` reach, and `known` do not. */
void git_range(const struct strv *wanted, const struct strv *known, struct strv *range);

/*
 * Sends the objects of a range as a pack, so the receiver hashes each one itself. With
 * `is_untrusted` it also refuses all that `git fsck` would. It then checks that the whole range
 * arrived.
 */
int git_transfer(const struct git *from, const struct git *to, const struct strv *range,
                 bool is_untrusted);

/* A commit or a tag as a new string, and a new object from such text or from an open file. */
int git_object_read(const struct git *git, const char *type, const char *id, char **text);
int git_object_write(const struct git *git, const char *type, const char *text, char **id);
int git_blob_write(const struct git *git, int fd, char **id);

/* A blob as a new buffer. errno is EFBIG past `limit`. */
int git_blob_read(const struct git *git, const char *id, size_t limit, char **bytes,
                  size_t *length);

/* How a file's bytes can come to be a given blob. */
enum blob_match { BLOB_DIFFERS, BLOB_SAME, BLOB_CONVERTED };

/* Converted is: by Git LFS, which needs the file's SHA-256, or from CRLF to LF. */
enum blob_match git_blob_match(const char *id, int fd, uint64_t size, const char *sha256);
