#include "workspace/content.h"

#include "base/error.h"
#include "base/fs.h"

#include <string.h>

static const char draft[] = "draft";

/* The state folder keeps others out. These modes let in a box's user that holds the descriptor. */
enum { STORE_MODE = 0755, FILE_MODE = 0444 };

int content_open(const struct run *run, struct content *content)
{
    content->fd = make_beneath(run->fd, CONTENT_DIR, STORE_MODE);
    if (content->fd < 0 || fchmod(content->fd, STORE_MODE) < 0 ||
        !(content->path = realpath(fd_path(content->fd).text, NULL)))
        return fail_errno("cannot open the changes of run %s", run->id);
    return 0;
}

void content_close(struct content *content)
{
    fd_close(&content->fd);
    free(take(&content->path));
}

static int begin_draft(const struct content *content)
{
    if (remove_tree(content->fd, draft) < 0)
        return -1;
    return open_beneath(content->fd, draft, O_RDWR | O_CREAT | O_EXCL, FILE_MODE);
}

static int finish_draft(const struct content *content, int fd, const struct hash *hash)
{
    return fchmod(fd, FILE_MODE) < 0 ? -1 : renameat(content->fd, draft, content->fd, hash->hex);
}

int content_keep_file(const struct content *content, int dir, const char *name, int fd,
                      struct node *node)
{
    if (content->is_glimpse && node->size > CONTENT_SHOWN_MAX)
        return 0;
    if (!content->is_glimpse && (node->mode & S_IRUSR) &&
        (linkat(dir, name, content->fd, node->hash.hex, 0) == 0 || errno == EEXIST))
        return 0;

    AUTO_FD int copy = begin_draft(content);
    if (copy < 0 || content_copy(fd, copy, node) < 0)
        return -1;
    return finish_draft(content, copy, &node->hash);
}

int content_keep_text(const struct content *content, const char *text)
{
    struct hash hash = hash_bytes(text, strlen(text));
    AUTO_FD int fd = begin_draft(content);

    if (fd < 0 || write_all(fd, text, strlen(text)) < 0)
        return -1;
    return finish_draft(content, fd, &hash);
}

char *content_text(const struct content *content, const struct node *node, size_t limit)
{
    char *text = NULL;

    if (node->kind == KIND_FILE && node->size <= limit && *node->hash.hex)
        read_regular(content->fd, node->hash.hex, limit, &text);
    return text;
}
