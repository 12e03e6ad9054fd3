/* The guest's kernel comes from a Debian package, which is unpacked and never installed. */
#include "boundary/microvm/prepare.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "lib/proto/microvm.h"

#include <limits.h>
#include <signal.h>
#include <sys/mman.h>

#define CURRENT_KERNEL "linux-image-amd64" /* the cloud kernel has no 9p */
#define DOWNLOADS "download"
#define OTHERWISE "name a Debian kernel package with --kernel"

enum { ANSWER_MAX = 4096, PART_MAX = 512 << 20 };

/* Runs a program in `folder` with `fds` as its first descriptors. Returns whether it succeeded. */
static bool succeeds(const char *const argv[], int folder, struct fd_list fds)
{
    return argv[0] && spawn_run(&(struct spawn){(char *const *)argv, .fds = fds,
                                                .dir = fd_path(folder).text}) == 0;
}

static char *current_package(int store)
{
    AUTO_FREE char *apt = system_program("apt-cache");
    AUTO_FD int output = memfd_create("answer", MFD_CLOEXEC);
    char answer[ANSWER_MAX] = "";

    if (!succeeds((const char *const[]){apt, "depends", CURRENT_KERNEL, NULL}, store,
                  FDS(SPAWN_NULL, output, SPAWN_NULL)) ||
        pread(output, answer, sizeof answer - 1, 0) < 0)
        return NULL;

    const char *name = strstr(answer, ": linux-image-");
    if (!name)
        return NULL;
    name = strchr(name, ' ') + 1;
    return xstrndup(name, strcspn(name, "\n"));
}

/* apt checks the package against the signed index. Returns it open, with no name left. */
static int download(int store)
{
    AUTO_FREE char *name = current_package(store), *apt = system_program("apt-get");
    AUTO_STRV struct strv files = {0};

    if (!name)
        return fail("apt cannot find " CURRENT_KERNEL "; run `apt-get update`, or " OTHERWISE);
    say_progress("downloading %s", name);

    AUTO_FD int folder =
        remove_tree(store, DOWNLOADS) < 0 ? -1 : make_beneath(store, DOWNLOADS, 0700);
    /* Root's apt would drop to a user who cannot enter the state folder, and warn of it. */
    const char *const argv[] = {apt, "download", "-oAPT::Sandbox::User=root", name, NULL};
    if (!succeeds(argv, folder,
                  FDS(SPAWN_NULL, say_is_quiet() ? SPAWN_NULL : STDERR_FILENO, STDERR_FILENO)) ||
        list_dir(folder, "", &files) < 0 || files.count != 1)
        return fail("cannot download %s; run `apt-get update`, or " OTHERWISE, name);

    int package = openat(folder, files.items[0], O_RDONLY | O_CLOEXEC);
    remove_tree(store, DOWNLOADS);
    return package < 0 ? fail_errno("cannot open %s", files.items[0]) : package;
}

static int keep_part(int store, const char *name, int part, struct sha256_ctx *hash)
{
    AUTO_FREE char *bytes = NULL;
    size_t size;

    if (lseek(part, 0, SEEK_SET) < 0 || read_all(part, PART_MAX, &bytes, &size) < 0 ||
        replace_file(store, name, bytes, size) < 0 || fchmodat(store, name, 0644, 0) < 0)
        return fail_errno("cannot store %s", name);
    sha256_update(hash, size, (uint8_t *)bytes);
    return 0;
}

static int keep(int store, int image, int modules, const char *release)
{
    struct sha256_ctx hash;

    sha256_init(&hash);
    unlinkat(store, "kernel.json", 0); /* until it is back, there is no kernel */
    if (keep_part(store, "vmlinux", image, &hash) < 0 ||
        keep_part(store, "modules.cpio", modules, &hash) < 0)
        return -1;

    json_auto_t *kernel =
        json_pack("{si ss so ss}", "version", STORE_FORMAT, "modules", GUEST_MODULES, "release",
                  json_bytes(release), "sha256", hash_finish(&hash).hex);
    if (json_write_at(store, "kernel.json", kernel) < 0)
        return -1;
    return fchmodat(store, "kernel.json", 0644, 0) < 0 ? fail_errno("cannot store the kernel") : 0;
}

int kernel_fetch(int store, const char *package)
{
    AUTO_FREE char *unpacker = own_program("motte-microvm-unpack");
    char output[NAME_MAX] = "";

    if (!unpacker)
        return -1;

    AUTO_FD int input = package ? open(package, O_RDONLY | O_CLOEXEC) : download(store);
    if (input < 0)
        return package ? fail_errno("cannot open %s", package) : -1;
    say_progress("unpacking the kernel");

    AUTO_FD int arguments = memfd_create("words", MFD_CLOEXEC);
    AUTO_FD int image = memfd_create("vmlinux", MFD_CLOEXEC);
    AUTO_FD int modules = memfd_create("modules", MFD_CLOEXEC);
    bool unpacked = succeeds((const char *const[]){unpacker, NULL}, store,
                             FDS(input, arguments, arguments, image, modules));
    if (pread(arguments, output, sizeof output - 1, 0) < 0 || !unpacked)
        return fail("cannot take a kernel from %s: %s", package ?: "the package",
                    *output ? output : "the unpacker failed");
    return keep(store, image, modules, output);
}
