#include "boundary/microvm/kernel_source.h"

#include "lib/base/cpio.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/base/walk.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "lib/proto/kernel_unpack.h"

#include <sys/utsname.h>

#define DOWNLOADS "download"
#define OTHERWISE "name a kernel with --kernel"

enum { ANSWER_MAX = 64 << 10, MODULE_MAX = 256 << 20, MODULES_DEPTH_MAX = 16 };

static int add_file(struct kernel_files *files, int dir, const char *path)
{
    if (files->count == KERNEL_FILES_MAX)
        return fail("a kernel can be in at most %d packages", KERNEL_FILES_MAX);
    if ((files->fds[files->count] = openat(dir, path, O_RDONLY | O_CLOEXEC)) < 0)
        return fail_errno("cannot open %s", path);
    files->count++;
    return 0;
}

static int archive_if_module(void *archive, const struct walk_entry *entry)
{
    AUTO_FREE char *module = S_ISREG(entry->status.st_mode) ? guest_module_of(entry->name) : NULL;
    AUTO_FREE char *bytes = NULL;
    size_t size;

    if (module && (read_file(entry->dir, entry->name, MODULE_MAX, &bytes, &size) < 0 ||
                   cpio_add(*(int *)archive, entry->name, bytes, size) < 0))
        return fail_errno("cannot read %s", entry->path);
    return 0;
}

static int add_modules(struct kernel_files *files, const char *path)
{
    AUTO_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0)
        return add_file(files, AT_FDCWD, path);

    AUTO_FD int archive = memory_file("", 0);
    const struct walk walk = {archive_if_module, &archive, MODULES_DEPTH_MAX};
    if (walk_at(&walk, folder, ".", path) < 0)
        return -1;
    if (cpio_add(archive, "TRAILER!!!", "", 0) < 0 || lseek(archive, 0, SEEK_SET) < 0)
        return fail_errno("cannot gather the modules in %s", path);
    files->fds[files->count++] = take_fd(&archive);
    return 0;
}

static int open_named(struct kernel_files *files, const struct kernel_source *source)
{
    files->origin = source->modules ? xformat("%s and %s", source->kernel, source->modules)
                                    : xstrdup(source->kernel);
    if (add_file(files, AT_FDCWD, source->kernel) < 0)
        return -1;
    return source->modules ? add_modules(files, source->modules) : 0;
}

static int open_running(struct kernel_files *files)
{
    struct utsname host;

    uname(&host);

    AUTO_FREE char *modules = path_join("/lib/modules", host.release);
    AUTO_FREE char *with_them = path_join(modules, "vmlinuz");
    AUTO_FREE char *in_boot = xformat("/boot/vmlinuz-%s", host.release);
    const struct kernel_source source = {access(with_them, R_OK) == 0 ? with_them : in_boot,
                                         access(modules, F_OK) == 0 ? modules : NULL};

    if (access(source.kernel, R_OK) < 0)
        return fail("this system has no apt to download a kernel, and its own cannot be read as %s "
                    "or %s; " OTHERWISE,
                    with_them, in_boot);
    say_progress("using this system's kernel, %s", source.kernel);
    return open_named(files, &source);
}

static bool is_kernel_package(const char *name)
{
    return text_after(name, "linux-image-") || text_after(name, "linux-binary-") ||
           (text_after(name, "linux-modules-") && !text_after(name, "linux-modules-extra-"));
}

/* Adds the packages of the kernel that `package` depends on; of alternatives, the first. */
static void add_dependencies(const char *apt, const char *package, struct strv *packages)
{
    const char *const argv[] = {apt, "depends", package, NULL};
    AUTO_STRV struct strv lines = {0};
    AUTO_FREE char *answer = NULL;
    bool is_alternative = false;

    /* In the user's language the first word would differ. */
    AUTO_STRV struct strv env = {0};
    strv_set(&env, "APT_CONFIG", getenv("APT_CONFIG"));
    strv_set(&env, "PATH", "/usr/bin:/bin");
    if (spawn_capture(&(struct spawn){(char *const *)argv, env.items,
                                      .fds = FDS(SPAWN_NULL, SPAWN_CAPTURED, SPAWN_NULL)},
                      ANSWER_MAX, &answer, NULL) != 0)
        return;
    strv_split(&lines, answer, "\n");
    STRV_FOREACH (line, &lines) {
        const char *name = text_after(line + strspn(line, " |"), "Depends: ");

        if (name && !is_alternative && is_kernel_package(name))
            strv_add_once(packages, name);
        if (name)
            is_alternative = text_after(line, " |");
    }
}

/* apt checks each package against the signed index. */
static int download(int folder, const struct strv *packages)
{
    AUTO_STRV struct strv argv = {0};

    strv_take(&argv, system_program("apt-get") ?: xstrdup("apt-get"));
    /* Root's apt would drop to a user who cannot enter the state folder, and warn of it. */
    strv_split(&argv, "download -oAPT::Sandbox::User=root", " ");
    STRV_FOREACH (package, packages)
        strv_add(&argv, package);

    int output = say_is_quiet() ? SPAWN_NULL : STDERR_FILENO;
    return spawn_run(&(struct spawn){argv.items, .fds = FDS(SPAWN_NULL, output, STDERR_FILENO),
                                     .dir = fd_path(folder).text});
}

/* Debian 12 and 13 have one package. Ubuntu and later Debians have the modules in another. */
static int open_downloaded(struct kernel_files *files, int store, const char *apt)
{
    /* The cloud kernels have no 9p. */
    static const char *const current[] = {"linux-image-amd64", "linux-image-generic"};
    AUTO_STRV struct strv packages = {0}, names = {0};

    for (size_t i = 0; i < COUNT(current) && !packages.count; i++)
        add_dependencies(apt, current[i], &packages);
    if (!packages.count)
        return fail("apt cannot find %s or %s; run `apt-get update`, or " OTHERWISE, current[0],
                    current[1]);
    for (size_t i = 0; i < packages.count && i < KERNEL_FILES_MAX; i++)
        add_dependencies(apt, packages.items[i], &packages);
    files->origin = strv_join(&packages, ", ");
    say_progress("downloading %s", files->origin);

    AUTO_FD int folder =
        remove_tree(store, DOWNLOADS) < 0 ? -1 : make_beneath(store, DOWNLOADS, 0700);
    int result =
        folder < 0 || download(folder, &packages) != 0 || list_dir(folder, "", &names) < 0
            ? fail("cannot download %s; run `apt-get update`, or " OTHERWISE, files->origin)
            : 0;
    for (size_t i = 0; i < names.count && result == 0; i++)
        result = add_file(files, folder, names.items[i]);
    remove_tree(store, DOWNLOADS);
    return result;
}

int kernel_files_open(struct kernel_files *files, int store, const struct kernel_source *source)
{
    AUTO_FREE char *apt = system_program("apt-cache");

    if (source->kernel)
        return open_named(files, source);
    return apt ? open_downloaded(files, store, apt) : open_running(files);
}

void kernel_files_close(struct kernel_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        close(files->fds[i]);
    free(files->origin);
}
