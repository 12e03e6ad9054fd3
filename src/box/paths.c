#include "box/paths.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <limits.h>

enum { LINKS_MAX = 40 };

static char *follow(struct mount_plan *mount_plan, const char *from, const char *path,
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
        if (--*budget < 0 || !(real = follow(mount_plan, above, target, links, budget)))
            return NULL;
        mount_plan_add(mount_plan, NODE_LINK, next, target);
        if (links)
            strv_add(links, next);
    }
    return take(&real);
}

char *grants_follow(struct mount_plan *mount_plan, const char *path, struct strv *links)
{
    return follow(mount_plan, "/", path, links, &(int){LINKS_MAX});
}

bool is_reserved(const char *path)
{
    return path_within(path, "/proc") || path_within(path, "/.motte") ||
           (path_within(path, "/dev") && !path_within(path, "/dev/shm"));
}

/* Whoever wrote a folder chose its links: a stranger's repository, or a box that ran before. */
static int check_links(const struct strv *links, const char *real, const char *folder)
{
    STRV_FOREACH (link, links)
        if (path_within(link, folder) && !path_within(real, folder))
            return fail("%s is a link that leads out of %s, where a box may have put it; if you "
                        "mean to grant %s, name that path",
                        link, folder, real);
    return 0;
}

static int check_choosers(const struct policy *policy, const struct grant_bounds *bounds,
                          const struct strv *links, const char *real)
{
    if (!links->count)
        return 0;
    STRV_FOREACH (folder, &policy->exposed)
        if (check_links(links, real, folder) < 0)
            return -1;
    return bounds->workspace_is_given ? check_links(links, real, bounds->workspace) : 0;
}

/* Whether anybody at all may read `path`, and reach it. */
static bool is_public(const char *path, mode_t needed)
{
    AUTO_FREE char *parent = path_parent(path);
    struct stat status;

    return stat(path, &status) == 0 && (status.st_mode & needed) == needed &&
           (text_is(path, "/") || is_public(parent, S_IXOTH));
}

static int add_real(struct mount_plan *mount_plan, const char *real, bool writable,
                    struct strv *granted)
{
    struct stat status;

    if (stat(real, &status) < 0)
        return fail("%s", strerror(errno));
    if (is_reserved(real) || S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))
        return fail("the box has a /proc and a /dev of its own, and takes no device");
    if (S_ISSOCK(status.st_mode) && !writable)
        return fail("it is a socket, and talking to it is more than reading; use `write` for it");

    struct mount *node = mount_plan_add(mount_plan, NODE_GRANT, real, NULL);
    node->asked = true;
    node->writable = writable;
    node->socket = S_ISSOCK(status.st_mode);
    /* Root may name a private folder, but naming /etc must not bring /etc/shadow with it. */
    node->lent =
        writable ||
        (geteuid() == 0 && !is_public(real, S_ISDIR(status.st_mode) ? S_IROTH | S_IXOTH : S_IROTH));
    strv_add_once(granted, real);
    return 0;
}

/* The box's root is its own, so a grant of / is one of each folder in it that is not. */
static int add_everything(struct mount_plan *mount_plan, bool writable, struct strv *granted)
{
    static const char *const own[] = {"dev", "proc", "run", "sys", "tmp", ".motte"};
    AUTO_STRV struct strv names = {0};
    AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);

    if (list_dir(root, "", &names) < 0)
        return fail("%s", strerror(errno));
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *path = path_join("/", name), *real = grants_follow(mount_plan, path, NULL);
        bool wanted = real && text_is(real, path);

        for (size_t i = 0; i < COUNT(own); i++)
            wanted = wanted && !text_is(name, own[i]);
        if (!wanted)
            continue;
        if (add_real(mount_plan, path, writable, granted) < 0)
            return -1;
        mount_plan->nodes[mount_plan->count - 1].lent = writable; /* none of them was named */
    }
    return 0;
}

static int add_grant(struct mount_plan *mount_plan, const struct policy *policy,
                     const struct grant_bounds *bounds, const char *path, bool writable,
                     struct strv *granted)
{
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *real = grants_follow(mount_plan, path, &links);

    if (!real)
        return fail("%s", strerror(errno));
    if (check_choosers(policy, bounds, &links, real) < 0)
        return -1;
    if (path_within(real, bounds->state))
        return fail("it is part of motte's state folder, which no box may see");
    if (text_is(real, "/proc") && !writable && bounds->lacks_proc) {
        mount_plan_add(mount_plan, NODE_GRANT, real, NULL)->asked = true;
        return 0;
    }
    if (text_is(real, "/"))
        return add_everything(mount_plan, writable, granted);
    if (policy->inputs == INPUTS_NONE || !text_is(real, bounds->workspace))
        return add_real(mount_plan, real, writable, granted);
    if (writable && policy->inputs != INPUTS_LIVE)
        return fail("it is the workspace; to let the box change that directly, use --inputs live");
    return 0;
}

int grants_add(struct mount_plan *mount_plan, const struct policy *policy,
               const struct grant_bounds *bounds, struct strv *granted)
{
    if (policy->read.count + policy->write.count > GRANTS_MAX)
        return fail("the policy grants more than %d paths; grant the folders that hold them",
                    GRANTS_MAX);
    STRV_FOREACH (path, &policy->read)
        if (add_grant(mount_plan, policy, bounds, path, false, granted) < 0)
            return fail_context("cannot let the box read %s", path);
    STRV_FOREACH (path, &policy->write)
        if (add_grant(mount_plan, policy, bounds, path, true, granted) < 0)
            return fail_context("cannot let the box write %s", path);
    return 0;
}

/* A mount needs a folder to stand on, and motte makes none among the host's files. */
static bool lacks_place(const struct mount_plan *mount_plan, const char *path)
{
    struct stat status;

    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return false;
    for (size_t i = 0; i < mount_plan->count; i++)
        if (mount_plan->nodes[i].kind != NODE_SCRATCH && mount_plan->nodes[i].kind != NODE_FOLDER &&
            !(mount_plan->nodes[i].kind == NODE_OWN && mount_plan->nodes[i].writable) &&
            path_within(path, mount_plan->nodes[i].path))
            return true;
    return false;
}

int grants_add_scratch(struct mount_plan *mount_plan, const struct policy *policy)
{
    STRV_FOREACH (named, &policy->writable) {
        AUTO_FREE char *path = grants_follow(mount_plan, named, NULL) ?: xstrdup(named);

        if (text_is(path, "/") || is_reserved(path))
            return fail("%s cannot be scratch space; for a root that can be written, use `rootfs: "
                        "scratch`",
                        named);
        if (lacks_place(mount_plan, path))
            return fail("cannot put scratch space at %s: among the host's files that must be an "
                        "existing folder; make it first",
                        named);
        mount_plan_add(mount_plan, NODE_SCRATCH, path, NULL)->asked = true;
    }
    return 0;
}
