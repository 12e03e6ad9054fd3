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

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { PART_MAX = 64 << 20, MEASURE_US = 100000, SETTLE_US = 50000, MONITOR_TIMEOUT_S = 60 };

struct snapshot_qemu {
    pid_t pid;
    struct lines lines;
};

static void qemu_end(struct snapshot_qemu *qemu)
{
    if (qemu->pid > 0 && kill(qemu->pid, SIGKILL) == 0)
        waitpid(qemu->pid, NULL, 0);
    lines_close(&qemu->lines);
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

static int qemu_start(struct snapshot_qemu *qemu, int store, const struct machine *machine,
                      const char *arguments, int file)
{
    AUTO_STRV struct strv argv = {0};
    AUTO_LINES struct lines far = LINES_CLOSED;

    strv_take(&argv, system_program(QEMU_PROGRAM) ?: xstrdup(QEMU_PROGRAM));
    machine_options(
        machine,
        &(struct wiring){FIRMWARE, fd_path(QEMU_STATE).text, true, "empty", ",restrict=on"}, &argv);
    strv_split(&argv, "-kernel vmlinux -initrd initrd -append", " ");
    strv_add(&argv, arguments);
    mkdirat(store, "empty", 0555);
    if (lines_open(&qemu->lines, &far) < 0)
        return -1;
    qemu->pid =
        spawn(&(struct spawn){argv.items, (char *[]){NULL}, .fds = LINES_FDS(far, SPAWN_NULL, file),
                              .dir = fd_path(store).text},
              NULL);
    return qemu->pid < 0 ? fail_errno("cannot start QEMU") : 0;
}

static int send_with_file(int monitor, const char *text, int file)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof file)];
    } control = {.header = {CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){(char *)text, strlen(text)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};

    memcpy(CMSG_DATA(&control.header), &file, sizeof file);
    return sendmsg(monitor, &message, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

/* Appends to `file`, and leaves the guest stopped. */
static int save_devices(const struct snapshot_qemu *qemu, int file)
{
    static const char commands[] =
        MONITOR_BEGIN "{\"execute\":\"getfd\",\"arguments\":{\"fdname\":\"state\"}}"
                      "{\"execute\":\"migrate\",\"arguments\":{\"uri\":\"fd:state\"}}";

    if (setsockopt(qemu->lines.monitor, SOL_SOCKET, SO_RCVTIMEO,
                   &(struct timeval){MONITOR_TIMEOUT_S}, sizeof(struct timeval)) < 0 ||
        lseek(file, 0, SEEK_END) < 0 || send_with_file(qemu->lines.monitor, commands, file) < 0)
        return fail_errno("cannot reach QEMU's monitor");
    for (;;) {
        json_auto_t *said = json_loadfd(qemu->lines.monitor, JSON_DISABLE_EOF_CHECK, NULL);
        const char *status = json_word(json_object_get(said, "data"), "status");
        const char *error = json_word(json_object_get(said, "error"), "desc");

        if (text_is(status, "completed"))
            return 0;
        if (!said || *error || text_is(status, "failed")) {
            (void)fail("QEMU cannot save the guest%s%s", *error ? ": " : "", error);
            return machine_explain(&qemu->lines);
        }
    }
}

static int boot_and_save(int store, const struct machine *machine, const char *arguments, int file)
{
    SCOPED(qemu_end) struct snapshot_qemu qemu = {0, LINES_CLOSED};
    struct report report;

    say("booting the guest");
    if (qemu_start(&qemu, store, machine, arguments, file) < 0 ||
        machine_await(&qemu.lines, &report, sizeof report) < 0)
        return -1;
    if (*report.error)
        return fail("the guest cannot start: %.*s", (int)sizeof report.error, report.error);
    say("taking the snapshot");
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
    if (boot_and_save(store, machine, arguments, file) < 0)
        return machine->emulated ? -1 : fail_context("KVM does not work here, and --emulate may");
    json_object_set_new(label, "booted_with", json_string(arguments));
    return publish(store, file, snapshot_name(machine->emulated), label);
}
