#include "workspace/own_rights.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"

#include <sched.h>

int take_rights_over_own_files(void)
{
    AUTO_FREE char *user = xformat("%u %u 1", geteuid(), geteuid());
    AUTO_FREE char *group = xformat("%u %u 1", getegid(), getegid());

    if (geteuid() == 0 || unshare(CLONE_NEWUSER) < 0 ||
        write_setting(AT_FDCWD, "/proc/self/setgroups", "deny") < 0)
        return 0;
    if (write_setting(AT_FDCWD, "/proc/self/uid_map", user) < 0 ||
        write_setting(AT_FDCWD, "/proc/self/gid_map", group) < 0)
        return fail_errno("cannot make a user namespace");
    return 0;
}
