#include "box/identity.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/account.h"
#include "lib/os/spawn.h"

#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

enum {
    /* Not 0, or tar would try to chown, and Chromium and others would refuse to start. */
    ROOT_APPEARS_AS = 1000,
    UNALLOCATED_ID = 0x70006d74, /* in a range that no distribution hands out */
    NOBODY_ID = 65534,
    SETTING_MAX = 1 << 16,
};

static bool is_mapped(const char *map, unsigned long id)
{
    AUTO_FREE char *text = NULL;

    if (read_file(AT_FDCWD, map, SETTING_MAX, &text, NULL) < 0)
        return false;
    for (char *at = text; strchr(at, '\n'); at = strchr(at, '\n') + 1) {
        unsigned long first = strtoul(at, &at, 10);

        (void)strtoul(at, &at, 10);
        if (id >= first && id - first < strtoul(at, &at, 10))
            return true;
    }
    return false;
}

static uid_t unused_id(void)
{
    static const uid_t choices[] = {UNALLOCATED_ID, NOBODY_ID};

    for (size_t i = 0; i < COUNT(choices); i++)
        if (is_mapped("/proc/self/uid_map", choices[i]) &&
            is_mapped("/proc/self/gid_map", choices[i]))
            return choices[i];
    return 0;
}

/* The name is only for show, so a start does not wait for a directory service to give it. */
static const char *own_name(void)
{
    const struct passwd *account = own_local_account();
    const char *name = account ? account->pw_name : getenv("USER");

    return name && *name && !strpbrk(name, ":/\n") ? name : "motte";
}

static void choose_own(struct identity *identity)
{
    *identity = (struct identity){false, geteuid(), geteuid(), getegid(), getegid()};
    snprintf(identity->name, sizeof identity->name, "%s", own_name());
}

const char *identity_of_caller(void)
{
    static char *name;
    const struct passwd *account = name ? NULL : own_account();

    if (!name)
        name = account ? xstrdup(account->pw_name) : xformat("uid %u", geteuid());
    return name;
}

int identity_choose(struct identity *identity)
{
    uid_t unused = geteuid() == 0 ? unused_id() : 0;
    struct stat system;

    if (unused) {
        *identity =
            (struct identity){true, ROOT_APPEARS_AS, unused, ROOT_APPEARS_AS, unused, "motte"};
        return 0;
    }
    /* Uid 0 with no other user mapped is harmless only if it stands for an ordinary user. */
    if (geteuid() == 0 && (stat("/proc/sys", &system) < 0 || system.st_uid == 0))
        return fail("motte runs as root in a user namespace with no other user, so the box would "
                    "own root's files; run it as an ordinary user, or outside that namespace");
    choose_own(identity);
    return 0;
}

static int write_maps(pid_t pid, uid_t uid, gid_t gid, const struct identity *identity)
{
    AUTO_FREE char *path = xformat("/proc/%d", pid);
    AUTO_FREE char *users = xformat("%u %u 1", uid, identity->host_uid);
    AUTO_FREE char *groups = xformat("%u %u 1", gid, identity->host_gid);
    AUTO_FD int dir = open(path, O_PATH | O_CLOEXEC);

    if (dir < 0 || (!identity->from_root && write_setting(dir, "setgroups", "deny") < 0) ||
        write_setting(dir, "uid_map", users) < 0 || write_setting(dir, "gid_map", groups) < 0)
        return fail_errno("cannot map the box's user");
    return 0;
}

int identity_map(const struct identity *identity, pid_t pid)
{
    return write_maps(pid, identity->uid, identity->gid, identity);
}

int identity_assume(const struct identity *identity)
{
    uid_t uid = identity->uid;
    gid_t gid = identity->gid;

    if (identity->from_root &&
        (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0))
        return fail_errno("cannot become the box's user");
    return 0;
}

static int hold_namespace(void *parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == *(pid_t *)parent)
        pause();
    return 0;
}

int identity_open_idmap(const struct identity *identity, uid_t owner, gid_t group)
{
    /* A namespace needs a process until it has been opened; sharing memory makes that cheap. */
    char stack[16384] __attribute__((aligned(16)));
    pid_t self = getpid();
    pid_t pid =
        clone(hold_namespace, stack + sizeof stack, CLONE_NEWUSER | CLONE_VM | SIGCHLD, &self);

    if (pid < 0)
        return fail_errno("cannot make a user namespace");

    AUTO_FREE char *path = xformat("/proc/%d/ns/user", pid);
    int fd = -1;
    if (write_maps(pid, owner, group, identity) == 0 && (fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        (void)fail_errno("cannot open a user namespace");
    spawn_kill(pid, SIGKILL);
    return fd;
}
