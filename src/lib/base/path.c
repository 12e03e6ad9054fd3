#include "lib/base/path.h"

#include "lib/base/alloc.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"

char *path_join(const char *dir, const char *name)
{
    bool joined = !*dir || !*name || dir[strlen(dir) - 1] == '/';

    return xformat("%s%s%s", dir, joined ? "" : "/", name);
}

char *path_absolute(const char *base, const char *path)
{
    AUTO_FREE char *whole = path_join(*path == '/' ? "" : base, path);
    AUTO_STRV struct strv parts = {0};
    char *clean = xalloc(strlen(whole) + 2), *end = clean;

    strv_split(&parts, whole, "/");
    STRV_FOREACH (part, &parts) {
        if (text_is(part, ".."))
            end = memrchr(clean, '/', (size_t)(end - clean)) ?: clean;
        else if (!text_is(part, "."))
            end = stpcpy(stpcpy(end, "/"), part);
    }
    if (end == clean)
        *end++ = '/';
    *end = '\0';
    return clean;
}

const char *path_within(const char *path, const char *dir)
{
    const char *rest = text_after(path, dir);

    if (!rest || !*rest || !*dir || text_is(dir, "/"))
        return rest;
    return *rest == '/' ? rest + 1 : NULL;
}

bool path_within_any(const char *path, const struct strv *folders)
{
    STRV_FOREACH (folder, folders)
        if (path_within(path, folder))
            return true;
    return false;
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');

    return xstrndup(path, !slash ? 0 : slash == path ? 1 : (size_t)(slash - path));
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

static int rank(char c)
{
    return c == '\0' ? 0 : c == '/' ? 1 : (unsigned char)c + 1;
}

int path_compare(const char *left, const char *right)
{
    for (; *left && *left == *right; left++)
        right++;
    return rank(*left) - rank(*right);
}
