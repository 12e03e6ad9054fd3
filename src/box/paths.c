#include "box/paths.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <limits.h>

enum { LINKS_MAX = 40 };

static char *follow(struct mount_plan *mounts, const char *from, const char *path,
                    struct strv *links, int *budget)
{
    AUTO_STRV struct strv parts = {0};
    AUTO_FREE char *real = xstrdup(*path == '/' ? "/" : from);

    strv_split(&parts, path, "/");
    STRV_FOREACH (part, &parts) {
        AUTO_FREE char *above = take(&real), *next = path_absolute(above, part);
        char target[PATH_MAX] = "";

        if (readlink(next, target, sizeof target - 1) < 0) {
            if (errno != EINVAL)
                return NULL;
            real = take(&next);
            continue;
        }
        errno = ELOOP;
        if (--*budget < 0 || !(real = follow(mounts, above, target, links, budget)))
            return NULL;
        mount_plan_add(mounts, MOUNT_LINK, next, target);
        if (links)
            strv_add(links, next);
    }
    return take(&real);
}

char *paths_resolve(struct mount_plan *mounts, const char *path, struct strv *links)
{
    return follow(mounts, "/", path, links, &(int){LINKS_MAX});
}

bool is_reserved(const char *path)
{
    return path_within(path, "/proc") || path_within(path, "/.motte") ||
           (path_within(path, "/dev") && !path_within(path, "/dev/shm"));
}

int paths_check_links(const struct strv *links, const char *real, const char *folder)
{
    STRV_FOREACH (link, links)
        if (path_within(link, folder) && !path_within(real, folder))
            return fail("%s is a link that leads out of %s, and a box may have created it; if you "
                        "mean %s, name that path",
                        link, folder, real);
    return 0;
}

static int check_link_owners(const struct policy *policy, const struct path_context *context,
                             const struct strv *links, const char *real)
{
    if (!links->count)
        return 0;
    STRV_FOREACH (folder, &policy->exposed)
        if (paths_check_links(links, real, folder) < 0)
            return -1;
    return context->workspace_is_given ? paths_check_links(links, real, context->workspace) : 0;
}

/* Whether anybody at all may read `path`, and reach it. */
static bool is_public(const char *path, mode_t needed)
{
    AUTO_FREE char *parent = path_parent(path);
    struct stat status;

    return stat(path, &status) == 0 && (status.st_mode & needed) == needed &&
           (text_is(path, "/") || is_public(parent, S_IXOTH));
}

static int add_real(struct mount_plan *mounts, const char *real, bool writable,
                    struct strv *granted)
{
    struct stat status;

    if (stat(real, &status) < 0)
        return fail("%s", strerror(errno));
    if (is_reserved(real) || S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))
        return fail("the box has its own /proc and /dev, and devices cannot be granted");
    if (S_ISSOCK(status.st_mode) && !writable)
        return fail(
            "it is a socket, and connecting to it is more than read access; grant it with `write`");

    struct mount *mount = mount_plan_add(mounts, MOUNT_GRANT, real, NULL);
    mount->is_explicit = true;
    mount->writable = writable;
    mount->socket = S_ISSOCK(status.st_mode);
    /* Root may name a private folder, but naming /etc must not bring /etc/shadow with it. */
    mount->is_idmapped =
        writable ||
        (geteuid() == 0 && !is_public(real, S_ISDIR(status.st_mode) ? S_IROTH | S_IXOTH : S_IROTH));
    strv_add_once(granted, real);
    return 0;
}

/* The box has its own root, so this grants each folder in /, except those in `own`. */
static int add_everything(struct mount_plan *mounts, bool writable, struct strv *granted)
{
    static const char *const own[] = {"dev", "proc", "run", "sys", "tmp", ".motte"};
    AUTO_STRV struct strv names = {0};
    AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);

    if (list_dir(root, "", &names) < 0)
        return fail("%s", strerror(errno));
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *path = path_join("/", name), *real = paths_resolve(mounts, path, NULL);
        bool wanted = real && text_is(real, path);

        for (size_t i = 0; i < COUNT(own); i++)
            wanted = wanted && !text_is(name, own[i]);
        if (!wanted)
            continue;
        if (add_real(mounts, path, writable, granted) < 0)
            return -1;
        mounts->items[mounts->count - 1].is_idmapped = writable; /* none of them was named */
    }
    return 0;
}

static int add_path(struct mount_plan *mounts, const struct policy *policy,
                    const struct path_context *context, const char *path, bool writable,
                    struct strv *granted)
{
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *real = paths_resolve(mounts, path, &links);

    if (!real)
        return fail("%s", strerror(errno));
    if (check_link_owners(policy, context, &links, real) < 0)
        return -1;
    if (path_within(real, context->state))
        return fail("it is part of motte's state folder, which no box may see");
    if (text_is(real, "/proc") && !writable && context->lacks_proc) {
        mount_plan_add(mounts, MOUNT_GRANT, real, NULL)->is_explicit = true;
        return 0;
    }
    if (text_is(real, "/"))
        return add_everything(mounts, writable, granted);
    if (policy->inputs == INPUTS_NONE || !text_is(real, context->workspace))
        return add_real(mounts, real, writable, granted);
    if (writable && policy->inputs != INPUTS_DIRECT)
        return fail(
            "it is the workspace; to let the box change that directly, use --inputs direct");
    return 0;
}

int paths_add(struct mount_plan *mounts, const struct policy *policy,
              const struct path_context *context, struct strv *granted)
{
    if (policy->read.count + policy->write.count > PATHS_MAX)
        return fail("the policy grants more than %d paths; grant the folders that contain them",
                    PATHS_MAX);
    STRV_FOREACH (path, &policy->read)
        if (add_path(mounts, policy, context, path, false, granted) < 0)
            return fail_context("cannot let the box read %s", path);
    STRV_FOREACH (path, &policy->write)
        if (add_path(mounts, policy, context, path, true, granted) < 0)
            return fail_context("cannot let the box write %s", path);
    return 0;
}

/* A mount needs a mount point, and motte makes none among the host's files. */
static bool lacks_mount_point(const struct mount_plan *mounts, const char *path)
{
    struct stat status;

    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return false;
    for (size_t i = 0; i < mounts->count; i++)
        if (mounts->items[i].kind != MOUNT_SCRATCH && mounts->items[i].kind != MOUNT_FOLDER &&
            !(mounts->items[i].kind == MOUNT_OWN && mounts->items[i].writable) &&
            path_within(path, mounts->items[i].path))
            return true;
    return false;
}

int paths_add_scratch(struct mount_plan *mounts, const struct policy *policy)
{
    STRV_FOREACH (named, &policy->writable) {
        AUTO_FREE char *path = paths_resolve(mounts, named, NULL) ?: xstrdup(named);

        if (text_is(path, "/") || is_reserved(path))
            return fail("%s cannot be scratch space; for a root that can be written, use `rootfs: "
                        "scratch`",
                        named);
        if (lacks_mount_point(mounts, path))
            return fail("cannot put scratch space at %s: the folder must already exist on the "
                        "host; create it first",
                        named);
        mount_plan_add(mounts, MOUNT_SCRATCH, path, NULL)->is_explicit = true;
    }
    return 0;
}
