/*
 * The allowlist. It holds what ordinary programs need, debuggers and runtimes included, and leaves
 * out what only administers a machine or has a long record of kernel bugs: mounts, namespaces,
 * modules, keyrings, BPF, perf, io_uring, userfaultfd.
 *
 * A call that is not listed gets ENOSYS, which is what a program expects from an older kernel and
 * knows how to do without. A call under another ABI (i386, x32) kills the process.
 */
#include "lib/os/syscalls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define NAMESPACES                                                                                \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
     CLONE_NEWNET)

// clang-format off
static const struct syscall_rule computing[] = {
    /* descriptors */
    {ALLOW, "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close "
            "close_range dup dup2 dup3 fcntl flock pipe pipe2 sendfile splice tee vmsplice "
            "copy_file_range fsync fdatasync sync_file_range fadvise64 readahead ioctl"},
    /* files */
    {ALLOW, "open openat openat2 creat stat fstat lstat newfstatat statx statfs fstatfs access "
            "faccessat faccessat2 readlink readlinkat getdents getdents64 getcwd chdir fchdir "
            "mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link linkat symlink "
            "symlinkat mknod mknodat ftruncate fallocate umask getxattr lgetxattr fgetxattr "
            "listxattr llistxattr flistxattr"},
    /* memory */
    {ALLOW, "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall "
            "munlockall membarrier memfd_create pkey_alloc pkey_free pkey_mprotect get_mempolicy "
            "set_mempolicy mbind map_shadow_stack mseal"},
    /* processes; clone3 is left out, since a filter cannot see its flags */
    {ALLOW, "execve execveat exit exit_group wait4 waitid getpid getppid gettid "
            "getpgid getpgrp setpgid getsid setsid set_tid_address set_robust_list rseq prctl "
            "arch_prctl getrlimit getrusage times uname sysinfo getrandom getcpu restart_syscall "
            "seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self setrlimit "
            "prlimit64 sched_yield sched_getaffinity futex futex_waitv futex_wait futex_wake "
            "futex_requeue"},
    {ALLOW, "clone", {{0, NAMESPACES | CLONE_THREAD, CLONE_THREAD}}},
    /* identity: with one id mapped and no capabilities, these can change nothing */
    {ALLOW, "getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid "
            "setfsuid setgid setregid setresgid setfsgid setgroups capget capset"},
    /* signals, waiting and time */
    {ALLOW, "rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait "
            "sigaltstack signalfd signalfd4 pause poll ppoll select pselect6 epoll_create "
            "epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2 time "
            "gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm getitimer "
            "setitimer timer_create timer_delete timer_gettime timer_settime timer_getoverrun "
            "timerfd_create timerfd_gettime timerfd_settime"},
    {0},
};

static const struct syscall_rule forking[] = {
    {ALLOW, "fork vfork"},
    {ALLOW, "clone", {LACKS(0, NAMESPACES | CLONE_THREAD)}},
    {0},
};

static const struct syscall_rule storing[] = {
    {ALLOW, "chmod fchmod fchmodat fchmodat2 utime utimes utimensat"},
    {0},
};

