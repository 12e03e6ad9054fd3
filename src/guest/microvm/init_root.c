/*
 * The guest's root is a tmpfs of its own. /dev, /proc and /sys are in it before the snapshot. A
 * mounted share would block that, so the container's files are bound in after the restore.
 */
#include "guest/microvm/init.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"

#include <limits.h>
#include <sys/mount.h>
#include <sys/sendfile.h>

#define MEMORY "/memory" /* the tmpfs, where it is not the root */

enum { PLAIN = MS_NOSUID | MS_NODEV };

static const struct {
    const char *type, *path;
    unsigned long flags;
    const char *options;
} mounts[] = {
    {"tmpfs", NEW_ROOT, MS_NOSUID, "mode=0755,size=100%"},
    {"proc", NEW_ROOT "/proc", PLAIN | MS_NOEXEC, "hidepid=invisible"},
    {"sysfs", NEW_ROOT "/sys", PLAIN | MS_NOEXEC | MS_RDONLY},
    {NULL, NEW_ROOT "/dev"}, /* in the root, so that one size bounds /dev/shm with the rest */
    {"devpts", NEW_ROOT "/dev/pts", MS_NOSUID | MS_NOEXEC, "ptmxmode=0666,mode=0620,max=1024"},
};

static const char *const devices[] = {"null", "zero", "full", "random", "urandom", "tty"};

static const char *const links[][2] = {
    {"ptmx", "pts/ptmx"},          {"fd", "/proc/self/fd"},       {"stdin", "/proc/self/fd/0"},
    {"stdout", "/proc/self/fd/1"}, {"stderr", "/proc/self/fd/2"},
};

static const char *const settings[][2] = {
    {"/proc/sys/kernel/hostname", "motte"},
    {"/proc/sys/kernel/dmesg_restrict", "1"},
    {"/proc/sys/kernel/kptr_restrict", "2"},
    {"/proc/sys/user/max_user_namespaces", "0"},
};

static int fill_dev(void)
{
    AUTO_FD int all = open("/dev", O_PATH | O_CLOEXEC);
    AUTO_FD int few = open(NEW_ROOT "/dev", O_PATH | O_CLOEXEC);
    struct stat status;

    for (size_t i = 0; i < COUNT(devices); i++)
        if (fstatat(all, devices[i], &status, 0) < 0 ||
            mknodat(few, devices[i], S_IFCHR | 0666, status.st_rdev) < 0)
            return -1;
    for (size_t i = 0; i < COUNT(links); i++)
        if (symlinkat(links[i][1], few, links[i][0]) < 0)
            return -1;
    return 0;
}

int root_prepare(void)
{
    umask(0);
    for (size_t i = 0; i < COUNT(mounts); i++)
        if (mkdir(mounts[i].path, 0755) < 0 ||
            (mounts[i].type && mount(mounts[i].type, mounts[i].path, mounts[i].type,
                                     mounts[i].flags, mounts[i].options) < 0))
            return fail_errno("cannot mount %s", mounts[i].path);
    if (fill_dev() < 0 || mkdir("/" TAG_FIXED, 0) < 0 || mkdir("/" TAG_LIVE, 0) < 0)
        return fail_errno("cannot make the guest's root");
    for (size_t i = 0; i < COUNT(settings); i++)
        if (write_setting(AT_FDCWD, settings[i][0], settings[i][1]) < 0)
            return fail_errno("cannot set %s", settings[i][0]);
    return 0;
}

/* The live share caches only what is mapped: other boxes and the host write there too. */
int root_mount_share(bool fixed, unsigned long flags)
{
    const char *share = fixed ? "/" TAG_FIXED : "/" TAG_LIVE;
    AUTO_FREE char *options = xformat(
        "trans=virtio,version=9p2000.L,access=any,msize=262144,cache=%s", fixed ? "loose" : "mmap");

    return mount(share + 1, share, "9p", PLAIN | flags, options);
}

static int mount_share(bool fixed, unsigned long flags)
{
    static bool mounted[2];

    if (!mounted[fixed] && root_mount_share(fixed, flags) < 0)
        return -1;
    mounted[fixed] = true;
    return 0;
}

