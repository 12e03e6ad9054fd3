/* Starting QEMU from the snapshot, with less than even the container allows. */
#include "guest/microvm/launcher.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/confine.h"
#include "lib/os/spawn.h"
#include "lib/qemu/scratch_disk.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/*
 * 9p serves the container's whole root, and a guest whose kernel is compromised may ask for any of
 * it. With /proc/PID/mem it would have QEMU. So QEMU itself can open only what is meant for the
 * guest, and list the folders on the way there. For a box with root, see whole_root.c.
 */
static int limit_files(const struct launcher_settings *settings, const struct strv *shared)
{
    enum { READ = LANDLOCK_READ | PATH_NO_FOLLOW };

    /* The container's rules and mounts still decide what may be written. */
    return confine_self(PROFILE_MICROVM_QEMU,
                        PATH_RULES({READ | LANDLOCK_EXECUTE, VM_LOADER}, {READ, VM_QEMU},
                                   {READ, VM_LIBRARIES}, {READ, VM_FIRMWARE}, {READ, VM_BACKLOG},
                                   {READ, settings->is_contained ? VM_SPARSE : NULL},
                                   {READ | LANDLOCK_WRITE, VM_DISK},
                                   {READ | LANDLOCK_WRITE | LANDLOCK_DEVICE,
                                    settings->machine.emulated ? NULL : "/dev/kvm"},
                                   {READ | LANDLOCK_WRITE, .paths = shared->items}));
}

/*
 * QEMU opens the file of the guest's memory for writing, even to map it privately, and no run may
 * have that right. This answers the one open whose flags are a bare O_RDWR with "error" 0, which
 * reads as descriptor 0: the snapshot, open for reading. Only speed rests on it. Should QEMU ask in
 * another way, it meets a read-only mount and does not start.
 */
static int redirect_memory_open(void)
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
        return fail_errno("cannot pass the snapshot to QEMU");
    return 0;
}

static void add_arguments(const struct launcher_settings *settings, struct strv *argv)
{
    AUTO_STRV struct strv forwards = {0};

    for (size_t i = 0; i < settings->published.count; i++)
        strv_take(&forwards, xformat(",hostfwd=tcp:127.0.0.1:%s-" GUEST_ADDRESS ":%zu",
                                     settings->published.items[i], published_through(i)));

    AUTO_FREE char *network = strv_join(&forwards, "");
    strv_split(argv, VM_LOADER " --inhibit-cache --library-path " VM_LIBRARIES, " ");
    strv_add(argv, "--preload");
    strv_take(argv, xformat(VM_BACKLOG "%s%s", settings->has_root ? ":" VM_WHOLE_ROOT : "",
                            settings->is_contained ? ":" VM_SPARSE : ""));
    strv_add(argv, VM_QEMU);
    machine_options(&settings->machine,
                    &(struct machine_setup){VM_FIRMWARE, settings->memory < 0 ? VM_SNAPSHOT : NULL,
                                            false, "/", network, VM_DISK, settings->has_root},
                    argv);
    strv_split(argv, "-incoming defer", " ");
}

struct restore_job {
    const struct launcher_settings *settings;
    const struct strv *shared;
};

static int prepare_qemu(void *context)
{
    const struct restore_job *job = context;

    signal(SIGXFSZ, SIG_IGN);
    umask(0); /* the guest has applied its own */
    return limit_files(job->settings, job->shared) < 0 ? -1 : redirect_memory_open();
}

/* What QEMU is to load: a guest's saved memory, or the devices' state from the snapshot. */
static int open_state(const struct launcher_settings *settings)
{
    if (settings->memory >= 0)
        return memory_open_stream(settings->memory);

    AUTO_FD int file = open(VM_SNAPSHOT, O_RDONLY | O_CLOEXEC);
    if (file < 0 || lseek(file, (off_t)settings->machine.memory_mb << 20, SEEK_SET) < 0)
        return -1;
    return memory_open_stream(take_fd(&file));
}

static int start_qemu(const struct launcher_settings *settings, const struct strv *shared,
                      struct qemu *qemu)
{
    /* Unless told not to, GnuTLS reads its settings from the box's /etc. */
    static const char *const env[] = {"QEMU_MODULE_DIR=" VM_LIBRARIES "/qemu",
                                      "GNUTLS_SYSTEM_PRIORITY_FILE=/nonexistent", NULL};
    AUTO_FD int memory = open(VM_SNAPSHOT, O_RDONLY | O_CLOEXEC);
    AUTO_FD int devices = open_state(settings);
    AUTO_STRV struct strv argv = {0};

    if (memory < 0 || devices < 0)
        return fail_errno("cannot open the snapshot");
    add_arguments(settings, &argv);

    struct spawn child = {argv.items,
                          (char *const *)env,
                          VM_LOADER,
                          .no_wait = true,
                          .prepare = prepare_qemu,
                          .context = &(struct restore_job){settings, shared},

                          .dir = "/",
                          .group = GROUP_NEW_SESSION,
                          .signals = SIGNALS_UNBLOCKED,
                          .outlives_parent = true};
    return qemu_start(qemu, child, (struct qemu_files){memory, devices, true});
}

int restore_start(const struct launcher_settings *settings, const struct strv *shared,
                  struct qemu *qemu)
{
    static const char restore[] =
        MONITOR_BEGIN "{\"execute\":\"migrate-incoming\",\"arguments\":{\"uri\":\"fd:%d\"}}";
    char commands[sizeof restore];

    /* It names libraries for the loader to add, and would have the box's code run in QEMU. */
    if (access("/etc/ld.so.preload", F_OK) == 0)
        return fail("the box has an /etc/ld.so.preload, which QEMU would load; leave it out");
    if (!settings->has_disk && scratch_disk_make(AT_FDCWD, VM_DISK) < 0)
        return fail_errno("cannot make the disk for the guest's scratch space");
    if (start_qemu(settings, shared, qemu) < 0)
        return -1;
    snprintf(commands, sizeof commands, restore, QEMU_FILE);
    qemu_send(qemu, commands, -1); /* if QEMU has ended, the wait that follows says why */
    return settings->memory < 0 ? 0 : memory_await_loaded(qemu);
}
