#include "cli/init/project.h"

#include "dotfiles/syntax.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

char *project_resolve(const char *workspace, const char *base, const char *path)
{
    AUTO_FREE char *folder = path_absolute(workspace, base), *whole = path_absolute(folder, path);
    /* What is written as outside is not looked at, so the answer says nothing of the host. */
    bool looks_inside = path_within(whole, workspace);
    AUTO_FREE char *real = looks_inside ? realpath(whole, NULL) : NULL;
    const char *inside = real ? path_within(real, workspace) : NULL;

    if (!inside && (real || !looks_inside))
        errno = EXDEV;
    return inside ? xstrdup(inside) : NULL;
}

char *read_text_file(const char *path)
{
    AUTO_FD int fd = open_if_regular(path);
    AUTO_FREE char *text = NULL;
    size_t length;

    if (fd < 0 && errno == EINVAL)
        (void)fail("it is not a regular file");
    else if (fd < 0 || read_all(fd, PROJECT_FILE_MAX, &text, &length) < 0)
        (void)(errno == EFBIG ? fail("it is larger than %s", text_size(PROJECT_FILE_MAX).text)
                              : fail("%s", strerror(errno)));
    else if (strlen(text) != length)
        (void)fail("it is not text in UTF-8; save it in that encoding");
    else
        return take(&text);
    return NULL;
}

json_t *read_json_file(const char *path)
{
    AUTO_FREE char *text = read_text_file(path);

    return text ? syntax_read(DOTFILE_JSON, text) : NULL;
}
