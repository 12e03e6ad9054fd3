/*
 * What a box without namespaces must not do by itself, on top of the allowlist. Landlock does not
 * govern these. Those that ordinary programs need go to the syscall broker
 * (boundary/process/syscall_broker.h).
 */
#include "lib/os/syscalls.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define NOTIFY SCMP_ACT_NOTIFY
#define ERROR SCMP_ACT_ERRNO

/* Before version 3, Landlock takes this for reading. */
#define NO_TRUNCATING(name, flags)                                  \
    {ERROR(EACCES), name, {{flags, O_ACCMODE | O_TRUNC, O_TRUNC}}}, \
    {                                                               \
        ERROR(EACCES), name,                                        \
        {                                                           \
            {                                                       \
                flags, O_ACCMODE, O_ACCMODE                         \
            }                                                       \
        }                                                           \
    }

/* The owner of a file can change its flags, and more, through a descriptor that only reads. */
#define NO_SETTING(family)                                \
    {                                                     \
        ERROR(ENOTTY), "ioctl",                           \
        {                                                 \
            {                                             \
                1, 0x4000ff00, 0x40000000 | (family) << 8 \
            }                                             \
        }                                                 \
    }
#define NO_IOCTLS(family)                \
    {                                    \
        ERROR(ENOTTY), "ioctl",          \
        {                                \
            {                            \
                1, 0xff00, (family) << 8 \
            }                            \
        }                                \
    }

// clang-format off
const struct syscall_rule sharing_the_host[] = {
    /* attributes of files */
    {NOTIFY, "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat "
             "utimensat truncate"},
    {ERROR(ENOTSUP), "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"},
    {ABSENT, "openat2"}, /* its flags are out of a filter's sight */
    NO_TRUNCATING("open", 1), NO_TRUNCATING("openat", 2),
    NO_SETTING('f'), NO_SETTING('v'), NO_IOCTLS('X'), NO_IOCTLS(0x94 /* btrfs */),
    NO_IOCTLS(0xf5 /* f2fs */), NO_IOCTLS('r' /* FAT */),
    {ERROR(ENOTTY), "ioctl", {INT(1, 0x6609 /* EXT4_IOC_MIGRATE */)}},
    /* other processes */
    {NOTIFY, "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_open setsid setpgid "
             "setpriority ioprio_set sched_setaffinity sched_setparam sched_setattr "
             "sched_setscheduler"},
    {ABSENT, "pidfd_send_signal"}, /* a folder in /proc would do for its descriptor */
    {NOTIFY, "fcntl", {INT(1, F_SETOWN)}},
    {REFUSE, "fcntl", {INT(1, F_SETOWN_EX)}},
    {NOTIFY, "prlimit64", {{0, 0, 0, .is_not_zero = true}}},
    {NOTIFY, "ioctl", {INT(1, TIOCGPTPEER)}},
    /* the host's System V and POSIX IPC */
    {ABSENT, "shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl "
             "mq_open mq_unlink"},
    /* sockets; the syscall broker has each one listen as it binds it */
    {NOTIFY, "socket bind connect"},
    {ERROR(0), "listen"},
    {ERROR(EACCES), "socketpair", {{1, 0xe, SOCK_DGRAM}}}, /* and SOCK_RAW: they take addresses */
    {ERROR(EOPNOTSUPP), "sendto sendmmsg", {HAS(3, MSG_FASTOPEN)}},
    {ERROR(EOPNOTSUPP), "sendmsg", {HAS(2, MSG_FASTOPEN)}},
    NO_IOCTLS(SIOCSPGRP >> 8), /* the host's interfaces, and a socket's owner */
    {0},
};
// clang-format on