static const struct syscall_rule working[] = {
    /* attributes of files, which Landlock does not govern, and watching them */
    {ALLOW, "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes utimensat "
            "futimesat setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr truncate "
            "sync syncfs inotify_init inotify_init1 inotify_add_watch inotify_rm_watch io_setup "
            "io_destroy io_submit io_cancel io_getevents io_pgetevents"},
    /* other processes of the box, debugging included */
    {ALLOW, "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_open pidfd_send_signal "
            "ptrace process_vm_readv process_vm_writev get_robust_list getpriority setpriority "
            "ioprio_get ioprio_set sched_setaffinity sched_getparam sched_setparam sched_getattr "
            "sched_setattr sched_getscheduler sched_setscheduler sched_get_priority_max "
            "sched_get_priority_min sched_rr_get_interval"},
    {ALLOW, "personality", {LACKS(0, UINT32_MAX & ~(uint32_t)(ADDR_NO_RANDOMIZE | PER_LINUX32))}},
    {ALLOW, "personality", {INT(0, UINT32_MAX)}}, /* only asks */
    {ALLOW, "unshare", {LACKS(0, UINT32_MAX & ~(uint32_t)(CLONE_FILES | CLONE_FS | CLONE_SYSVSEM))}},
    /* System V and POSIX IPC, inside the box's own namespace */
    {ALLOW, "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl "
            "mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr"},
    /* sockets, of the families that a network namespace confines: vsock, for one, it does not */
    {ALLOW, "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt "
            "setsockopt sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg"},
    {ALLOW, "socket socketpair", {INT(0, AF_UNIX)}},
    {ALLOW, "socket", {INT(0, AF_INET)}},
    {ALLOW, "socket", {INT(0, AF_INET6)}},
    {ALLOW, "socket", {INT(0, AF_NETLINK), INT(2, NETLINK_ROUTE)}},
    {ALLOW, "socket", {INT(0, AF_NETLINK), INT(2, NETLINK_SOCK_DIAG)}},
    {ALLOW, "socket", {INT(0, AF_NETLINK), INT(2, NETLINK_KOBJECT_UEVENT)}},
    {0},
};

/* Programs that try to build a sandbox of their own take EPERM best. */
static const struct syscall_rule not_nesting[] = {
    {REFUSE, "mount umount2 pivot_root chroot setns"},
    {REFUSE, "clone unshare", {HAS(0, CLONE_NEWUSER)}},
    {0},
};

static const struct syscall_rule user_namespaces[] = {
    {REFUSE, "setns"},
    {REFUSE, "clone unshare", {HAS(0, CLONE_NEWUSER)}},
    {0},
};

static const struct syscall_rule serving_sudo[] = {
    {ALLOW, "unshare", {INT(0, CLONE_NEWUSER)}},
    {0},
};

/*
 * Under sudo. With one id mapped these calls could only fail, and package managers would give up.
 * useradd and PAM go on without the audit log only if they are told that there is none.
 */
static const struct syscall_rule having_one_owner[] = {
    {SCMP_ACT_ERRNO(0), "chown fchown lchown fchownat setuid setreuid setresuid setfsuid setgid "
                        "setregid setresgid setfsgid setgroups capset"},
    {SCMP_ACT_ERRNO(EPROTONOSUPPORT), "socket", {INT(0, AF_NETLINK), INT(2, NETLINK_AUDIT)}},
    {0},
};

static const struct syscall_rule unseen_flags[] = {
    {ABSENT, "clone3"},
    {0},
};

static const struct syscall_rule nesting[] = {
    {ALLOW, "clone unshare setns mount umount2 open_tree move_mount pivot_root chroot"},
    {0},
};

static const struct syscall_rule building_sandboxes[] = {
    {ALLOW, "mount_setattr fsopen fsconfig fsmount fspick sethostname setdomainname"},
    {0},
};

static const struct syscall_rule executing[] = {
    {REFUSE, "execve execveat"},
    {0},
};

static const struct syscall_rule unpacking[] = {
    {ALLOW, "fchmod fsetxattr"},
    {ALLOW, "utimensat", {LACKS(1, UINT64_MAX)}}, /* with no path */
    {0},
};

static const struct syscall_rule copying_layers[] = {
    {ALLOW, "fchownat fsetxattr"},
    {0},
};

static const struct syscall_rule checking_layers[] = {
    {ALLOW, "fchmod fchmodat chmod fremovexattr"},
    {0},
};

