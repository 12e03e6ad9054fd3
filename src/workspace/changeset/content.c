#include "workspace/changeset/content.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "state/space.h"
#include "workspace/git/listing.h"
#include "workspace/mirror/lower.h"

#include <string.h>

static const char temporary_name[] = "draft";

/* The state folder keeps others out. These modes let in a box's user that holds the descriptor. */
enum { STORE_MODE = 0755, FILE_MODE = 0444 };

enum { VALUE_MODE = 0644, VALUE_MAX = 1 << 16, LISTING_MAX = 1 << 30 };

/* An optional copy leaves this multiple of the floor (state/space.h) free. */
enum { FLOORS_LEFT_FREE = 2 };

int content_open(int dir, struct content *content)
{
    struct stat status;

    content->fd = make_beneath(dir, "content", STORE_MODE);
    if (content->fd < 0 || fstat(content->fd, &status) < 0 ||
        ((status.st_mode & ACCESSPERMS) != STORE_MODE && fchmod(content->fd, STORE_MODE) < 0))
        return -1;
    content->path = realpath(fd_path(content->fd).text, NULL);
    return content->path ? 0 : -1;
}

void content_close(struct content *content)
{
    fd_close(&content->fd);
    free(take(&content->path));
}

static int open_temporary(const struct content *content)
{
    if (remove_tree(content->fd, temporary_name) < 0)
        return -1;
    return open_beneath(content->fd, temporary_name, O_RDWR | O_CREAT | O_EXCL, FILE_MODE);
}

static int commit_temporary(const struct content *content, int fd, const struct hash *hash)
{
    return fchmod(fd, FILE_MODE) < 0
               ? -1
               : renameat(content->fd, temporary_name, content->fd, hash->hex);
}

int content_keep_copy(const struct content *content, int fd, struct node *node)
{
    AUTO_FD int copy = open_temporary(content);

    if (copy < 0 || content_copy(fd, copy, node) < 0)
        return -1;
    return commit_temporary(content, copy, &node->hash);
}

int content_keep_file(const struct content *content, int dir, const char *name, int fd,
                      struct node *node)
{
    if (!content->copies && (node->mode & S_IRUSR) &&
        (linkat(dir, name, content->fd, node->hash.hex, 0) == 0 || errno == EEXIST))
        return 0;
    return content_has(content, node) ? 0 : content_keep_copy(content, fd, node);
}

bool content_has_room(const struct content *content, uint64_t bytes)
{
    struct disk disk = space_measure(content->fd);

    return !disk.floor.bytes || (disk.free.bytes >= bytes + FLOORS_LEFT_FREE * disk.floor.bytes &&
                                 disk.free.inodes >= FLOORS_LEFT_FREE * disk.floor.inodes);
}

/* When space is short it links after all, since a run must be finalized on a full disk too. */
int content_keep_mirrored(const struct content *content, int dir, const char *name, int fd,
                          struct node *node)
{
    struct content linking = *content;

    if (content_has(content, node))
        return 0;
    if (!is_object_name(name) && content_has_room(content, node->size))
        return content_keep_copy(content, fd, node);
    linking.copies &= !content->is_running; /* a mirror does not change while it is in use */
    return content_keep_file(&linking, dir, name, fd, node);
}

int content_keep_bytes(const struct content *content, const char *bytes, size_t length,
                       struct node *node)
{
    node->size = length;
    node->hash = hash_bytes(bytes, length);
    if (content_has(content, node))
        return 0;

    AUTO_FD int fd = open_temporary(content);
    return fd < 0 || write_all(fd, bytes, length) < 0 ? -1
                                                      : commit_temporary(content, fd, &node->hash);
}

bool content_has(const struct content *content, const struct node *node)
{
    const char *name = node->hash.hex;

    return *name &&
           (faccessat(content->fd, name, F_OK, 0) == 0 ||
            (content->shared && linkat(content->shared->fd, name, content->fd, name, 0) == 0));
}

static void link_from_shared(const struct content *content, const struct node *node)
{
    if (content->shared)
        content_has(content, node);
}

int content_open_file(const struct content *content, const struct node *node)
{
    link_from_shared(content, node);
    return open_beneath(content->fd, node->hash.hex, O_RDONLY | O_NONBLOCK, 0);
}

char *content_path(const struct content *content, const struct node *node)
{
    link_from_shared(content, node);
    return node_has_content(node) ? path_join(content->path, node->hash.hex) : xstrdup("/dev/null");
}

int content_read(const struct content *content, const struct node *node, size_t limit, char **bytes,
                 size_t *length)
{
    size_t size = node_has_content(node) ? node->size : 0;

    errno = EFBIG;
    if (size > limit)
        return -1;

    AUTO_FREE char *buffer = xalloc(size + 1);
    AUTO_FD int fd = size ? content_open_file(content, node) : -1;
    errno = fd < 0 ? errno : EBADMSG;
    if (size && (fd < 0 || read(fd, buffer, size) != (ssize_t)size))
        return -1;
    *bytes = take(&buffer);
    if (length)
        *length = size;
    return 0;
}

static struct node node_of_value(const char *value)
{
    AUTO_FREE char *line = xformat("%s\n", value ?: "");

    return value ? node_of_text(KIND_FILE, VALUE_MODE, line) : (struct node){0};
}

int content_keep_value(const struct content *content, const char *value, struct node *node)
{
    AUTO_FREE char *line = xformat("%s\n", value ?: "");

    *node = node_of_value(value);
    return value ? content_keep_bytes(content, line, strlen(line), node) : 0;
}

char *content_value(const struct content *content, const struct node *node)
{
    char *value = NULL;

    if (node->kind == KIND_FILE && content_read(content, node, VALUE_MAX, &value, NULL) == 0)
        value[strcspn(value, "\r\n")] = '\0';
    return value;
}

static int keep_list(const struct content *content, const char *bytes, size_t length,
                     struct node *node)
{
    *node = (struct node){length ? KIND_FILE : KIND_NONE, length ? VALUE_MODE : 0};
    if (length && content_keep_bytes(content, bytes, length, node) < 0)
        return fail_errno("cannot write in %s", content->path);
    return 0;
}

int content_keep_listing(const struct content *content, struct git_listing *listing,
                         struct node *node)
{
    size_t length;
    AUTO_FREE char *bytes = listing_format(listing, &length);

    return keep_list(content, bytes, length, node);
}

int content_listing(const struct content *content, const struct node *node,
                    struct git_listing **listing)
{
    AUTO_FREE char *bytes = NULL;
    size_t length;

    if (content_read(content, node, LISTING_MAX, &bytes, &length) < 0)
        return fail_errno("cannot read motte's copy of an index");
    *listing = listing_parse(bytes, length);
    return 0;
}

int content_keep_lines(const struct content *content, const struct strv *lines, struct node *node)
{
    AUTO_FREE char *text = strv_join(lines, "\n");

    return keep_list(content, text, strlen(text), node);
}

int content_lines(const struct content *content, const struct node *node, struct strv *lines)
{
    AUTO_FREE char *text = NULL;

    if (content_read(content, node, LISTING_MAX, &text, NULL) < 0)
        return fail_errno("cannot read motte's copy of a stash");
    strv_split(lines, text, "\n");
    return 0;
}
