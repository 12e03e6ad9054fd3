/*
 * An index: the listing of a tree, in the order of a scan. It is read and written as a stream
 * during the scan, so it takes no memory. The format is specific to this machine, and another
 * version of it is never read.
 */
#pragma once

#include "workspace/changeset/node.h"

#include <stdio.h>

struct index_header {
    uint32_t version;
    uid_t uid; /* the owner of the copy that it describes */
    gid_t gid;
    char boot[40]; /* the boot during which that copy was last known to be whole */
    uint64_t count;
    struct hash hash;
};

struct index_item {
    struct signature signature; /* of the host's file */
    struct node node;
    uint16_t path_length;
    uint8_t is_racy;
};

struct index_reader {
    FILE *file;
    struct index_header header;
    uint64_t position; /* of `item`; header.count once there are no more */
    struct index_item item;
    char path[TREE_PATH_MAX + 1];
};

struct index_writer {
    FILE *file;
    uint64_t count;
    struct sha256_ctx digest;
};

#define AUTO_INDEX_READER SCOPED(index_reader_close)
#define AUTO_INDEX_WRITER SCOPED(index_writer_close)

/* A new reader is at its first item, and one that is all zeroes is empty. Damage gives EBADMSG. */
int index_open(int dir, const char *name, struct index_reader *reader);
int index_next(struct index_reader *reader);
int index_rewind(struct index_reader *reader);
void index_reader_close(struct index_reader *reader);

static inline bool index_has_item(const struct index_reader *reader)
{
    return reader->position < reader->header.count;
}

/* The index gets its name, count and hash only from index_commit, which reports any error. */
int index_create(int dir, struct index_writer *writer);
void index_add(struct index_writer *writer, const char *path, struct index_item item);
int index_commit(struct index_writer *writer, struct index_header *header, int dir,
                 const char *name);
void index_writer_close(struct index_writer *writer);

/* Adds one line to the hash of an input set, which docs/reference/workspace.md defines. */
void index_digest_add(struct sha256_ctx *digest, const char *path, const struct node *node,
                      const char *content);
