/* Has the guest's kernel and modules unpacked, and stores them. */
#include "boundary/microvm/kernel_source.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/say.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "lib/proto/kernel_unpack.h"

#include <sys/mman.h>

enum { ANSWER_MAX = 512, PART_MAX = 512 << 20 };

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

static int unpack(int store, char *unpacker, const struct kernel_files *files)
{
    AUTO_FD int output = memfd_create("answer", MFD_CLOEXEC);
    AUTO_FD int image = memfd_create("vmlinux", MFD_CLOEXEC);
    AUTO_FD int modules = memfd_create("modules", MFD_CLOEXEC);
    int fds[UNPACK_INPUTS + KERNEL_FILES_MAX] = {
        SPAWN_NULL, output, output, [UNPACK_KERNEL] = image, [UNPACK_MODULES] = modules};
    char answer[ANSWER_MAX] = "";

    memcpy(fds + UNPACK_INPUTS, files->fds, sizeof files->fds);

    int status = spawn_run(
        &(struct spawn){(char *[]){unpacker, NULL}, .fds = {fds, UNPACK_INPUTS + files->count}});
    if (pread(output, answer, sizeof answer - 1, 0) < 0 || status != 0)
        return fail("cannot take a kernel from %s: %s", files->origin,
                    *answer ? answer : "the unpacker failed");
    return keep(store, image, modules, answer);
}

int kernel_fetch(int store, const struct kernel_source *source)
{
    AUTO_FREE char *unpacker = own_program("motte-microvm-unpack");
    SCOPED(kernel_files_close) struct kernel_files files = {0};

    if (!unpacker || kernel_files_open(&files, store, source) < 0)
        return -1;
    say_progress("unpacking the kernel");
    return unpack(store, unpacker, &files);
}
