#include "box/system.h"

#include "box/accounts.h"
#include "box/listeners.h"
#include "box/sudo_files.h"
#include "image/lookup.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/init.h"

#include <fnmatch.h>
#include <limits.h>

// clang-format off
/*
 * /etc is an allowlist, because a denylist of its secrets would never be complete. Left out on
 * purpose: the settings of pip, npm, git, apt and Maven, which often hold a token.
 */
static const char *const host_paths[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32",
    "/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/openssl.cnf",
    "/etc/pki/ca-trust", "/etc/pki/java/cacerts", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/openssl.cnf", "/var/lib/ca-certificates",
    "/etc/maven/m2.conf", "/etc/maven/logging",
};

/* Where Debian, Fedora, openSUSE and Arch keep the roots of trust. */
static const char *const root_folders[] = {
    "/etc/ssl/certs", "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/var/lib/ca-certificates",
    "/etc/ca-certificates",
};

static const char *const kernel_paths[] = {
    "/sys/devices/system/cpu", "/sys/kernel/mm/transparent_hugepage",
};

static const char *const etc_names[] = {
    "alternatives", "ld.so.cache", "localtime", "timezone", "os-release", "debian_version",
    "protocols", "services", "mime.types", "profile", "bash.bashrc", "bashrc", "inputrc",
    "terminfo", "fonts", "ca-certificates", "crypto-policies", "manpath.config", "groff", "vim",
    "nanorc", "java", "java-*", "java[0-9]*", "python3.*", "R", "php", "texmf", "ImageMagick-*",
    "matplotlibrc", "libreoffice", "chromium.d", "fpc*.cfg",
};

static const char *const devices[] = {
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty",
};

static const struct {
    enum mount_kind kind;
    const char *path, *source;
} fixed[] = {
    {MOUNT_PROC, "/proc"},
    {MOUNT_MASK, "/proc/cmdline"}, /* hosts are booted with secrets */
    {MOUNT_MASK, "/proc/keys"},
    {MOUNT_PTYS, "/dev/pts"},
    {MOUNT_SCRATCH, "/dev/shm"},
    {MOUNT_FOLDER, "/run"},
    {MOUNT_LINK, GUEST_BIN "/motte-ask", GUEST_PATH},
    {MOUNT_LINK, "/var/run", "/run"},
    {MOUNT_LINK, "/dev/ptmx", "pts/ptmx"},
    {MOUNT_LINK, "/dev/fd", "/proc/self/fd"},
    {MOUNT_LINK, "/dev/stdin", "/proc/self/fd/0"},
    {MOUNT_LINK, "/dev/stdout", "/proc/self/fd/1"},
    {MOUNT_LINK, "/dev/stderr", "/proc/self/fd/2"},
    {MOUNT_LINK, "/etc/mtab", "/proc/self/mounts"},
    {MOUNT_TEXT, "/etc/hostname", BOX_HOSTNAME "\n"},
    {MOUNT_TEXT, "/etc/hosts", "127.0.0.1 localhost\n127.0.1.1 " BOX_HOSTNAME "\n::1 localhost\n"},
    {MOUNT_TEXT, "/etc/resolv.conf", "nameserver " BOX_RESOLVER "\n"},
};
// clang-format on

/*
 * A link into /usr stays a link: the name of the time zone is read from where it points. So does
 * one to the roots, so that it leads to the run's bundle, which covers the system's.
 */
static bool stays_link(const char *path, const char *target)
{
    AUTO_FREE char *parent = path_parent(path), *whole = path_absolute(parent, target);

    for (size_t i = 0; i < COUNT(root_folders); i++)
        if (path_within(whole, root_folders[i]))
            return true;
    return path_within(whole, "/usr");
}

static void add_host_path(struct mount_plan *mounts, const char *path)
{
    char target[PATH_MAX] = "";
    struct stat status;
    ssize_t length = readlink(path, target, sizeof target - 1);

    if (length < 0 && errno == ENOENT)
        return;
    if (length > 0 && stays_link(path, target))
        mount_plan_add(mounts, MOUNT_LINK, path, target);
    else if (stat(path, &status) == 0)
        mount_plan_add(mounts, MOUNT_SYSTEM, path, NULL)->writable =
            mounts->writable_root && S_ISDIR(status.st_mode) && !path_within(path, "/sys");
}

static int add_etc(struct mount_plan *mounts)
{
    AUTO_STRV struct strv names = {0};
    AUTO_FD int etc = open("/etc", O_PATH | O_CLOEXEC);

    if (list_dir(etc, "", &names) < 0)
        return fail_errno("cannot list /etc");
    STRV_FOREACH (name, &names)
        for (size_t i = 0; i < COUNT(etc_names); i++)
            if (*name == *etc_names[i] && fnmatch(etc_names[i], name, 0) == 0) {
                AUTO_FREE char *path = path_join("/etc", name);
                add_host_path(mounts, path);
            }
    return 0;
}

/* A build step has the image's own, so that what it changes in them is all that its layer gets. */
static int add_accounts(struct mount_plan *mounts, const struct system_facts *facts)
{
    if (mounts->is_build_step)
        return 0;
    mount_plan_add(mounts, MOUNT_TEXT, "/etc/nsswitch.conf",
                   "passwd: files\ngroup: files\nhosts: files dns\n");
    mount_plan_add(mounts, MOUNT_TEXT, "/etc/shells", "/bin/sh\n/bin/bash\n");
    return accounts_add(mounts, facts->identity, facts->home);
}

/* What a build step writes there belongs to its layer, as in Docker. */
static void add_temporary(struct mount_plan *mounts, const char *path)
{
    AUTO_FREE char *of_image =
        mounts->is_build_step ? image_find_folder(mounts->image, path) : NULL;

    if (!of_image)
        mount_plan_add(mounts, mounts->is_build_step ? MOUNT_FOLDER : MOUNT_SCRATCH, path, NULL);
}

int system_add(struct mount_plan *mounts, const struct system_facts *facts)
{
    AUTO_FREE char *machine_id =
        xformat("%.32s\n", hash_bytes(facts->run_id, strlen(facts->run_id)).hex);

    for (size_t i = 0; i < COUNT(kernel_paths); i++)
        add_host_path(mounts, kernel_paths[i]);
    for (size_t i = 0; i < COUNT(devices); i++)
        mount_plan_add(mounts, MOUNT_DEVICE, devices[i], NULL);
    for (size_t i = 0; i < COUNT(fixed); i++)
        mount_plan_add(mounts, fixed[i].kind, fixed[i].path, fixed[i].source);
    mount_plan_add(mounts, MOUNT_TEXT, "/etc/machine-id", machine_id);
    add_temporary(mounts, "/tmp");
    add_temporary(mounts, "/var/tmp");
    sudo_files_add(mounts);
    if (add_accounts(mounts, facts) < 0)
        return -1;
    if (mounts->image)
        return 0;
    for (size_t i = 0; i < COUNT(host_paths); i++)
        add_host_path(mounts, host_paths[i]);
    return add_etc(mounts);
}