/* With no Unix socket, it cannot reach D-Bus or an ssh agent whatever Landlock's version. */
static const struct syscall_rule relaying[] = {
    {ALLOW, "read readv pread64 write writev lseek close fcntl pipe2 splice eventfd2 memfd_create "
            "poll ppoll "
            "epoll_create1 epoll_ctl epoll_wait epoll_pwait stat fstat newfstatat statx access "
            "faccessat faccessat2 readlink readlinkat getdents64 brk mmap munmap mremap mprotect "
            "madvise exit exit_group futex set_robust_list rseq rt_sigaction rt_sigprocmask "
            "rt_sigreturn restart_syscall getpid gettid getuid geteuid getgid getegid getrandom "
            "uname sysinfo sched_getaffinity sched_yield time gettimeofday clock_gettime "
            "clock_nanosleep accept4 bind connect shutdown getsockname getpeername getsockopt "
            "setsockopt sendto sendmsg sendmmsg recvfrom recvmsg"},
    {ALLOW, "openat", {LACKS(2, O_ACCMODE | O_CREAT | O_TRUNC)}},
    {ALLOW, "ioctl", {INT(1, FIONREAD)}},
    {ALLOW, "clone", {HAS(0, CLONE_THREAD)}},
    {ALLOW, "socket", {INT(0, AF_INET)}},
    {ALLOW, "socket", {INT(0, AF_INET6)}},
    {ALLOW, "socket", {INT(0, AF_NETLINK), INT(2, NETLINK_ROUTE)}},
    {0},
};

/* The gateway can open no file to write, but is handed those of the kept logins. */
static const struct syscall_rule keeping_logins[] = {
    {ALLOW, "pwrite64 fdatasync"},
    {0},
};

/* What SQLite and libpq want beyond that, and a process for each query. */
static const struct syscall_rule querying[] = {
    {ALLOW, "lstat getcwd getppid nanosleep sendfile setitimer wait4"},
    {ALLOW, "clone", {LACKS(0, NAMESPACES | CLONE_THREAD)}},
    {ALLOW, "prctl", {INT(0, PR_SET_PDEATHSIG)}},
    {ALLOW, "socket", {INT(0, AF_UNIX)}},
    {0},
};

/*
 * A client of a box (client/connector.h). It has no call that opens, makes or changes a file by its
 * path, that makes, binds or connects a socket, or that reaches another process. So none of that
 * depends on Landlock's version. MSG_FASTOPEN would connect a TCP socket, and F_SETOWN would signal.
 */
static const struct syscall_rule using_descriptors[] = {
    {ALLOW, "read readv write writev lseek close fstat newfstatat pipe2 memfd_create poll ppoll "
            "recvfrom recvmsg shutdown setsockopt brk mmap munmap mremap mprotect madvise futex "
            "exit exit_group wait4 rt_sigaction rt_sigprocmask rt_sigreturn restart_syscall getpid "
            "gettid getrandom sysinfo time gettimeofday clock_gettime clock_nanosleep sigaltstack"},
    {ALLOW, "sendmsg", {LACKS(2, MSG_FASTOPEN)}},
    {ALLOW, "sendto", {LACKS(3, MSG_FASTOPEN)}},
    {ALLOW, "fcntl", {INT(1, F_DUPFD_CLOEXEC)}},
    {ALLOW, "fcntl", {INT(1, F_GETFL)}},
    {ALLOW, "fcntl", {INT(1, F_SETFL), LACKS(2, O_ASYNC)}},
    {0},
};

static const struct syscall_rule accepting[] = {
    {ALLOW, "accept4 epoll_ctl epoll_wait epoll_pwait"},
    {0},
};

/* It opens /dev/null, which is all that Landlock leaves it. */
static const struct syscall_rule standing_in[] = {
    {ALLOW, "dup2 dup3 signalfd4 timer_create timer_settime"},
    {ALLOW, "openat", {INT(2, O_RDWR | O_CLOEXEC)}},
    {ALLOW, "kill", {INT(1, SIGTSTP)}},
    {ALLOW, "tgkill", {INT(2, SIGCONT)}},
    {0},
};

static const struct syscall_rule unix_sockets[] = {
    {REFUSE, "socket", {INT(0, AF_UNIX)}},
    {0},
};

static const struct syscall_rule all_sockets[] = {
    {REFUSE, "socket connect"},
    {0},
};

