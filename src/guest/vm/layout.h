/*
 * What the container of a vm holds, beside the driver (lib/proto/screen.h) and the host's system.
 */
#pragma once

#define VM_DISK_PATH "/.motte/vm/disk"       /* the golden one, read-only */
#define VM_LAYER_PATH "/.motte/vm/layer"     /* scratch space, for what the guest writes */
#define VM_COMMAND_PATH "/.motte/vm/command" /* QEMU and its options, a word a line */
