/*
 * A file or a tree as one stream, for `motte cp` in both directions: entries
 * (lib/proto/file_entry.h), each file's followed by its bytes, and at the end one with no mode. It
 * has files, folders and links, with their modes. These fail with errno set too.
 */
#pragma once

#include <fts.h>
#include <stdbool.h>
#include <stdint.h>

int copy_stream_pack(const char *path, int out);

/*
 * Where a copy stream goes that is sent to `path`: into it as `name` if it is a folder, and else in
 * its place. Returns that folder, and the name there as a new string.
 */
int copy_stream_place(const char *path, const char *name, char **chosen);

/*
 * Whether the existing file `path` in `dir` is to be kept, and the new file `temporary` discarded.
 */
typedef bool copy_stream_guard(int dir, const char *path, const char *temporary);

/* The stream may be hostile: nothing is made but `name` and what is beneath it, through no link. */
int copy_stream_unpack(int in, int dir, const char *name,
                       copy_stream_guard *keeps_old); /* which may be NULL */

/* Copies `length` bytes; or with UINT64_MAX, all that there are. Sets errno, and no message. */
int copy_bytes(int from, int to, uint64_t length);

/* Visits `path`, which is followed, and all beneath it by name. A folder comes before its files. */
int walk_paths(const char *path, int (*visit)(FTS *tree, FTSENT *file, void *context),
               void *context);
