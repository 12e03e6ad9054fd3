/*
 * How motte-microvm-unpack is called. Each descriptor that is open from UNPACK_INPUTS on is a
 * kernel, a Debian package or a cpio archive of modules. It writes the kernel to UNPACK_KERNEL, and
 * a cpio archive of the guest's modules to UNPACK_MODULES. It prints the release, or what went
 * wrong.
 */
#pragma once

#include "lib/base/alloc.h"
#include "lib/base/strv.h"
#include "lib/proto/microvm.h"

#include <string.h>

enum { UNPACK_KERNEL = 3, UNPACK_MODULES, UNPACK_INPUTS };

/* If a file of this name is a module for the guest: the module's name as a new string. */
static inline char *guest_module_of(const char *file)
{
    const char *ending = strstr(file, ".ko");
    AUTO_FREE char *name = ending ? xstrndup(file, (size_t)(ending - file)) : NULL;
    AUTO_STRV struct strv wanted = {0};

    if (!name)
        return NULL;
    strv_split(&wanted, SUPPORT_MODULES " " GUEST_MODULES, " ");
    return strv_has(&wanted, name) ? take(&name) : NULL;
}
