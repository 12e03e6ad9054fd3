#include "boundary/container/nesting.h"

#include "boundary/container/overlay.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/base/walk.h"

#define NAMESPACES_MAX "1024" /* of each kind that takes much of the kernel's memory */
#define DESCENDANTS "cgroup.max.descendants"

enum { CGROUP_TABLE_MAX = 1 << 16, CGROUP_DEPTH_MAX = 32 };

/*
 * The kernel keeps a mount point from being renamed or replaced only by a process whose own
 * namespace has that mount. Beneath a folder that the box writes directly, a mount would therefore
 * no longer protect the host's file.
 */
static int check_beneath(const struct mount_plan *mounts, const struct mount *grant)
{
    for (const struct mount *inner = grant + 1;
         inner < mounts->items + mounts->count && path_within(inner->path, grant->path); inner++)
        if (inner->kind != MOUNT_PIN && (inner->kind != MOUNT_GRANT || !inner->writable))
            return fail(
                "with `nested: true` the box could move or replace %s, because it writes %s "
                "directly; grant a narrower path, or leave out `nested`",
                inner->path, grant->path);
    return 0;
}

int nesting_check_mounts(const struct mount_plan *mounts, const struct identity *identity)
{
    /* Root owns what root's box writes to the host, and a nested root can give it capabilities. */
    if (identity->from_root && mount_plan_writes_host(mounts))
        return fail("a box that root starts cannot have `nested: true` and also write to the host; "
                    "run motte as an ordinary user, or leave out `write` and `inputs: direct`");
    FOREACH (mount, mounts)
        if (mount->kind == MOUNT_GRANT && mount->writable && check_beneath(mounts, mount) < 0)
            return -1;
    return 0;
}

/* Cgroups beneath the box's own would keep the watchdog from removing it. */
int nesting_prepare(const struct limit_set *limits)
{
    for (size_t i = 0; limits->cgroup.version == 2 && i < CONTROLLER_COUNT; i++) {
        const char *dir = limits->cgroup.dirs[i];
        AUTO_FREE char *path = dir ? path_join(dir, DESCENDANTS) : NULL;

        if (path && write_setting(AT_FDCWD, path, "0") < 0)
            return fail_errno("cannot set %s", path);
    }
    return 0;
}

static int stop_if_owned(void *context __attribute__((unused)), const struct walk_entry *entry)
{
    return entry->status.st_uid == geteuid() ? -1 : 0;
}

static int stop_unless_gone(void *context __attribute__((unused)),
                            const struct walk_entry *entry __attribute__((unused)))
{
    return errno == ENOENT ? 0 : -1;
}

/* With `nsdelegate`, as systemd mounts it, nobody can change the cgroup at their namespace's root.
 */
static bool is_sealed(int cgroup)
{
    AUTO_FREE char *most = NULL;

    return read_file(cgroup, DESCENDANTS, CGROUP_TABLE_MAX, &most, NULL) == 0 &&
           text_is(most, "0\n") && write_setting(cgroup, DESCENDANTS, "0") < 0 && errno == EPERM;
}

/* `controllers` are those of one line of /proc/self/cgroup. Cgroup v2 has none. */
static bool is_harmless_to_mount(const char *controllers)
{
    AUTO_STRV struct strv options = {0};

    strv_split(&options, controllers, ",");

    AUTO_FD int cgroup =
        new_mount(*controllers ? "cgroup" : "cgroup2", (const char *const *)options.items, 0);
    struct walk walk = {stop_if_owned, NULL, CGROUP_DEPTH_MAX, .error = stop_unless_gone};
    return cgroup >= 0 && (is_sealed(cgroup) || walk_at(&walk, cgroup, ".", "") == 0);
}

/*
 * In a cgroup namespace of its own, the command could mount the cgroups that it is in, and change
 * those that its user owns: its own limits, or other programs' of the host. This mounts each of
 * them to find out whether there are any. In doubt there are.
 */
static bool may_mount_cgroups(void)
{
    AUTO_FREE char *table = NULL;
    AUTO_STRV struct strv lines = {0};

    if (read_file(AT_FDCWD, "/proc/self/cgroup", CGROUP_TABLE_MAX, &table, NULL) < 0)
        return false;
    strv_split(&lines, table, "\n");
    STRV_FOREACH (line, &lines) {
        const char *field = strchr(line, ':');
        AUTO_FREE char *controllers = field ? xstrndup(field + 1, strcspn(field + 1, ":")) : NULL;

        if (!controllers || !is_harmless_to_mount(controllers))
            return false;
    }
    return true;
}

int nesting_allow(void)
{
    const char *const settings[][2] = {
        {"/proc/sys/user/max_user_namespaces", NAMESPACES_MAX},
        {"/proc/sys/user/max_mnt_namespaces", NAMESPACES_MAX},
        {"/proc/sys/user/max_net_namespaces", NAMESPACES_MAX},
        {"/proc/sys/user/max_cgroup_namespaces", may_mount_cgroups() ? NAMESPACES_MAX : "0"},
    };

    for (size_t i = 0; i < COUNT(settings); i++)
        if (write_setting(AT_FDCWD, settings[i][0], settings[i][1]) < 0)
            return fail_errno("cannot set %s in the box", settings[i][0]);
    return 0;
}