/* Typing into a terminal. An allowlist cannot say "all but these", so they sit in the watchers. */
static const struct syscall_rule watching_exec[] = {
    {REFUSE, "ioctl", {INT(1, TIOCSTI)}},
    {REFUSE, "ioctl", {INT(1, TIOCLINUX)}},
    {SCMP_ACT_NOTIFY, "execve execveat"},
    {0},
};

static const struct syscall_rule watching_renames[] = {
    {SCMP_ACT_NOTIFY, "rename renameat renameat2"},
    {0},
};

static const struct syscall_rule watching_connects[] = {
    {SCMP_ACT_NOTIFY, "connect"},
    {0},
};

#define NO_SETID(names, argument) \
    {REFUSE, names, {HAS(argument, S_ISUID)}}, {REFUSE, names, {HAS(argument, S_ISGID)}}

static const struct syscall_rule setid_bits[] = {
    NO_SETID("chmod fchmod creat mknod", 1),
    NO_SETID("fchmodat fchmodat2 open mknodat", 2),
    NO_SETID("openat", 3),
    {ABSENT, "openat2"}, /* its mode is out of a filter's sight */
    {0},
};

static const struct syscall_rule affinity[] = {
    {REFUSE, "sched_setaffinity"},
    {0},
};
// clang-format on

const struct filter_table filter_tables[FILTER_COUNT] = {
    [FILTER_BOX] = {ABSENT, {computing, forking, working, not_nesting}},
    [FILTER_NESTING] = {ABSENT, {computing, forking, working, nesting}},
    [FILTER_SUDO_SERVER] = {ABSENT, {computing, forking, working, serving_sudo}},
    [FILTER_ONE_OWNER] = {ALLOW, {having_one_owner}},
    [FILTER_NESTED] = {ABSENT, {computing, forking, working, nesting, building_sandboxes}},
    [FILTER_NO_NESTING] = {ALLOW, {not_nesting, unseen_flags}},
    [FILTER_NO_USER_NAMESPACES] = {ALLOW, {user_namespaces, unseen_flags}},
    [FILTER_NO_EXEC] = {ALLOW, {executing}},
    [FILTER_READER] = {ABSENT, {computing}},
    [FILTER_WRITER] = {ABSENT, {computing, storing}},
    [FILTER_COLLECTOR] = {ABSENT, {computing, storing, forking}},
    [FILTER_UNPACKER] = {ABSENT, {computing, unpacking}},
    [FILTER_LAYER_CHECKER] = {ABSENT, {computing, checking_layers}},
    [FILTER_LAYER_COPIER] = {ABSENT, {computing, storing, copying_layers}},
    [FILTER_GATEWAY] = {ABSENT, {relaying, keeping_logins}},
    [FILTER_DATA] = {ABSENT, {relaying, querying}},
    [FILTER_CLIENT] = {ABSENT, {using_descriptors}},
    [FILTER_LISTENER] = {ABSENT, {using_descriptors, accepting}},
    [FILTER_STDIO_CLIENT] = {ABSENT, {using_descriptors, standing_in}},
    [FILTER_NO_UNIX_SOCKETS] = {ALLOW, {unix_sockets}},
    [FILTER_NO_SOCKETS] = {ALLOW, {all_sockets}},
    [FILTER_NO_SETID] = {ALLOW, {setid_bits}},
    [FILTER_FIXED_CORES] = {ALLOW, {affinity}},
    [FILTER_WATCH_PROCESS] = {ALLOW, {watching_exec, sharing_the_host}},
    [FILTER_WATCH_EXEC] = {ALLOW, {watching_exec}},
    [FILTER_WATCH_RENAMING] = {ALLOW, {watching_exec, watching_renames}},
    [FILTER_WATCH_CONNECTING] = {ALLOW, {watching_exec, watching_connects}},
    [FILTER_WATCH_ALL] = {ALLOW, {watching_exec, watching_renames, watching_connects}},
};
