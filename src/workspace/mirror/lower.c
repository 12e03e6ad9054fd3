#include "workspace/mirror/lower.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/node.h"

#include <sys/xattr.h>

enum { OBJECT_DIGITS_MIN = 38 }; /* a loose object has two more in its folder's name */

int lower_open(const char *top, const char *base, struct lower *lower)
{
    AUTO_FD int first = open_folder(-1, top);
    int second = first >= 0 && base ? open_folder(-1, base) : -1;

    if (first < 0 || (base && second < 0))
        return -1;
    *lower = (struct lower){take_fd(&first), second};
    return 0;
}

void lower_close(struct lower *lower)
{
    fd_close(&lower->top);
    fd_close(&lower->base);
}

bool is_object_name(const char *name)
{
    return strspn(text_after(name, "pack-") ?: name, "0123456789abcdef") >= OBJECT_DIGITS_MIN;
}

bool is_marked_opaque(int fd)
{
    char value;

    return fgetxattr(fd, OPAQUE_XATTR, &value, 1) == 1 && value == 'y';
}

static bool is_in_opaque_folder(int top, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FD int fd = *parent ? open_folder(top, parent) : -1;

    return (fd >= 0 && is_marked_opaque(fd)) || (*parent && is_in_opaque_folder(top, parent));
}

int lower_layer(struct lower lower, const char *path)
{
    struct stat status;

    if (lower.base < 0)
        return lower.top;

    AUTO_FD int fd = open_beneath(lower.top, path, O_PATH | O_NOFOLLOW, 0);
    if (fd >= 0)
        return fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) ? -1 : lower.top;
    /* The caller meets any other error again, such as a file where the base has a folder. */
    return errno != ENOENT || is_in_opaque_folder(lower.top, path) ? lower.top : lower.base;
}
