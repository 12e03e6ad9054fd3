/*
 * Writes a mirror's small files on a pool's threads, since creating a file costs more than reading
 * and hashing it. The files come from memory, so the caller has already seen all that they hold.
 * A failure is reported by a later call, with a message.
 */
#pragma once

#include "lib/base/pool.h"

#include <sys/stat.h>

enum { WRITER_FILE_MAX = 32 << 10, WRITER_BATCHES = 8 };

struct copy_attributes {
    uid_t uid; /* or -1 to leave the owner alone */
    gid_t gid;
    mode_t mode;
    struct timespec times[2];
};

struct written_file {
    char *original; /* its path on the host, whose last part is its name; or NULL */
    char *bytes;
    size_t size;
    struct copy_attributes attributes;
};

struct writer {
    struct thread_pool *pool;
    const char *path; /* of the mirror; these two are the caller's to set, and the rest is zeroes */

    /* A ring. Each batch has files of one folder, and they are completed in order. */
    struct writer_batch {
        struct pool_task task;
        int dir, error;
        struct written_file *items;
        size_t count, written, bytes;
        struct written_file folder; /* if this is the folder's last batch, which closes `dir` */
    } batches[WRITER_BATCHES];
    size_t current;
};

int copy_attributes_set(int fd, const struct copy_attributes *attributes); /* sets only errno */

/* Takes the file's strings. `dir` must stay open until writer_end_folder or writer_finish. */
int writer_add_file(struct writer *writer, int dir, struct written_file file);

/* Takes `dir` and the string. The folder gets its attributes once its files are written. */
int writer_end_folder(struct writer *writer, int dir, struct written_file folder);

/* Waits for all that was added, and frees it. Call this after a failure too. */
int writer_finish(struct writer *writer);
