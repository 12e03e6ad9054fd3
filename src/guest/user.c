#include "guest/user.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/filter.h"

#include <sched.h>
#include <sys/prctl.h>

int become_in_namespace(uid_t uid, gid_t gid)
{
    AUTO_FREE char *users = xformat("%u %u 1", uid, geteuid());
    AUTO_FREE char *groups = xformat("%u %u 1", gid, getegid());

    /* gVisor has no setgroups file. */
    if (unshare(CLONE_NEWUSER) < 0 ||
        (access("/proc/self/setgroups", F_OK) == 0 &&
         write_setting(AT_FDCWD, "/proc/self/setgroups", "deny") < 0) ||
        write_setting(AT_FDCWD, "/proc/self/uid_map", users) < 0 ||
        write_setting(AT_FDCWD, "/proc/self/gid_map", groups) < 0)
        return fail_errno("cannot make a user namespace");
    return 0;
}

int become_box_user(uid_t uid, gid_t gid)
{
    if (become_in_namespace(uid, gid) < 0)
        return -1;
    if (capabilities_clear() < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno("cannot drop the capabilities");
    return 0;
}
