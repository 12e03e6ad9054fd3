#include "box/execute.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/program.h"

#include <sys/mount.h>

int execute_plan(struct mount_plan *mounts)
{
    AUTO_FREE char *loader = system_loader();

    if (!loader || !(mounts->libraries = system_libraries()))
        return fail("`execute` needs the system's dynamic loader, which cannot be found");
    strv_add_once(&mounts->programs, loader);
    return 0;
}

/* Mounts what is at `path` on itself, without noexec. */
static int allow_execution(int root, const char *path, const struct landlock *rules)
{
    struct mount_attr wanted = {.attr_clr = MOUNT_ATTR_NOEXEC};
    AUTO_FD int place = open_beneath(root, path + 1, O_PATH, 0);
    AUTO_FD int copy =
        place < 0 ? -1
                  : open_tree(place, "",
                              OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH);

    if (copy < 0 || mount_setattr(copy, "", AT_EMPTY_PATH, &wanted, sizeof wanted) < 0 ||
        move_mount(copy, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0 ||
        (rules && landlock_allow(rules, copy, LANDLOCK_EXECUTE) < 0))
        return fail_errno("cannot let the box execute %s", path);
    return 0;
}

int execute_restrict(const struct mount_plan *mounts, int root, const struct landlock *rules)
{
    struct mount_attr wanted = {.attr_set = MOUNT_ATTR_NOEXEC};

    if (mount_setattr(root, "", AT_EMPTY_PATH | AT_RECURSIVE, &wanted, sizeof wanted) < 0)
        return fail_errno("cannot stop the box from executing its files");
    if (allow_execution(root, mounts->libraries, NULL) < 0)
        return -1;
    STRV_FOREACH (program, &mounts->programs)
        if (allow_execution(root, program, rules) < 0)
            return -1;
    return 0;
}
