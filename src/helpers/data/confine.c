/*
 * Whoever took a visit over would have this box's databases, and the host's network if one of them
 * lies there. It could write no file, start no program and read nothing else of the user's.
 */
#include "helpers/data/confine.h"

#include "lib/base/error.h"
#include "lib/os/filter.h"

#include <linux/capability.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { WORKING_MB = 512 };

/* What the resolver, OpenSSL and the C library read. Not all of /etc, since this may be root. */
static const char *const system_files[] = {
    "/usr",
    "/lib",
    "/lib64",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/passwd",
    "/etc/hosts",
    "/etc/host.conf",
    "/etc/gai.conf",
    "/etc/resolv.conf",
    "/etc/nsswitch.conf",
    "/etc/ssl/openssl.cnf",
    "/dev/urandom",
};

/* Root still reads another user's database; Landlock says which. */
static int drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    if (syscall(SYS_capget, &header, sets) < 0)
        return -1;

    uint32_t kept = sets->effective & CAP_TO_MASK(CAP_DAC_READ_SEARCH);
    return (int)syscall(SYS_capset, &header,
                        (struct __user_cap_data_struct[COUNT(sets)]){{kept, kept}});
}

/* A result's buffer grows by doubling. */
static int limit_memory(const struct sources *sources)
{
    struct rlimit memory;
    uint64_t result_mb = 0;

    for (size_t i = 0; i < sources->count; i++)
        result_mb = MAX(result_mb, sources->items[i].max_result_mb);
    if (getrlimit(RLIMIT_DATA, &memory) < 0)
        return -1;
    memory.rlim_cur = memory.rlim_max = MIN(memory.rlim_max, (WORKING_MB + 2 * result_mb) << 20);
    return setrlimit(RLIMIT_DATA, &memory);
}

int confine_visit(const struct sources *sources)
{
    struct source_needs needs = {0};

    if (landlock_begin(&needs.rules) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(system_files); i++)
        needs_add_file(&needs, system_files[i], LANDLOCK_READ);
    for (size_t i = 0; i < sources->count; i++)
        sources->items[i].engine->prepare(&sources->items[i], &needs);
    if (drop_capabilities() < 0 || limit_memory(sources) < 0)
        return fail_errno("cannot drop its privileges");
    if (landlock_enforce(&needs.rules) < 0 ||
        (!needs.unix_sockets &&
         filter_load(needs.ip_sockets ? FILTER_NO_UNIX_SOCKETS : FILTER_NO_SOCKETS) < 0))
        return -1;
    return filter_load(FILTER_DATA);
}
