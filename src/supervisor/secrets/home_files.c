#include "supervisor/secrets/home_files.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/gateway.h"
#include "workspace/home.h"

enum { DOCUMENT_MAX = 16 << 20, BLOCK_BYTES = 1 << 20, ENDING_BYTES = 20 };

int home_files_read(const struct home_files *home, const char *path, json_t **document)
{
    AUTO_FD int fd = open_beneath(home->fd, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    AUTO_FREE char *text = NULL;
    size_t length = 0;

    if (fd < 0 ? errno != ENOENT && errno != ELOOP && errno != ENOTDIR
               : read_all(fd, DOCUMENT_MAX, &text, &length) < 0)
        return fail_errno("cannot read ~/%s", path);

    json_auto_t *read = length ? json_loadb(text, length, 0, NULL) : json_object();
    if (!json_is_object(read))
        return fail("~/%s is not a JSON object", path);
    *document = json_incref(read);
    return 0;
}

/* When root starts a box, its home belongs to another user. */
static int give_to_owner(const struct home_files *home, const char *path)
{
    AUTO_FD int fd = open_beneath(home->fd, path, O_PATH, 0);
    struct stat owner;

    if (fd < 0 || fstat(home->fd, &owner) < 0 ||
        (owner.st_uid != geteuid() &&
         fchownat(fd, "", owner.st_uid, owner.st_gid, AT_EMPTY_PATH) < 0))
        return -1;
    return 0;
}

int home_files_write(const struct home_files *home, const char *path, const json_t *document)
{
    AUTO_FREE char *folder = xstrndup(path, (size_t)((strrchr(path, '/') ?: path) - path));
    AUTO_FREE char *text = allocated(json_dumps(document, JSON_INDENT(2)));
    mode_t mask = umask(S_IRWXG | S_IRWXO);
    AUTO_FD int dir = home_make_folder(home->fd, folder);
    int result = dir;

    if (dir >= 0 && !json_object_size(document))
        result = unlinkat(dir, path_name(path), 0);
    else if (dir >= 0)
        result =
            replace_file(dir, path_name(path), text, strlen(text)) ?: give_to_owner(home, path);
    umask(mask);
    return result < 0 ? fail_errno("cannot write ~/%s", path) : 0;
}

int reopen_despite_mode(int fd, int flags)
{
    int opened = open(fd_path(fd).text, flags | O_CLOEXEC);
    struct stat status;

    if (opened >= 0 || errno != EACCES || fstat(fd, &status) < 0 ||
        chmod(fd_path(fd).text, status.st_mode | S_IRUSR | S_IWUSR) < 0)
        return opened;
    opened = open(fd_path(fd).text, flags | O_CLOEXEC);
    fchmod(opened, status.st_mode);
    return opened;
}

static int visit_one(const struct home_files *home, const char *path, struct strv *pending,
                     home_visitor *visit, void *context)
{
    AUTO_FD int place = open_beneath(home->fd, path, O_PATH | O_NOFOLLOW, 0);
    AUTO_STRV struct strv names = {0};
    struct stat status;

    if (place < 0 || fstat(place, &status) < 0)
        return errno == ENOENT || errno == ELOOP ? 0 : -1;
    if (S_ISDIR(status.st_mode) && list_dir(place, "", &names) < 0)
        return -1;
    STRV_FOREACH (name, &names)
        strv_take(pending, *path ? path_join(path, name) : xstrdup(name));
    if (!S_ISREG(status.st_mode))
        return 0;

    AUTO_FD int fd = reopen_despite_mode(place, O_RDONLY);
    return fd < 0 ? -1 : visit(context, fd, path);
}

int home_files_walk(const struct home_files *home, home_visitor *visit, void *context)
{
    AUTO_STRV struct strv pending = {0};

    strv_add(&pending, "");
    while (pending.count) {
        AUTO_FREE char *path = take(&pending.items[--pending.count]);

        if (visit_one(home, path, &pending, visit, context) < 0) {
            AUTO_FREE char *shown = text_escape(path);

            return fail_errno("cannot look for tokens in ~/%.200s", shown);
        }
    }
    return 0;
}

static bool overwrite_text(char *block, size_t length, const char *text)
{
    size_t size = strlen(text);
    bool found = false;

    for (char *at = block; (at = memmem(at, length - (size_t)(at - block), text, size));
         at += size) {
        memset(at, '*', size);
        found = true;
    }
    return found;
}

/* Claude Code remembers a key by its last characters. */
static bool overwrite_in(char *block, size_t length, const struct strv *values)
{
    bool found = false;

    STRV_FOREACH (value, values)
        found |= overwrite_text(block, length, value);
    STRV_FOREACH (value, values)
        if (strlen(value) > ENDING_BYTES)
            found |= overwrite_text(block, length, value + strlen(value) - ENDING_BYTES);
    return found;
}

/* Blocks overlap by the longest value. */
int home_file_overwrite(int fd, const struct strv *values)
{
    static char block[BLOCK_BYTES + SECRET_BYTES_MAX];

    for (off_t at = 0;; at += BLOCK_BYTES) {
        ssize_t length = pread(fd, block, sizeof block, at);

        if (length <= 0)
            return (int)length;
        if (!overwrite_in(block, (size_t)length, values))
            continue;

        AUTO_FD int out = reopen_despite_mode(fd, O_WRONLY);
        if (out < 0 || pwrite(out, block, (size_t)length, at) != length)
            return -1;
    }
}
