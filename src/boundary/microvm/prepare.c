#include "boundary/microvm/prepare.h"

#include "box/limits/capacity.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/proto/microvm.h"

#include <sys/file.h>
#include <sys/param.h>

enum { DEFAULT_MEMORY_MB = 4096, DEFAULT_CORES = 4 };

static struct machine default_machine(bool emulated)
{
    struct capacity all = capacity_measure();
    uint64_t half_mb = MAX(all.memory_bytes / 2 >> 20, GUEST_MEMORY_LEAST_MB);

    return (struct machine){emulated, (unsigned)MIN(DEFAULT_MEMORY_MB, half_mb),
                            (unsigned)MIN(DEFAULT_CORES, MAX(all.cores, 1))};
}

/*
 * The files can be read by all, for the user that root's box is. The state folder keeps others out.
 */
static int lock_store(const struct state *state)
{
    mkdirat(state->fd, STORE, 0755);

    AUTO_FD int store = openat(state->fd, STORE, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store >= 0 && flock(store, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        say_progress("waiting for another `motte prepare`");
    if (store < 0 || flock(store, LOCK_EX) < 0)
        return fail_errno("cannot lock %s/" STORE, state->path);
    return take_fd(&store);
}

static int provide_kernel(int store, const struct microvm_preparation *wanted)
{
    json_auto_t *kernel = NULL;

    if (wanted->source.kernel || wanted->updates)
        return kernel_fetch(store, &wanted->source);
    if (json_read_at(store, "kernel.json", STORE_FORMAT, &kernel) < 0 && errno != ENOENT)
        return -1;
    /* An older motte took fewer. */
    return text_is(json_word(kernel, "modules"), GUEST_MODULES)
               ? 0
               : kernel_fetch(store, &wanted->source);
}

static void restore_umask(const mode_t *mask)
{
    umask(*mask);
}

int microvm_prepare(const struct state *state, const struct microvm_preparation *wanted)
{
    struct machine last = default_machine(wanted->machine.emulated);

    if (qemu_host_check(last.emulated) < 0)
        return -1;

    SCOPED(restore_umask) mode_t mask __attribute__((unused)) = umask(022);
    AUTO_FD int store = lock_store(state);
    if (store < 0 || provide_kernel(store, wanted) < 0)
        return -1;

    json_auto_t *label = snapshot_check(state, &last);
    struct machine machine = {last.emulated, wanted->machine.memory_mb ?: last.memory_mb,
                              wanted->machine.cores ?: last.cores};
    if ((!label || machine.memory_mb != last.memory_mb || machine.cores != last.cores) &&
        snapshot_take(store, &machine) < 0)
        return -1;
    say_progress("the microvm is ready: %u MiB, %u core%s, %s", machine.memory_mb, machine.cores,
                 plural(machine.cores), machine.emulated ? "emulated" : "on KVM");
    return 0;
}
