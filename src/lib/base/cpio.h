/* The archive of an initramfs. The kernel needs no trailer, so archives can simply be joined. */
#pragma once

#include "lib/base/fs.h"

#include <stdio.h>
#include <string.h>

/* Appends an executable file. Sets errno, and no message. */
static inline int cpio_add(int archive, const char *name, const void *data, size_t size)
{
    enum { HEADER_SIZE = 110 };
    static const char zeroes[4];
    size_t name_size = strlen(name) + 1;

    if (dprintf(archive, "070701%08x%08x%08x%08x%08x%08x%08zx%032x%08zx%08x%s%c", 0, S_IFREG | 0700,
                0, 0, 1, 0, size, 0, name_size, 0, name, 0) < 0 ||
        write_all(archive, zeroes, -(HEADER_SIZE + name_size) % 4) < 0 ||
        write_all(archive, data, size) < 0)
        return -1;
    return write_all(archive, zeroes, -size % 4);
}
