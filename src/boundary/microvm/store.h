/*
 * What `motte prepare microvm` keeps, in microvm/ in the state folder.
 *
 *   vmlinux, modules.cpio   the kernel, uncompressed if it boots that way, and its modules
 *   kernel.json             written after those: version, release and sha256
 *   initrd                  the modules and motte's first process, as last booted
 *   kvm, emulated           a snapshot: the guest's memory, the state of its devices, and in the
 *                           last LABEL_SIZE bytes a label in JSON. It is one file, so that one
 *                           rename replaces it.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/qemu/machine.h"
#include "state/state.h"

#define STORE "microvm"
#define QEMU_PROGRAM "qemu-system-x86_64"
#define FIRMWARE "/usr/share/qemu/qboot.rom"
#define INIT_PROGRAM "motte-microvm-init"

enum { STORE_FORMAT = 1, LABEL_SIZE = 4096 };

/* Whether this host can run the machine at all. */
int qemu_host_check(bool emulated);

const char *snapshot_name(bool emulated);

/* The label that a snapshot of `machine` would get now; or NULL with an error. */
json_t *label_make(int store, const struct machine *machine);

/*
 * The label of the snapshot, if that can be restored; or NULL with an error. Whether stale or not,
 * a snapshot gives *machine its size.
 */
json_t *snapshot_check(const struct state *state, struct machine *machine);
