#include "lib/os/landlock.h"

#include "lib/base/error.h"

#include <linux/landlock.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Newer than the oldest kernel headers that motte builds with. */
#define ACCESS_TRUNCATE (1ULL << 14)
#define ACCESS_IOCTL_DEV (1ULL << 15)
#define ACCESS_RESOLVE_UNIX (1ULL << 16)
#define SCOPE_ABSTRACT_SOCKETS (1ULL << 0)
#define SCOPE_SIGNALS (1ULL << 1)

struct ruleset_attributes {
    uint64_t handled_fs, handled_net, scoped;
};

#define ACCESS_EXECUTE LANDLOCK_ACCESS_FS_EXECUTE
#define ACCESS_READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define ACCESS_WRITE                                                                              \
    (LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE | LANDLOCK_ACCESS_FS_REMOVE_DIR |            \
     LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG | \
     LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO | LANDLOCK_ACCESS_FS_MAKE_SYM |  \
     LANDLOCK_ACCESS_FS_REFER)
#define ACCESS_NEVER (LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK)
#define ACCESS_ON_FILES                                                                          \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | \
     ACCESS_TRUNCATE | ACCESS_IOCTL_DEV | ACCESS_RESOLVE_UNIX)

/*
 * The newest version that this program uses. Nothing at run time can lower it. The tests change the
 * byte in a copy of each program, to see what an older kernel would do (tests/e2e/cap_landlock.py).
 */
__attribute__((section(".landlock_abi"))) static const volatile uint8_t abi_most = UINT8_MAX;

int landlock_abi(void)
{
    static long abi; /* asked once, so that the record and the rules cannot differ */

    if (abi <= 0)
        abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (abi < 0)
        return fail("Landlock is not available (%s); motte needs Linux 5.19 or later, with "
                    "`landlock` in the kernel's lsm= list",
                    strerror(errno));
    if (abi > abi_most)
        abi = abi_most;
    if (abi < LANDLOCK_ABI_LEAST)
        return fail("this kernel's Landlock is too old; motte needs Linux 5.19 or later");
    return (int)abi;
}

int landlock_begin(struct landlock *rules)
{
    int abi = landlock_abi();

    if (abi < 0)
        return -1;

    struct ruleset_attributes attributes = {
        .handled_fs =
            ((ACCESS_EXECUTE | ACCESS_READ | ACCESS_WRITE | ACCESS_NEVER) & ~ACCESS_TRUNCATE) |
            (abi >= 3 ? ACCESS_TRUNCATE : 0) | (abi >= 5 ? ACCESS_IOCTL_DEV : 0) |
            (abi >= LANDLOCK_ABI_SOCKETS ? ACCESS_RESOLVE_UNIX : 0),
        .scoped = abi >= 6 ? SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS : 0,
    };
    rules->handled = attributes.handled_fs;
    rules->fd = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    return rules->fd < 0 ? fail_errno("cannot start a Landlock ruleset") : 0;
}

int landlock_allow(const struct landlock *rules, int fd, unsigned rights)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return -1;

    uint64_t access = (rights & LANDLOCK_READ ? ACCESS_READ : 0) |
                      (rights & LANDLOCK_EXECUTE ? ACCESS_EXECUTE : 0) |
                      (rights & LANDLOCK_LIST ? LANDLOCK_ACCESS_FS_READ_DIR : 0) |
                      (rights & LANDLOCK_WRITE ? ACCESS_WRITE : 0) |
                      (rights & LANDLOCK_WHITEOUT ? LANDLOCK_ACCESS_FS_MAKE_CHAR : 0) |
                      (rights & LANDLOCK_DEVICE ? ACCESS_IOCTL_DEV : 0) |
                      (rights & LANDLOCK_CONNECT ? ACCESS_RESOLVE_UNIX : 0);
    struct landlock_path_beneath_attr rule = {
        .allowed_access =
            access & rules->handled & (S_ISDIR(status.st_mode) ? ~0ULL : ACCESS_ON_FILES),
        .parent_fd = fd,
    };
    if (!rule.allowed_access) /* the kernel refuses an empty rule */
        return 0;
    return (int)syscall(SYS_landlock_add_rule, rules->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

int landlock_enforce(struct landlock *rules)
{
    AUTO_FD int fd = take_fd(&rules->fd);

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_landlock_restrict_self, fd, 0) < 0)
        return fail_errno("cannot enforce the Landlock rules");
    return 0;
}
