/*
 * A guest's memory and devices, to and from a file that the supervisor gives. QEMU gets only a
 * pipe, so it can neither change a file that is saved, nor fill the disk.
 */
#include "guest/microvm/launcher.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/spawn.h"

#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>

#define COMMAND(name, arguments) \
    "{\"execute\":\"" name "\",\"id\":" MONITOR_ID ",\"arguments\":{" arguments "}}"

enum {
    PIECE_BYTES = 1 << 20,
    DEVICES_MB = 64,
    FREE_BYTES_MIN = 320 << 20, /* more than the floor of state/space.h */
    STATUS_TRIES = 60000,
    TRY_US = 5000,
};

static int run_command(const struct qemu *qemu, const char *command, int fd)
{
    char reply[MONITOR_REPLY_MAX];

    if (monitor_ask(qemu, command, fd, reply) < 0)
        return -1;
    return strstr(reply, "\"error\"") ? fail("QEMU answers %s", reply) : 0;
}

static int await_migration(const struct qemu *qemu)
{
    char reply[MONITOR_REPLY_MAX];

    for (int tries = 0; tries < STATUS_TRIES; tries++, usleep(TRY_US)) {
        if (monitor_ask(qemu, COMMAND("query-migrate", ""), -1, reply) < 0)
            return -1;
        if (strstr(reply, "\"completed\""))
            return 0;
        if (strstr(reply, "\"failed\"") || strstr(reply, "\"cancelled\""))
            break;
    }
    return fail("QEMU answers %s", reply);
}

static int store(int pipe, int file, uint64_t most)
{
    struct statvfs disk;
    ssize_t moved;

    for (uint64_t all = 0; (moved = splice(pipe, NULL, file, NULL, PIECE_BYTES, 0)) > 0;) {
        if ((all += (uint64_t)moved) > most)
            return fail("QEMU sends more than the guest has");
        if (fstatvfs(file, &disk) == 0 && disk.f_blocks &&
            disk.f_bavail * disk.f_bsize < FREE_BYTES_MIN)
            return fail("the state folder's disk is nearly full");
    }
    return moved < 0 ? fail_errno("cannot write it") : 0;
}

int memory_save(const struct qemu *qemu, const struct machine *machine, int file)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("cannot make a pipe");

    AUTO_FD int ours = ends[0], theirs = ends[1];
    fcntl(ours, F_SETPIPE_SZ, PIECE_BYTES);
    if (run_command(qemu, COMMAND("stop", ""), -1) < 0 ||
        run_command(qemu, COMMAND("migrate-set-parameters", "\"max-bandwidth\":1000000000000"),
                    -1) < 0 ||
        run_command(qemu, COMMAND("getfd", "\"fdname\":\"memory\""), theirs) < 0 ||
        run_command(qemu, COMMAND("migrate", "\"uri\":\"fd:memory\""), -1) < 0)
        return -1;
    fd_close(&theirs);
    if (store(ours, file,
              (uint64_t)(machine->memory_mb + machine->memory_mb / 64 + DEVICES_MB) << 20) == 0)
        return await_migration(qemu);

    char why[ERROR_MAX];
    snprintf(why, sizeof why, "%s", error_text());
    fd_close(&ours);
    (void)await_migration(qemu); /* which now fails, and only then can the guest go on */
    return fail("%s", why);
}

int memory_continue(const struct qemu *qemu)
{
    return run_command(qemu, COMMAND("cont", ""), -1);
}

static int feed(void *context __attribute__((unused)))
{
    while (sendfile(STDOUT_FILENO, STDIN_FILENO, NULL, PIECE_BYTES) > 0)
        continue;
    return 0;
}

int memory_open_stream(int file)
{
    AUTO_FD int taken = file;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;

    AUTO_FD int theirs = ends[0], ours = ends[1];
    fcntl(ours, F_SETPIPE_SZ, PIECE_BYTES);
    return spawn(&(struct spawn){.function = feed,
                                 .fds = FDS(taken, ours),
                                 .group = GROUP_NEW_SESSION},
                 NULL) < 0
               ? -1
               : take_fd(&theirs);
}

int memory_await_loaded(const struct qemu *qemu)
{
    if (await_migration(qemu) == 0 && memory_continue(qemu) == 0)
        return 0;
    (void)fail_context("cannot load the guest's saved memory");
    return qemu_explain(qemu);
}
