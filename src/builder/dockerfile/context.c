#include "builder/dockerfile/context.h"

#include "box/paths.h"
#include "builder/dockerfile/parse.h"
#include "image/sources.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <linux/openat2.h>

/* A repository chose its links, so none of them may lead the build to other files of the user's. */
static char *resolve(const struct builder *builder, const char *context, const char *path)
{
    SCOPED(mount_plan_free) struct mount_plan unused = {0};
    AUTO_STRV struct strv links = {0}, untrusted = {0};
    AUTO_FREE char *real = paths_resolve(&unused, path, &links);

    if (!real) {
        (void)fail_errno("cannot read %s", path);
        return NULL;
    }
    strv_add(&untrusted, builder->workspace);
    if (context)
        strv_add(&untrusted, context);
    STRV_FOREACH (folder, &builder->policy->exposed)
        strv_add(&untrusted, folder);
    STRV_FOREACH (folder, &untrusted)
        if (paths_check_links(&links, real, folder) < 0)
            return NULL;
    return take(&real);
}

/* Returns 1, or 0 with an error if there is no such file. */
static int read_text(const struct builder *builder, const char *context, const char *path,
                     char **text, size_t *length)
{
    AUTO_FREE char *real = resolve(builder, context, path);
    struct stat status;

    if (!real)
        return errno == ENOENT && lstat(path, &status) < 0 ? 0 : -1;

    AUTO_FD int fd = open_resolved(AT_FDCWD, real, O_RDONLY | O_NONBLOCK, 0, RESOLVE_NO_SYMLINKS);
    if (fd >= 0 && fstat(fd, &status) == 0 && !S_ISREG(status.st_mode))
        return fail("%s is not a file", path);
    if (fd < 0 || read_all(fd, DOCKERFILE_BYTES_MAX, text, length) < 0)
        return errno == EFBIG
                   ? fail("%s is larger than %s", path, text_size(DOCKERFILE_BYTES_MAX).text)
                   : fail_errno("cannot read %s", path);
    return 1;
}

static char *find_dockerfile(const char *folder)
{
    static const char *const names[] = {"Dockerfile", "Containerfile", "dockerfile"};

    for (size_t i = 0; i < COUNT(names); i++) {
        AUTO_FREE char *path = path_join(folder, names[i]);

        if (access(path, F_OK) == 0)
            return take(&path);
    }
    return path_join(folder, *names);
}

/* The first of these files that exists counts. */
static int read_ignored(const struct builder *builder, const char *dockerfile,
                        struct build_context *context)
{
    AUTO_STRV struct strv paths = {0};

    strv_take(&paths, xformat("%s.dockerignore", dockerfile));
    strv_take(&paths, path_join(context->folder, ".containerignore"));
    strv_take(&paths, path_join(context->folder, ".dockerignore"));
    STRV_FOREACH (path, &paths) {
        AUTO_FREE char *text = NULL;
        size_t length;
        int found = read_text(builder, context->folder, path, &text, &length);

        if (found > 0 && strlen(text) != length)
            return fail("%s has NUL bytes; save it as UTF-8", path);
        if (found > 0 && ignore_parse(text, &context->ignored) < 0)
            return fail_context("%s", path);
        if (found)
            return found;
    }
    return 0;
}

int build_context_open(const struct builder *builder, const char *dockerfile, const char *folder,
                       struct build_context *context)
{
    AUTO_FREE char *beside = folder ? NULL : path_parent(dockerfile);
    struct stat status;

    if (!(context->folder = resolve(builder, NULL, folder ?: beside)))
        return -1;
    if (stat(context->folder, &status) < 0 || !S_ISDIR(status.st_mode))
        return fail("%s is not a folder; name the one that COPY takes its files from",
                    context->folder);

    AUTO_FREE char *path = dockerfile ? xstrdup(dockerfile) : find_dockerfile(context->folder);
    AUTO_FREE char *clean = path_absolute("/", path);
    context->dockerfile = xstrdup(path_within(clean, builder->workspace) ?: clean);
    if (read_text(builder, context->folder, path, &context->text, &context->length) <= 0)
        return -1;
    return read_ignored(builder, path, context) < 0 ? -1 : 0;
}

void build_context_free(struct build_context *context)
{
    free(context->dockerfile);
    free(context->text);
    free(context->folder);
    strv_free(&context->ignored);
}
