#include "workspace/mirror/writer.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"

enum { BATCH_FILES_MAX = 128, BATCH_BYTES_MAX = 64 << 10 };

int copy_attributes_set(int fd, const struct copy_attributes *attributes)
{
    if (attributes->uid != (uid_t)-1 && fchown(fd, attributes->uid, attributes->gid) < 0)
        return -1;
    return futimens(fd, attributes->times) < 0 ? -1 : fchmod(fd, attributes->mode);
}

static int write_one(int dir, const struct written_file *file)
{
    AUTO_FD int fd =
        open_beneath(dir, path_name(file->original), O_WRONLY | O_CREAT | O_EXCL, 0600);

    if (fd < 0 || write_all(fd, file->bytes, file->size) < 0)
        return -1;
    return copy_attributes_set(fd, &file->attributes);
}

static void write_batch(struct pool_task *task)
{
    struct writer_batch *batch = (struct writer_batch *)task;

    while (batch->written < batch->count &&
           write_one(batch->dir, &batch->items[batch->written]) == 0)
        batch->written++;
    batch->error = errno;
}

static int complete(struct writer *writer, struct writer_batch *batch)
{
    AUTO_FREE char *folder = batch->folder.original;
    AUTO_FD int dir = folder ? batch->dir : -1;
    int result = 0;

    pool_wait(writer->pool, &batch->task);
    if (batch->written < batch->count) {
        errno = batch->error;
        result =
            fail_errno("cannot copy %s to %s", batch->items[batch->written].original, writer->path);
    } else if (folder && copy_attributes_set(dir, &batch->folder.attributes) < 0)
        result = fail_errno("cannot finish the copy of %s", folder);
    FOREACH (file, batch) {
        free(file->original);
        free(file->bytes);
    }
    free(batch->items);
    *batch = (struct writer_batch){0};
    return result;
}

/* Hands the current batch to the pool, and empties the oldest one to take its place. */
static int next_batch(struct writer *writer)
{
    struct writer_batch *batch = &writer->batches[writer->current];

    batch->task.run = write_batch;
    if (batch->count)
        pool_add(writer->pool, &batch->task);
    writer->current = (writer->current + 1) % WRITER_BATCHES;
    return complete(writer, &writer->batches[writer->current]);
}

static int turn_to_folder(struct writer *writer, int dir)
{
    const struct writer_batch *batch = &writer->batches[writer->current];
    bool is_full = batch->count == BATCH_FILES_MAX || batch->bytes >= BATCH_BYTES_MAX;
    int result = is_full || (batch->count && batch->dir != dir) ? next_batch(writer) : 0;

    writer->batches[writer->current].dir = dir;
    return result;
}

int writer_add_file(struct writer *writer, int dir, struct written_file file)
{
    int result = turn_to_folder(writer, dir);
    struct writer_batch *batch = &writer->batches[writer->current];

    batch->items = xgrow(batch->items, batch->count, sizeof file);
    batch->items[batch->count++] = file;
    batch->bytes += file.size;
    return result;
}

int writer_end_folder(struct writer *writer, int dir, struct written_file folder)
{
    int result = turn_to_folder(writer, dir);

    writer->batches[writer->current].folder = folder;
    return next_batch(writer) < 0 ? -1 : result;
}

int writer_finish(struct writer *writer)
{
    int result = 0;

    for (size_t i = 0; i < WRITER_BATCHES; i++)
        if (next_batch(writer) < 0)
            result = -1;
    return result;
}
