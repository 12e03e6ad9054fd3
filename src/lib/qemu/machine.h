/*
 * The virtual machine as QEMU's options. A snapshot can be restored only to the machine that it was
 * taken of, so both come from here.
 */
#pragma once

#include "lib/base/strv.h"
#include "lib/qemu/qemu.h"

struct machine {
    bool emulated;
    unsigned memory_mb, cores;
};

struct machine_setup {
    const char *firmware;
    const char *memory;  /* the file that holds the guest's memory, or NULL for none */
    bool saves;          /* the guest writes to that file, not to a private copy */
    const char *root;    /* the folder that 9p serves */
    const char *network; /* more options of the user network, each after a comma */
    const char *disk;    /* the file of lib/qemu/scratch_disk.h */
    bool changes_fixed;  /* the guest may write through the share that it caches */
};

void machine_options(const struct machine *machine, const struct machine_setup *setup,
                     struct strv *argv);

/*
 * The first commands to the monitor: memory is in its own file, and stays out of the saved state.
 */
#define MONITOR_BEGIN                                                             \
    "{\"execute\":\"qmp_capabilities\"}"                                          \
    "{\"execute\":\"migrate-set-capabilities\",\"arguments\":{\"capabilities\":[" \
    "{\"capability\":\"x-ignore-shared\",\"state\":true},"                        \
    "{\"capability\":\"events\",\"state\":true}]}}"

/* Waits a long while for `size` bytes from the guest agent. */
int machine_await(const struct qemu *qemu, void *data, size_t size);