/* An earlier run may have left its own version on the disk. */
static int copy_unless_there(int from_dir, const char *source, int to_dir, const char *place)
{
    AUTO_FD int from = openat(from_dir, source, O_RDONLY | O_CLOEXEC);
    AUTO_FD int to =
        from < 0 ? -1 : openat(to_dir, place, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    struct stat status;
    ssize_t copied;

    if (to < 0 || fstat(from, &status) < 0)
        return errno == EEXIST ? 0 : -1;
    while ((copied = sendfile(to, from, NULL, INT_MAX)) > 0)
        continue;
    return copied < 0 || fchown(to, status.st_uid, status.st_gid) < 0 ||
                   fchmod(to, status.st_mode) < 0
               ? -1
               : futimens(to, (struct timespec[]){status.st_atim, status.st_mtim});
}

/* What a guest that is contained may change, it changes in a copy. */
static int bind_viewed(bool fixed, const char *path, const char *place, bool is_folder)
{
    AUTO_FREE char *source = xformat(VIEW "%s", path);

    if (!fixed && !is_folder)
        return copy_unless_there(AT_FDCWD, source, AT_FDCWD, place);
    if ((is_folder ? mkdir(place, 0) : mknod(place, 0, 0)) < 0 && errno != EEXIST)
        return -1;
    return fixed ? mount(source, place, NULL, MS_BIND, NULL) : disk_mount_overlay(source, place);
}

static int bind_shared(bool fixed, const char *path, const char *place, bool is_folder)
{
    AUTO_FREE char *source = xformat("/%s%s", fixed ? TAG_FIXED : TAG_LIVE, path);

    if (mount_share(fixed, fixed ? MS_RDONLY : 0) < 0 ||
        ((is_folder ? mkdir(place, 0) : mknod(place, 0, 0)) < 0 && errno != EEXIST))
        return -1;
    return mount(source, place, NULL, MS_BIND, NULL);
}

static int mount_root(enum root_step step, bool is_contained)
{
    if (step == STEP_OWN)
        return disk_mount_folder(NEW_ROOT, 0755);
    if (is_contained)
        return disk_mount_overlay(VIEW, NEW_ROOT);
    return mount_share(true, 0) < 0 ? -1 : mount("/" TAG_FIXED, NEW_ROOT, NULL, MS_BIND, NULL);
}

/* The tmpfs moves aside, and its folders for the kernel go over those of the new root. */
static int replace_root(enum root_step step, bool is_contained)
{
    static const char *const own[] = {"proc", "sys", "dev"};

    if (mkdir(MEMORY, 0) < 0 || mount(NEW_ROOT, MEMORY, NULL, MS_MOVE, NULL) < 0 ||
        mount_root(step, is_contained) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(own); i++) {
        AUTO_FREE char *source = path_join(MEMORY, own[i]), *place = path_join(NEW_ROOT, own[i]);

        if ((mkdir(place, 0755) < 0 && errno != EEXIST) ||
            mount(source, place, NULL, MS_BIND | MS_REC, NULL) < 0)
            return -1;
    }
    return 0;
}

static int bind_memory(const char *place)
{
    char folder[] = MEMORY "/XXXXXX";

    return mkdtemp(folder) ? mount(folder, place, NULL, MS_BIND, NULL) : -1;
}

static int take_step(const struct agent_config *config, enum root_step step, const char *path,
                     const char *detail)
{
    AUTO_FREE char *place = xformat(NEW_ROOT "%s", path);

    if (step == STEP_LINK)
        return symlink(detail, place) < 0 && !(config->has_disk && errno == EEXIST) ? -1 : 0;
    if (step == STEP_FIXED || step == STEP_LIVE)
        return (config->is_contained ? bind_viewed : bind_shared)(step == STEP_FIXED, path, place,
                                                                  *detail);
    if (step == STEP_WHOLE || step == STEP_OWN)
        return replace_root(step, config->is_contained);
    if (step == STEP_MEMORY)
        return bind_memory(place);

    mode_t mode = (mode_t)strtoul(detail, NULL, 8);
    if (mkdir(place, mode) < 0 && (errno != EEXIST || chmod(place, mode) < 0))
        return -1;
    if (step == STEP_DISK && disk_mount_folder(place, mode) < 0)
        return -1;
    return step != STEP_FOLDER && !config->has_root ? chown(place, config->uid, config->gid) : 0;
}

int root_apply_step(const struct agent_config *config, enum root_step step, const char *path,
                    const char *detail)
{
    if (take_step(config, step, path, detail) < 0)
        return fail_errno("cannot put %s in the guest", path);
    return 0;
}

static int view = -1; /* opened early, since the final root does not have it */

/* The box has chosen what lies on that path, so no link is followed. It may have made it unusable.
 */
void root_renew(const char *path)
{
    AUTO_FREE char *parent = path_parent(path + 1);
    AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
    AUTO_FD int dir = open_beneath(root, parent, O_PATH | O_DIRECTORY, 0);
    const char *name = path_name(path);
    char target[PATH_MAX] = "";

    if (dir < 0 || faccessat(view, path + 1, F_OK, AT_SYMLINK_NOFOLLOW) < 0 ||
        (unlinkat(dir, name, 0) < 0 && errno != ENOENT))
        return;
    if (readlinkat(view, path + 1, target, sizeof target - 1) < 0 ||
        symlinkat(target, dir, name) < 0)
        copy_unless_there(view, path + 1, dir, name);
}

int root_enter(const struct agent_config *config)
{
    AUTO_FREE char *size = xformat("size=%ju", (uintmax_t)config->scratch_bytes);

    if (config->scratch_bytes && mount(NULL, access(MEMORY, F_OK) == 0 ? MEMORY : NEW_ROOT, NULL,
                                       MS_REMOUNT | MS_NOSUID, size) < 0)
        return fail_errno("cannot limit the guest's root");
    view = open(VIEW, O_PATH | O_CLOEXEC);
    if (chdir(NEW_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return fail_errno("cannot change to the guest's root");
    return 0;
}
