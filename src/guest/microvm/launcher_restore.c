/* Starting QEMU from the snapshot, with less than even the container allows. */
#include "guest/microvm/launcher.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/landlock.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static int allow(const struct landlock *rules, const char *path, unsigned rights)
{
    AUTO_FD int place = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    return landlock_allow(rules, place, rights) < 0 ? fail_errno("cannot give QEMU %s", path) : 0;
}

/*
 * 9p serves the container's whole root, and a guest whose kernel has fallen may ask for any of it.
 * With /proc/PID/mem it would have QEMU. So QEMU itself can open only what is meant for the guest,
 * and list the folders on the way there.
 */
static int limit_files(const struct settings *settings, const struct strv *shared)
{
    struct landlock rules;

    if (landlock_begin(&rules) < 0 || allow(&rules, "/", LANDLOCK_LIST) < 0 ||
        allow(&rules, KIT_LOADER, LANDLOCK_READ | LANDLOCK_EXECUTE) < 0 ||
        allow(&rules, KIT_QEMU, LANDLOCK_READ) < 0 ||
        allow(&rules, KIT_LIBRARIES, LANDLOCK_READ) < 0 ||
        allow(&rules, KIT_FIRMWARE, LANDLOCK_READ) < 0 ||
        allow(&rules, KIT_BACKLOG, LANDLOCK_READ) < 0 ||
        (!settings->machine.emulated &&
         allow(&rules, "/dev/kvm", LANDLOCK_READ | LANDLOCK_WRITE | LANDLOCK_DEVICE) < 0))
        return -1;
    /* The container's rules and mounts still decide what may be written. */
    STRV_FOREACH (path, shared)
        if (allow(&rules, path, LANDLOCK_READ | LANDLOCK_WRITE) < 0)
            return -1;
    return landlock_enforce(&rules);
}

/*
 * QEMU opens the file of the guest's memory for writing, even to map it privately, and no run may
 * have that right. This answers the one open whose flags are a bare O_RDWR with "error" 0, which
 * reads as descriptor 0: the snapshot, open for reading. Only speed rests on it. Should QEMU ask in
 * another way, it meets a read-only mount and does not start.
 */
static int lend_memory(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_openat, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JEQ, O_RDWR, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | STDIN_FILENO),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };

    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(steps), steps}) < 0)
        return fail_errno("cannot lend QEMU the snapshot");
    return 0;
}

static void add_arguments(const struct settings *settings, struct strv *argv)
{
    AUTO_STRV struct strv forwards = {0};

    for (size_t i = 0; i < settings->published.count; i++)
        strv_take(&forwards, xformat(",hostfwd=tcp:127.0.0.1:%s-" GUEST_ADDRESS ":%zu",
                                     settings->published.items[i], published_through(i)));

    AUTO_FREE char *network = strv_join(&forwards, "");
    strv_split(argv, KIT_LOADER " --inhibit-cache --library-path " KIT_LIBRARIES, " ");
    strv_split(argv, "--preload " KIT_BACKLOG " " KIT_QEMU, " ");
    machine_options(&settings->machine,
                    &(struct wiring){KIT_FIRMWARE, KIT_SNAPSHOT, false, "/", network}, argv);
    strv_split(argv, "-incoming defer", " ");
}

static int become_qemu(const struct settings *settings, const struct strv *shared,
                       const struct lines *lines)
{
    /* Unless told not to, GnuTLS reads its settings from the box's /etc. */
    static const char *const env[] = {"QEMU_MODULE_DIR=" KIT_LIBRARIES "/qemu",
                                      "GNUTLS_SYSTEM_PRIORITY_FILE=/nonexistent", NULL};
    int memory = open(KIT_SNAPSHOT, O_RDONLY), devices = open(KIT_SNAPSHOT, O_RDONLY);
    struct strv argv = {0};
    sigset_t none;

    sigemptyset(&none);
    add_arguments(settings, &argv);
    if (lines_place(lines, memory, devices) < 0 ||
        lseek(QEMU_STATE, (off_t)settings->machine.memory_mb << 20, SEEK_SET) < 0 || setsid() < 0 ||
        chdir("/") < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        return fail_errno("cannot open the snapshot");
    signal(SIGXFSZ, SIG_IGN);
    umask(0); /* the guest has applied its own */
    if (limit_files(settings, shared) < 0 || lend_memory() < 0)
        return -1;
    execve(KIT_LOADER, argv.items, (char *const *)env);
    return fail_errno("cannot start QEMU");
}

int restore_begin(const struct settings *settings, const struct strv *shared, struct lines *lines)
{
    static const char restore[] =
        MONITOR_BEGIN "{\"execute\":\"migrate-incoming\",\"arguments\":{\"uri\":\"fd:%d\"}}";
    AUTO_LINES struct lines far = LINES_CLOSED;

    /* It names libraries for the loader to add, and would have the box's code run in QEMU. */
    if (access("/etc/ld.so.preload", F_OK) == 0)
        return fail("the box has an /etc/ld.so.preload, which QEMU would obey; leave it out");
    if (lines_open(lines, &far) < 0)
        return -1;

    pid_t pid = dprintf(lines->monitor, restore, QEMU_STATE) < 0 ? -1 : fork();
    if (pid == 0 && become_qemu(settings, shared, &far) < 0) {
        fputs(error_text(), stderr);
        _exit(EXIT_ERROR);
    }
    return pid < 0 ? fail_errno("cannot start QEMU") : 0;
}
