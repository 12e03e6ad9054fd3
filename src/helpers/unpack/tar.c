/*
 * One reader decompresses and a second parses the tar, so that the bytes are hashed on both sides
 * of the decompressor. The digests therefore cover exactly the bytes that were unpacked.
 */
#include "helpers/unpack/tar.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

enum { BLOCK = 1 << 16, TAR_BLOCK = 512 };

struct tar_stream {
    int file;
    struct archive *decompressor, *tar;
    struct sha256_ctx stored, plain;
    uint64_t plain_bytes;
    bool may_pad; /* a layer may be empty or end with its last byte, since it has a digest */
    bool is_empty;
    bool has_failed; /* beneath the tar reader, with a better message than it would give */
    uint8_t stored_block[BLOCK], plain_block[BLOCK];
};

static const char *error_of(struct archive *archive)
{
    return archive_error_string(archive) ?: "it is damaged";
}

static la_ssize_t read_stored(struct archive *archive, void *context, const void **block)
{
    struct tar_stream *stream = context;
    ssize_t got = read(stream->file, stream->stored_block, BLOCK);

    if (got < 0)
        archive_set_error(archive, errno, "cannot read it");
    else
        sha256_update(&stream->stored, (size_t)got, stream->stored_block);
    *block = stream->stored_block;
    return got;
}

static la_ssize_t read_plain(struct archive *archive __attribute__((unused)), void *context,
                             const void **block)
{
    struct tar_stream *stream = context;
    la_ssize_t got =
        stream->is_empty ? 0 : archive_read_data(stream->decompressor, stream->plain_block, BLOCK);

    stream->has_failed = true;
    if (got < 0)
        return fail("%s", error_of(stream->decompressor));
    if (count_bytes(&stream->plain_bytes, (uint64_t)got) < 0)
        return -1;
    stream->has_failed = false;
    sha256_update(&stream->plain, (size_t)got, stream->plain_block);
    *block = stream->plain_block;
    if (got == 0 && stream->may_pad) {
        got = stream->plain_bytes ? (la_ssize_t)(-stream->plain_bytes % TAR_BLOCK) : 2 * TAR_BLOCK;
        memset(stream->plain_block, 0, (size_t)got);
        stream->may_pad = false;
    }
    return got;
}

static int fail_stream(const struct tar_stream *stream)
{
    return stream->has_failed
               ? -1
               : fail("it is an incomplete tar: %s" SAVE_AGAIN, error_of(stream->tar));
}

static void support_compression(struct archive *archive)
{
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
}

bool is_tar(int file)
{
    struct archive *archive = allocated(archive_read_new());
    struct archive_entry *first;

    support_compression(archive);
    archive_read_support_format_tar(archive);

    int result =
        archive_read_open_fd(archive, file, BLOCK) ?: archive_read_next_header(archive, &first);
    archive_read_free(archive);
    lseek(file, 0, SEEK_SET);
    return result == ARCHIVE_OK || result == ARCHIVE_WARN;
}

static int open_readers(struct tar_stream *stream)
{
    struct archive *decompressor = stream->decompressor;
    struct archive_entry *whole;

    support_compression(decompressor);
    archive_read_support_format_raw(decompressor);
    archive_read_support_format_tar(stream->tar);
    if (stream->may_pad)
        archive_read_support_format_empty(decompressor);

    int result = archive_read_open(decompressor, stream, NULL, read_stored, NULL)
                     ?: archive_read_next_header(decompressor, &whole);
    stream->is_empty = result == ARCHIVE_EOF;
    if (result != ARCHIVE_OK && !stream->is_empty)
        return fail("it is not a tar: %s", error_of(decompressor));
    return archive_read_open(stream->tar, stream, NULL, read_plain, NULL) != ARCHIVE_OK
               ? fail_stream(stream)
               : 0;
}

static int copy_content(struct tar_stream *stream, const struct tree_entry *entry, int file)
{
    const void *block;
    size_t size;
    la_int64_t offset;
    int result;

    while ((result = archive_read_data_block(stream->tar, &block, &size, &offset)) == ARCHIVE_OK) {
        if (offset < 0 || (uint64_t)offset + size > entry->size)
            return fail("%.200s: it has content beyond its size", entry->name);
        if (lseek(file, offset, SEEK_SET) < 0 || write_all(file, block, size) < 0)
            return fail_errno("cannot write %.200s", entry->name);
    }
    return result == ARCHIVE_EOF ? 0 : fail_stream(stream);
}

static int unpack_entry(struct tar_stream *stream, struct archive_entry *header, struct tree *tree)
{
    const struct tree_entry entry = {
        .name = archive_entry_pathname(header),
        .mode = archive_entry_mode(header),
        .target = archive_entry_symlink(header),
        .hard_link = archive_entry_hardlink(header),
        .size = (uint64_t)archive_entry_size(header),
        .modified = {archive_entry_mtime(header), archive_entry_mtime_nsec(header)},
    };
    AUTO_FD int file = -1;

    if (!entry.name)
        return fail("it has an entry with no name");
    if (tree_add(tree, &entry, &file) < 0)
        return -1;
    if (file < 0)
        return 0;
    return copy_content(stream, &entry, file) < 0 ? -1 : tree_close(&entry, &file);
}

static int unpack_entries(struct tar_stream *stream, struct tree *tree)
{
    struct archive_entry *header;
    const void *block;
    la_ssize_t got;
    int result;

    /* It warns of each name that is not ASCII, and leaves its bytes as they are. */
    while ((result = archive_read_next_header(stream->tar, &header)) == ARCHIVE_OK ||
           result == ARCHIVE_WARN)
        if (unpack_entry(stream, header, tree) < 0)
            return -1;
    if (result != ARCHIVE_EOF)
        return fail_stream(stream);
    while ((got = read_plain(stream->tar, stream, &block)) > 0)
        continue;
    return (int)got;
}

int tar_unpack(int file, struct tree *tree, struct tar_digests *digests)
{
    AUTO_FREE struct tar_stream *stream = xalloc(sizeof *stream);
    const void *block;

    stream->file = file;
    stream->may_pad = tree_is_layer(tree);
    stream->decompressor = allocated(archive_read_new());
    stream->tar = allocated(archive_read_new());
    sha256_init(&stream->stored);
    sha256_init(&stream->plain);

    int result = open_readers(stream) < 0 ? -1 : unpack_entries(stream, tree);
    while (read_stored(stream->decompressor, stream, &block) > 0)
        continue;
    *digests = (struct tar_digests){hash_finish(&stream->stored), hash_finish(&stream->plain)};
    archive_read_free(stream->tar);
    archive_read_free(stream->decompressor);
    return result;
}
