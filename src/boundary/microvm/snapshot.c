/*
 * Taking the snapshot. The guest boots with its memory in a file that has no name yet, no network
 * and an empty folder to share. When it waits for a run, QEMU appends the state of its devices.
 */
#include "boundary/microvm/prepare.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/cpio.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "lib/proto/microvm.h"
#include "lib/qemu/monitor.h"
#include "lib/qemu/scratch_disk.h"

#include <signal.h>

#define DISK "disk"

enum { PART_MAX = 64 << 20, MEASURE_US = 100000, SETTLE_US = 50000 };

static void end_qemu(struct qemu *qemu)
{
    spawn_kill(qemu->pid, SIGKILL);
    qemu_close(qemu);
}

static int write_initrd(int store)
{
    AUTO_FREE char *path = own_program(INIT_PROGRAM), *init = NULL, *modules = NULL;
    AUTO_FD int initrd = openat(store, "initrd", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    size_t init_size, modules_size;

    if (!path)
        return -1;
    if (initrd < 0 || read_file(AT_FDCWD, path, PART_MAX, &init, &init_size) < 0 ||
        read_file(store, "modules.cpio", PART_MAX, &modules, &modules_size) < 0 ||
        write_all(initrd, modules, modules_size) < 0 ||
        cpio_add(initrd, "init", init, init_size) < 0)
        return fail_errno("cannot write the guest's initrd");
    return 0;
}

/* The host's cycle counter at a known time, from the reading that was least disturbed. */
static uint64_t read_cycles(int64_t *when)
{
    uint64_t cycles = 0;

    *when = clock_ns();
#ifdef __x86_64__
    for (int64_t tries = 0, shortest = INT64_MAX; tries < 16; tries++) {
        int64_t before = clock_ns();
        uint64_t reading = __builtin_ia32_rdtsc();
        int64_t took = clock_ns() - before;

        if (took < shortest) {
            shortest = took;
            cycles = reading;
            *when = before + took / 2;
        }
    }
#endif
    return cycles;
}

/* An emulated guest counts the host's cycles, and may hang if left to measure their rate itself. */
static char *kernel_arguments(bool emulated)
{
    static const char always[] = "panic=-1 reboot=t oops=panic loglevel=0 cryptomgr.notests";
    int64_t start = 0, end = 1;

    if (!emulated)
        return xstrdup(always);

    uint64_t first = read_cycles(&start);
    usleep(MEASURE_US);
    uint64_t cycles = read_cycles(&end) - first;
    return xformat("%s mitigations=off no_timer_check tsc=reliable tsc_early_khz=%.0f", always,
                   (double)cycles * NS_PER_MS / (double)(end - start));
}

static int start_qemu(struct qemu *qemu, int store, const struct machine *machine,
                      const char *arguments, int file)
{
    AUTO_STRV struct strv argv = {0};
    struct fd_path folder = fd_path(store);

    strv_take(&argv, system_program(QEMU_PROGRAM) ?: xstrdup(QEMU_PROGRAM));
    machine_options(machine,
                    &(struct machine_setup){FIRMWARE, fd_path(QEMU_FILE).text, true, "empty",
                                            ",restrict=on", DISK},
                    &argv);
    strv_split(&argv, "-kernel vmlinux -initrd initrd -append", " ");
    strv_add(&argv, arguments);
    mkdirat(store, "empty", 0555);

    struct spawn child = {argv.items, (char *[]){NULL}, .dir = folder.text};
    if (qemu_start(qemu, child, (struct qemu_files){SPAWN_NULL, file, true}) < 0)
        return fail_errno("cannot start QEMU");
    return 0;
}

static int await_saved(const struct qemu *qemu)
{
    for (;;) {
        json_auto_t *message = qemu_receive(qemu);
        const char *status = json_word(json_object_get(message, "data"), "status");
        const char *error = json_word(json_object_get(message, "error"), "desc");

        if (text_is(status, "completed"))
            return 0;
        if (!message || *error || text_is(status, "failed")) {
            (void)fail("QEMU cannot save the guest%s%s", *error ? ": " : "", error);
            return qemu_explain(qemu);
        }
    }
}

static int append_input(void *context __attribute__((unused)))
{
    AUTO_FREE char *state = NULL;
    size_t size;

    return read_all(STDIN_FILENO, PART_MAX, &state, &size) < 0 ||
           lseek(STDOUT_FILENO, 0, SEEK_END) < 0 || write_all(STDOUT_FILENO, state, size) < 0;
}

/* Appends to `file` by way of a pipe, which every QEMU takes: since 11.0 `fd:` takes no file. */
static int save_devices(const struct qemu *qemu, int file)
{
    static const char commands[] =
        MONITOR_BEGIN "{\"execute\":\"getfd\",\"arguments\":{\"fdname\":\"state\"}}"
                      "{\"execute\":\"migrate\",\"arguments\":{\"uri\":\"fd:state\"}}";
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("cannot make a pipe");

    AUTO_FD int ours = ends[0], theirs = ends[1];
    pid_t writer = spawn(&(struct spawn){.function = append_input, .fds = FDS(ours, file)}, NULL);
    if (writer < 0)
        return -1;
    fd_close(&ours);

    int saved = qemu_send(qemu, commands, theirs) < 0 ? fail_errno("cannot reach QEMU's monitor")
                                                      : await_saved(qemu);
    fd_close(&theirs);
    if (saved < 0) {
        spawn_kill(writer, SIGKILL);
        return -1;
    }
    return spawn_wait(writer) == 0 ? 0 : fail("cannot write the snapshot; is the disk full?");
}

static int boot_and_save(int store, const struct machine *machine, const char *arguments, int file)
{
    SCOPED(end_qemu) struct qemu qemu = QEMU_CLOSED;
    struct agent_status status;

    say_progress("booting the guest");
    if (start_qemu(&qemu, store, machine, arguments, file) < 0 ||
        machine_await(&qemu, &status, sizeof status) < 0)
        return -1;
    if (*status.error)
        return fail("the guest cannot start: %.*s", (int)sizeof status.error, status.error);
    say_progress("taking the snapshot");
    usleep(SETTLE_US); /* what the guest leaves undone now, every run would do */
    return save_devices(&qemu, file);
}

static int publish(int store, int file, const char *name, const json_t *label)
{
    char text[LABEL_SIZE] = "";

    unlinkat(store, "new", 0);
    if (json_dumpb(label, text, sizeof text - 1, JSON_COMPACT) >= sizeof text ||
        lseek(file, 0, SEEK_END) < 0 || write_all(file, text, sizeof text) < 0 ||
        fchmod(file, 0444) < 0 || fsync(file) < 0 ||
        linkat(AT_FDCWD, fd_path(file).text, store, "new", AT_SYMLINK_FOLLOW) < 0 ||
        renameat(store, "new", store, name) < 0)
        return fail_errno("cannot store the snapshot");
    return 0;
}

int snapshot_take(int store, const struct machine *machine)
{
    json_auto_t *label = label_make(store, machine);
    AUTO_FREE char *arguments = kernel_arguments(machine->emulated);
    AUTO_FD int file = openat(store, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    if (!label || write_initrd(store) < 0)
        return -1;
    if (file < 0 || ftruncate(file, (off_t)machine->memory_mb << 20) < 0)
        return fail_errno("cannot make a file for the guest's memory");
    if (scratch_disk_make(store, DISK) < 0)
        return fail_errno("cannot make a disk for the guest");

    int saved = boot_and_save(store, machine, arguments, file);
    unlinkat(store, DISK, 0);
    if (saved < 0)
        return machine->emulated ? -1 : fail_context("KVM does not work here; try --emulate");
    json_object_set_new(label, "booted_with", json_string(arguments));
    return publish(store, file, snapshot_name(machine->emulated), label);
}
