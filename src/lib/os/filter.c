#include "lib/os/filter.h"

#include "lib/base/error.h"

#include <linux/capability.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static int load(enum filter filter, unsigned long flags)
{
    long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter_programs[filter]);

    if (result < 0 && errno == EBUSY)
        return fail("cannot record programs: a sandbox around motte already uses the only seccomp "
                    "listener");
    return result < 0 ? fail_errno("cannot load a seccomp filter") : (int)result;
}

int filter_load(enum filter filter)
{
    return load(filter, 0);
}

int filter_load_watched(enum filter filter)
{
    /* Once the listener has a call in hand, a signal no longer interrupts it. */
    return load(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
}

int capabilities_keep(uint32_t mask)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0};

    if (mask && syscall(SYS_capget, &header, held) < 0)
        return -1;
    mask &= held->permitted;
    return (int)syscall(SYS_capset, &header,
                        (struct __user_cap_data_struct[COUNT(held)]){{mask, mask}});
}

int capabilities_clear(void)
{
    return capabilities_keep(0);
}

int capabilities_drop(void)
{
    enum { NO_ROOT = SECBIT_NOROOT | SECBIT_NOROOT_LOCKED };

    for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;)
        capability++;
    /* EINVAL is the end of the list. */
    return errno != EINVAL || prctl(PR_SET_SECUREBITS, NO_ROOT) < 0 ? -1 : capabilities_clear();
}
