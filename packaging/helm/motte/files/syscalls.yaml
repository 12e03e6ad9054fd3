# The system calls of a server's pod, and so of all its boxes. Any other call gets ENOSYS.

# What motte's own filter allows a box (src/lib/os/syscalls.c). Container runtimes allow these too.
ordinary: >-
  read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close close_range
  dup dup2 dup3 fcntl flock pipe pipe2 sendfile splice tee vmsplice copy_file_range fsync fdatasync
  sync_file_range fadvise64 readahead ioctl
  open openat openat2 creat stat fstat lstat newfstatat statx statfs fstatfs access faccessat
  faccessat2 readlink readlinkat getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir unlink
  unlinkat rename renameat renameat2 link linkat symlink symlinkat mknod mknodat truncate ftruncate
  fallocate umask sync syncfs chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime
  utimes utimensat futimesat getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr
  lsetxattr fsetxattr removexattr lremovexattr fremovexattr inotify_init inotify_init1
  inotify_add_watch inotify_rm_watch io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents
  brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall munlockall
  membarrier memfd_create pkey_alloc pkey_free pkey_mprotect map_shadow_stack mseal
  fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp
  setpgid getsid setsid set_tid_address set_robust_list get_robust_list rseq prctl arch_prctl
  getrlimit setrlimit prlimit64 getrusage times uname sysinfo getrandom getcpu restart_syscall
  seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self personality
  futex futex_waitv futex_wait futex_wake futex_requeue
  kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_open pidfd_send_signal ptrace
  process_vm_readv process_vm_writev getpriority setpriority ioprio_get ioprio_set sched_yield
  sched_getaffinity sched_setaffinity sched_getparam sched_setparam sched_getattr sched_setattr
  sched_getscheduler sched_setscheduler sched_get_priority_max sched_get_priority_min
  sched_rr_get_interval
  getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid setfsuid
  setgid setregid setresgid setfsgid setgroups capget capset
  rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack
  signalfd signalfd4 pause poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait
  epoll_pwait epoll_pwait2 eventfd eventfd2 time gettimeofday clock_gettime clock_getres nanosleep
  clock_nanosleep alarm getitimer setitimer timer_create timer_delete timer_gettime timer_settime
  timer_getoverrun timerfd_create timerfd_gettime timerfd_settime
  shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open
  mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr
  socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt
  sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg

# AF_UNIX, AF_INET, AF_INET6 and AF_NETLINK.
socketFamilies: [1, 2, 10, 16]

# What a container runtime allows only with a capability. tests/cluster takes each away in turn.
# `clone` is here for its namespace flags.
always: [clone, unshare, setns, sethostname, mount, umount2, pivot_root, fsopen, fsconfig, fsmount,
         open_tree, move_mount, mount_setattr]
# With `boundary: gvisor`, and with a policy that has `nested`.
gvisor: [chroot]
nested: [chroot]
