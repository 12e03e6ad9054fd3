/*
 * motte-wasm.so, which is loaded into wasmer. wasmer 7 opens every file for writing too, whatever
 * the module has asked, and so could read nothing that is read-only. With this, such a file is
 * opened for reading, and it is the write that fails.
 */
#include <errno.h>
#include <linux/fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int open64(const char *path, int flags, mode_t mode);

int open64(const char *path, int flags, mode_t mode)
{
    long fd = syscall(SYS_openat, AT_FDCWD, path, flags, mode);

    if (fd < 0 && (errno == EACCES || errno == EROFS || errno == ETXTBSY) &&
        (flags & (O_ACCMODE | O_CREAT | O_TRUNC | O_APPEND)) == O_RDWR)
        fd = syscall(SYS_openat, AT_FDCWD, path, flags & ~O_ACCMODE);
    return (int)fd;
}

/* wasmer's variables become the module's. */
__attribute__((constructor)) static void unset_preload(void)
{
    unsetenv("LD_PRELOAD");
}
