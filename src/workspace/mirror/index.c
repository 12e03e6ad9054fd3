#include "workspace/mirror/index.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"

#include <string.h>

enum { INDEX_FORMAT = 1 };

static const char temporary_name[] = "index.new";

static FILE *open_stream(int dir, const char *name, int flags, const char *mode)
{
    AUTO_FD int fd = open_beneath(dir, name, flags, 0600);
    FILE *file = fd < 0 ? NULL : fdopen(fd, mode);

    if (file)
        take_fd(&fd);
    return file;
}

static int damaged(void)
{
    errno = EBADMSG;
    return fail("a listing of the workspace is damaged");
}

static int read_item(struct index_reader *reader)
{
    struct index_item *item = &reader->item;

    if (!index_has_item(reader))
        return 0;
    if (fread_unlocked(item, sizeof *item, 1, reader->file) != 1 ||
        item->path_length > TREE_PATH_MAX || item->node.kind > KIND_LINK ||
        item->node.hash.hex[sizeof item->node.hash.hex - 1] ||
        fread_unlocked(reader->path, item->path_length, 1, reader->file) != 1)
        return damaged();
    reader->path[item->path_length] = '\0';
    return 0;
}

int index_rewind(struct index_reader *reader)
{
    struct index_header *header = &reader->header;

    rewind(reader->file);
    reader->position = 0;
    if (fread(header, sizeof *header, 1, reader->file) != 1 || header->version != INDEX_FORMAT)
        return damaged();
    header->hash.hex[sizeof header->hash.hex - 1] = '\0';
    return read_item(reader);
}

int index_open(int dir, const char *name, struct index_reader *reader)
{
    reader->file = open_stream(dir, name, O_RDONLY, "r");
    if (!reader->file)
        return fail_errno("cannot read a listing of the workspace");
    return index_rewind(reader);
}

int index_next(struct index_reader *reader)
{
    reader->position++;
    return read_item(reader);
}

void index_reader_close(struct index_reader *reader)
{
    if (reader->file)
        fclose(take(&reader->file));
    reader->position = reader->header.count = 0;
}

int index_create(int dir, struct index_writer *writer)
{
    writer->file = open_stream(dir, temporary_name, O_WRONLY | O_CREAT | O_TRUNC, "w");
    if (!writer->file || fseek(writer->file, sizeof(struct index_header), SEEK_SET) < 0)
        return fail_errno("cannot write a listing of the workspace");
    sha256_init(&writer->digest);
    return 0;
}

void index_add(struct index_writer *writer, const char *path, struct index_item item)
{
    item.path_length = (uint16_t)strlen(path);
    fwrite(&item, sizeof item, 1, writer->file);
    fwrite(path, item.path_length, 1, writer->file);
    index_digest_add(&writer->digest, path, &item.node, item.node.hash.hex);
    writer->count++;
}

int index_commit(struct index_writer *writer, struct index_header *header, int dir,
                 const char *name)
{
    header->version = INDEX_FORMAT;
    header->count = writer->count;
    header->hash = hash_finish(&writer->digest);
    if (fseek(writer->file, 0, SEEK_SET) < 0 ||
        fwrite(header, sizeof *header, 1, writer->file) != 1 || ferror(writer->file) ||
        fclose(take(&writer->file)) != 0 || renameat(dir, temporary_name, dir, name) < 0)
        return fail_errno("cannot write a listing of the workspace");
    return 0;
}

void index_writer_close(struct index_writer *writer)
{
    if (writer->file)
        fclose(take(&writer->file));
}

static void digest_word(struct sha256_ctx *digest, const char *word, uint8_t end)
{
    sha256_update(digest, strlen(word), (const uint8_t *)word);
    sha256_update(digest, 1, &end);
}

void index_digest_add(struct sha256_ctx *digest, const char *path, const struct node *node,
                      const char *content)
{
    char mode[] = {(char)('0' + (node->mode >> 6 & 7)), (char)('0' + (node->mode >> 3 & 7)),
                   (char)('0' + (node->mode & 7)), '\0'};

    digest_word(digest, kind_name(node->kind), ' ');
    digest_word(digest, mode, ' ');
    digest_word(digest, *content ? content : "-", ' ');
    digest_word(digest, path, '\0');
}
